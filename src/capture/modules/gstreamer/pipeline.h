// A GStreamer pipeline, and the messages that it posts.
#pragma once

#include <gst/gst.h>

#include "capture/modules/glib.h"

namespace tercel {

using Caps = Owned<GstCaps, gst_caps_unref>;

inline constexpr const char* kPluginAdvice =
    "run `sudo apt-get install gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad "
    "gstreamer1.0-libav`";

class Pipeline {
 public:
  // From a description in gst-launch's language. Names of files and URLs are never put in one: they are set as
  // properties, and so stay mere text.
  explicit Pipeline(const std::string& description);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { stop(); }

  GstElement* get() const { return pipeline_.get(); }
  Owned<GstElement> element(const char* name) const;
  // Adds a running element, which the pipeline owns. Null if its plugin is not installed.
  GstElement* add(const char* description) const;
  // Whether `test` holds for any element, however deep.
  bool any(const std::function<bool(GstElement*)>& test) const;

  void play();
  void stop() const;
  // Throws the error that an element has posted, if any. Returns whether the stream has ended. With `wait`, it waits
  // so long for either.
  bool check(Seconds wait = {});

 private:
  Owned<GstElement> pipeline_;
  Owned<GstBus> bus_;
  bool ended_ = false;
};

inline GstClockTime clock_time(Seconds time) { return static_cast<GstClockTime>(std::llround(time.count() * 1e9)); }

std::unique_ptr<Source> open_reader(Connection connection);
std::unique_ptr<Encoder> open_encoder(const std::string& place, const std::string& container, double frame_rate);

}  // namespace tercel
