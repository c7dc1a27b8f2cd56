#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tercel/image.h"

namespace tercel {

using Seconds = std::chrono::duration<double>;

/// A whole picture from a source. It may be kept for any time: it never changes, and capture goes on.
struct Frame {
  Image image;
  /// Counts from 0, through reconnections. Frames that were skipped or lost leave gaps.
  std::int64_t number = 0;
  std::int64_t monotonic_ns = 0;  ///< When it was captured, by `std::chrono::steady_clock`.
  std::int64_t wall_ns = 0;       ///< The same moment, since 1970.
  std::string source;             ///< `Camera::source`.
  std::filesystem::path file;     ///< Of a picture from a folder.
  /// Seconds from the start of a file. A live source has none.
  std::optional<double> position;
};

/// What becomes of frames that arrive before the last ones were read.
struct Strategy {
  int keep = 0;  ///< How many of the newest wait to be read; 0 is all.

  /// Older frames are skipped. A file plays at its own speed.
  static constexpr Strategy latest(int count = 1) { return {count}; }
  /// A file waits for its reader. A live source cannot, so its queue has a limit: the option `queue`.
  static constexpr Strategy all() { return {}; }
  bool operator==(const Strategy&) const = default;
};

/// "all", "latest", or such as "latest:4".
TERCEL_API std::string name_of(Strategy strategy);
TERCEL_API Strategy strategy_named(std::string_view name);

/// Each frame is in exactly one of the first five counts.
struct CameraStats {
  std::int64_t delivered = 0;
  std::int64_t waiting = 0;     ///< Captured, and not yet read.
  std::int64_t skipped = 0;     ///< Whole, but passed over for newer ones.
  std::int64_t incomplete = 0;  ///< Arrived with parts lost or damaged.
  std::int64_t missing = 0;     ///< Never arrived, as the source's own numbers show.
  std::int64_t reconnects = 0;
  bool connected = true;
};

enum class EventKind : std::uint8_t {
  kLost,         ///< The source failed or went silent. It is being opened again.
  kReconnected,  ///< Its frames arrive again.
  kGaveUp,       ///< It stayed away for `give_up_after`.
  kDropped,      ///< Frames were incomplete or missing, or overflowed the queue. At most one such event in 10 s.
  kDamaged,      ///< A picture in a folder cannot be read, or a video is cut short.
  kAdvice,       ///< A setting of the system or the camera is not as it should be.
};

/// "lost", "reconnected", "gave_up", "dropped", "damaged" or "advice".
TERCEL_API std::string_view name_of(EventKind kind);

struct CameraEvent {
  EventKind kind = EventKind::kAdvice;
  std::string source;
  std::string message;  ///< Says what to do, where the cause is known.
};

/// Text is converted to the type that the feature or option has.
using Setting = std::variant<std::string, bool, std::int64_t, double>;
/// Applied in this order.
using Features = std::vector<std::pair<std::string, Setting>>;

struct CameraOptions {
  /// By default, `latest` for a live source and `all` for files.
  std::optional<Strategy> strategy;
  /// The camera's own settings by their GenICam names, such as {"ExposureTime", 5000}.
  Features features;
  /// How frames are transferred and queued. docs/cameras.md lists them.
  std::map<std::string, Setting> options;
  /// Called on a thread of its own, one event at a time. Without it, events are logged as warnings.
  std::function<void(const CameraEvent&)> on_event;
  /// How long a lost source is tried again. By default, for ever.
  std::optional<Seconds> give_up_after;
};

class Capture;

/// Captures frames on a thread of its own, from when it is made until it is closed or its last copy is gone. It may be
/// used from any number of threads.
class TERCEL_API Camera {
 public:
  /// `source` is a folder of pictures, a video file, a URL such as "rtsp://…", "/dev/video0", "libcamera://",
  /// "aravis://ID", "test://", or a GStreamer pipeline. One that cannot be opened now is an error.
  explicit Camera(const std::string& source, const CameraOptions& options = {});

  /// The next frame, or nothing once the source has ended or is closed. Throws `ErrorKind::kTimeout` if none comes in
  /// time, and `ErrorKind::kDevice` once it has given up.
  std::optional<Frame> read(std::optional<Seconds> timeout = {}) const;

  /// With any password hidden.
  const std::string& source() const;
  Strategy strategy() const;
  CameraStats stats() const;
  /// Frames a second, if the source states them.
  std::optional<double> frame_rate() const;

  /// Asks the camera.
  Setting feature(const std::string& name) const;
  /// Returns the value that the camera then has. It is set again after a reconnection.
  Setting set_feature(const std::string& name, const Setting& value) const;
  /// Runs a command such as "TriggerSoftware".
  void execute(const std::string& command) const;

  /// Stops capture and wakes those who wait in `read`. It does not wait for a camera that has stopped answering.
  void close() const;

 private:
  friend class AnyStream;
  std::shared_ptr<Capture> capture_;
};

/// `text` with the passwords and tokens of any URLs and pipelines in it replaced by "***".
TERCEL_API std::string without_passwords(std::string_view text);

/// Encodes pictures as a video, through GStreamer and on its threads.
class TERCEL_API VideoWriter {
 public:
  /// `destination` is a file ending in .mp4, .mov, .mkv, .webm or .avi, or a pipeline such as "gst://autovideosink".
  explicit VideoWriter(const std::string& destination, double frame_rate = 30);
  VideoWriter(VideoWriter&& other) noexcept;
  VideoWriter& operator=(VideoWriter&& other) noexcept;
  /// Closes, and logs any error.
  ~VideoWriter();

  /// Shows `image` from `position` seconds on; by default, one frame after the last. The video has the size of its
  /// first picture, and others are fitted into that.
  void write(const Image& image, std::optional<double> position = {});
  /// Finishes the video. Only now does a file appear under its name, and only if it has a picture.
  void close();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tercel
