// The thread behind a Camera: it takes each frame from the source as it comes, and reconnects when none do.
#pragma once

#include "capture/frame_queue.h"
#include "capture/herald.h"
#include "capture/source.h"

namespace tercel {

// How many numbers a source left out between two frames. GigE Vision's may have 16 bits, and then skip 0.
std::int64_t frames_between(std::uint64_t earlier, std::uint64_t later);

class Capture : public std::enable_shared_from_this<Capture> {
 public:
  using Opener = std::function<std::unique_ptr<Source>(Connection&)>;

  // Opens the source and starts the thread. Capture stops when the last copy of the result is gone.
  static std::shared_ptr<Capture> start(const std::string& name, const Address& address, const CameraOptions& options,
                                        Opener open);
  Capture(const std::string& name, const Address& address, const CameraOptions& options, Opener open);

  const std::string& name() const { return name_; }
  Strategy strategy() const { return strategy_; }
  FrameQueue& queue() const;
  std::optional<double> frame_rate() const;
  Setting feature(const std::string& name) const;
  Setting set_feature(const std::string& name, const Setting& value);
  void execute(const std::string& command) const;
  void close();

 private:
  struct Losses {
    std::int64_t incomplete = 0;
    std::int64_t missing = 0;
    std::int64_t overflowed = 0;
  };

  void run();
  // Returns at the end of the source or of capture, and throws if the source fails or stalls.
  void receive(Source& source);
  void deliver(Grab grab, const Source& source);
  void report_losses(const Source& source);
  void lose(const Error& error);
  void recover();
  void tell(EventKind kind, const std::string& message);
  void disconnect();
  void reconnect();
  // False if capture stops first.
  bool sleep_until(Moment moment);
  void halt();
  std::shared_ptr<Source> connected_source() const;
  std::string scrubbed(std::string text) const;
  template <class Body>
  auto named(const Body& body) const;

  const std::string name_;
  const std::string password_;
  const Opener open_;
  const std::optional<Seconds> give_up_after_;
  const HomeProcess home_;
  std::optional<Seconds> stall_timeout_;
  std::optional<int> queue_length_;
  Strategy strategy_;
  bool live_ = false;
  mutable FrameQueue queue_;
  Herald herald_;

  mutable std::mutex mutex_;  // for the members down to the next gap
  std::condition_variable changed_;
  Connection connection_;
  std::shared_ptr<Source> source_;
  std::optional<double> frame_rate_;
  bool stopping_ = false;
  bool finished_ = false;
  std::optional<Moment> abandon_at_;

  // The capture thread's own.
  std::optional<Moment> lost_since_;
  std::string last_failure_;
  Seconds pause_{};
  Losses unreported_;
  Moment next_report_;
  Moment last_captured_;
  std::optional<Moment> played_from_;
};

}  // namespace tercel
