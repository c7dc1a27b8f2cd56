// Files, URLs, V4L2, libcamera and pipelines as sources. Each is
//
//   a source ! a decodebin ! [videoconvert ! [videoflip !]] appsink
//
// where the converter passes on untouched whatever Image can wrap.
#include <gst/app/gstappsink.h>
#include <gst/base/gstbasesrc.h>

#include <atomic>
#include <mutex>

#include "capture/modules/gstreamer/samples.h"

namespace tercel {
namespace {

using Kind = Address::Kind;

constexpr Seconds kGrabWait{0.05};

// "Width", "Height" and "AcquisitionFrameRate" as the fields of caps.
std::string caps_fields(const Features& features) {
  std::string fields;
  for (const auto& [name, value] : features) {
    if (name == "Width" || name == "Height") {
      fields += fmt::format(",{}={}", name == "Width" ? "width" : "height", count_of(name, value, 1, 16000));
    } else if (name == "AcquisitionFrameRate") {
      int frames = 0;
      int seconds = 1;
      gst_util_double_to_fraction(number_of(name, value, 0.001, 10000), &frames, &seconds);
      fields += fmt::format(",framerate={}/{}", frames, seconds);
    } else {
      invalid_argument(
          "this camera's features are Width, Height and AcquisitionFrameRate; to set '{}', give a "
          "GStreamer pipeline, such as \"v4l2src extra-controls=c,brightness=100 ! video/x-raw\"",
          name);
    }
  }
  return fields;
}

// Pipelines that were written for OpenCV end in an appsink of their own.
std::string without_appsink(const std::string& description) {
  const std::size_t link = description.rfind('!');
  if (link == std::string::npos) return description;
  const std::size_t last = std::min(description.find_first_not_of(" \t\r\n", link + 1), description.size());
  return description.substr(last).starts_with("appsink") ? description.substr(0, link) : description;
}

std::string description_of(const Connection& connection) {
  const Kind kind = connection.address.kind;
  const bool camera = kind == Kind::kV4l2 || kind == Kind::kLibcamera || kind == Kind::kTest;
  if (!camera && !connection.features.empty()) {
    invalid_argument("'{}' cannot be set: only cameras have features to set", connection.features[0].first);
  }
  const std::string fields = caps_fields(connection.features);
  std::string front = "uridecodebin";
  const std::string decoder = " ! decodebin";
  if (kind == Kind::kPipeline) {
    front = without_appsink(connection.address.place) + decoder;
  } else if (kind == Kind::kV4l2) {  // large sizes often come only as JPEG
    front = fmt::format("v4l2src name=source ! video/x-raw{0};image/jpeg{0};video/x-bayer{0}", fields) + decoder;
  } else if (kind == Kind::kLibcamera) {
    front = fmt::format("libcamerasrc name=source ! video/x-raw,format={{NV12,NV21,YUY2,RGB}}{}", fields) + decoder;
  } else if (kind == Kind::kTest) {
    front = fmt::format("videotestsrc name=source is-live=true ! video/x-raw,format=I420{}", fields) + decoder;
  }
  // The sink's own queue is short: it is emptied at once, unless a file is waiting for its reader.
  return front + " name=tercel_decoder appsink name=tercel_sink sync=false max-buffers=2 enable-last-sample=false";
}

void set_from_text(void* object, const char* name, const std::string& text, std::string_view what) {
  GValue value = G_VALUE_INIT;
  GParamSpec* property = property_of(object, name);
  g_value_init(&value, property->value_type);
  const bool good = gst_value_deserialize(&value, text.c_str()) != 0 && g_param_value_validate(property, &value) == 0;
  if (good) g_object_set_property(G_OBJECT(object), name, &value);
  g_value_unset(&value);
  if (!good) invalid_argument("{} cannot be '{}'", what, text);
}

// Sound and Bayer pictures leave the decoder as they are.
bool worth_decoding(const GstCaps* caps) {
  if (gst_caps_get_size(caps) == 0) return true;
  const GstStructure* structure = gst_caps_get_structure(caps, 0);
  const std::string_view type = gst_structure_get_name(structure);
  const char* rtp_media = gst_structure_get_string(structure, "media");
  return !type.starts_with("audio/") && type != "video/x-bayer" &&
         (rtp_media == nullptr || g_str_equal(rtp_media, "video"));
}

class Reader final : public Source {
 public:
  explicit Reader(Connection connection)
      : address_(connection.address),
        rtsp_(address_.kind == Kind::kUrl && address_.place.starts_with("rtsp")),
        pipeline_(description_of(connection)),
        sink_(pipeline_.element("tercel_sink")) {
    const bool network = address_.kind == Kind::kUrl;
    const Seconds timeout(network ? connection.options.number("open_timeout", 0.01, 1e6).value_or(10) : 10);
    if (rtsp_) {
      latency_ms_ = static_cast<unsigned>(1000 * connection.options.number("latency", 0, 60).value_or(0.2));
      transport_ = text_of(connection.options.take("transport").value_or("tcp"));
      if (transport_ != "tcp" && transport_ != "udp")
        invalid_argument("transport is '{}'; give tcp or udp", transport_);
    }
    connection.options.refuse_rest();
    try {
      aim();
      pipeline_.play();
      wait_for_first(timeout);
    } catch (...) {
      pipeline_.stop();
      throw;
    }
  }

  ~Reader() override { pipeline_.stop(); }  // its threads use the members

  Grab grab() override {
    const Sample sample = first_ ? std::move(first_) : pull();
    if (!sample) {
      if (!ended()) return {};
      if (live_ && !counted_) fail(ErrorKind::kDevice, "the stream ended");
      return {.status = Grab::Status::kEnd, .damage = shortfall()};
    }
    std::optional<Pixels> pixels = pixels_of(sample.get());
    if (!pixels) return {.status = Grab::Status::kIncomplete};
    Grab grab{.status = Grab::Status::kWhole, .picture = std::move(*pixels)};
    const GstBuffer* buffer = gst_sample_get_buffer(sample.get());
    // Cameras count their frames in the offsets. Other elements leave them unset, or count bytes.
    if (GST_BUFFER_OFFSET_IS_VALID(buffer) && buffer->offset_end == buffer->offset + 1) grab.id = buffer->offset;
    const GstSegment* segment = gst_sample_get_segment(sample.get());
    if (segment == nullptr || segment->format != GST_FORMAT_TIME) return grab;
    const GstClockTime time = gst_segment_to_running_time(segment, GST_FORMAT_TIME, buffer->pts);
    if (!GST_CLOCK_TIME_IS_VALID(time)) return grab;
    grab.position = position_ = static_cast<double>(time) / 1e9;
    const GstClockTime present = gst_element_get_current_running_time(sink_.get());
    if (timed_ && GST_CLOCK_TIME_IS_VALID(present) && present > time)
      grab.age = std::chrono::nanoseconds(present - time);
    return grab;
  }

  bool live() const override { return live_; }

  std::optional<double> frame_rate() const override {
    int frames = 0;
    int seconds = 0;
    const std::lock_guard lock(mutex_);
    if (caps_) gst_structure_get_fraction(gst_caps_get_structure(caps_.get(), 0), "framerate", &frames, &seconds);
    return frames > 0 && seconds > 0 ? std::optional(static_cast<double>(frames) / seconds) : std::nullopt;
  }

  std::string remedy() const override {
    if (transport_ == "udp") return "UDP loses packets: set the option transport to tcp";
    return address_.kind == Kind::kV4l2 ? "try a smaller size or rate, or a USB port of the camera's own" : "";
  }

  Setting feature(const std::string& name) override {
    if (name == "AcquisitionFrameRate") return frame_rate().value_or(0);
    if (name != "Width" && name != "Height" && name != "PixelFormat") {
      invalid_argument("there is no feature '{}'; there are Width, Height, PixelFormat and AcquisitionFrameRate", name);
    }
    const std::lock_guard lock(mutex_);
    if (!caps_) fail(ErrorKind::kDevice, "{} is not known before the first frame", name);
    const GstStructure* structure = gst_caps_get_structure(caps_.get(), 0);
    if (name == "PixelFormat") return gst_structure_get_string(structure, "format");
    int length = 0;
    gst_structure_get_int(structure, name == "Width" ? "width" : "height", &length);
    return std::int64_t{length};
  }

 private:
  // Tells the first element what to open.
  void aim() {
    const Owned<GstElement> decoder = pipeline_.element("tercel_decoder");
    const auto on_pad = +[](GstElement*, GstPad* pad, Reader* reader) { reader->link(pad); };
    g_signal_connect(decoder.get(), "pad-added", G_CALLBACK(on_pad), this);
    const auto on_caps = +[](GstElement*, GstPad*, GstCaps* caps, void*) -> gboolean { return worth_decoding(caps); };
    g_signal_connect(decoder.get(), "autoplug-continue", G_CALLBACK(on_caps), nullptr);
    const auto on_last_pad = +[](GstElement*, Reader* reader) { reader->all_pads_seen_ = true; };
    g_signal_connect(decoder.get(), "no-more-pads", G_CALLBACK(on_last_pad), this);
    // Otherwise megabytes of a camera's JPEG frames are held back, in case a second stream turns up.
    const auto on_element = +[](GstBin*, GstBin*, GstElement* element, void*) {
      if (property_of(element, "single-stream") != nullptr) g_object_set(element, "single-stream", TRUE, nullptr);
    };
    g_signal_connect(pipeline_.get(), "deep-element-added", G_CALLBACK(on_element), nullptr);
    const char* place = address_.place.c_str();
    if (address_.kind == Kind::kVideoFile) {
      g_object_set(decoder.get(), "uri", taken(gst_filename_to_uri(place, nullptr)).c_str(), nullptr);
    } else if (address_.kind == Kind::kUrl) {
      const std::string scheme = address_.place.substr(0, address_.place.find(':'));
      if (gst_uri_is_valid(place) == 0 || gst_uri_protocol_is_supported(GST_URI_SRC, scheme.c_str()) == 0) {
        unsupported("GStreamer cannot read URLs of this kind; check how it starts, or {}", kPluginAdvice);
      }
      const auto on_source = +[](GstElement*, GstElement* source, Reader* reader) { reader->set_up(source); };
      g_signal_connect(decoder.get(), "source-setup", G_CALLBACK(on_source), this);
      g_object_set(decoder.get(), "uri", place, nullptr);
    } else if (address_.kind != Kind::kPipeline && !address_.place.empty()) {
      const Owned<GstElement> source = pipeline_.element("source");
      if (address_.kind == Kind::kTest) {
        set_from_text(source.get(), "pattern", address_.place, "the pattern");
      } else {
        g_object_set(source.get(), address_.kind == Kind::kV4l2 ? "device" : "camera-name", place, nullptr);
      }
    }
  }

  void set_up(GstElement* source) const {
    if (!address_.user.empty() && property_of(source, "user-id") != nullptr) {
      g_object_set(source, "user-id", address_.user.c_str(), "user-pw", address_.password.c_str(), nullptr);
    }
    if (!rtsp_ || property_of(source, "protocols") == nullptr) return;
    g_object_set(source, "latency", latency_ms_, nullptr);
    // Other schemes, such as rtsps and rtspt, name their transport.
    if (address_.place.starts_with("rtsp:")) gst_util_set_object_arg(G_OBJECT(source), "protocols", transport_.c_str());
  }

  // Runs on a thread of the pipeline. The first video stream is the one that is read.
  void link(GstPad* pad) {
    Caps caps(gst_pad_get_current_caps(pad));
    if (!caps) caps.reset(gst_pad_query_caps(pad, nullptr));
    if (gst_caps_get_size(caps.get()) == 0) return;
    const std::string_view media = gst_structure_get_name(gst_caps_get_structure(caps.get(), 0));
    GstElement* next = sink_.get();
    const auto put_in_front = [&](const char* description) {
      GstElement* element = pipeline_.add(description);
      if (element == nullptr) return false;
      gst_element_link_pads_full(element, "src", std::exchange(next, element), "sink", GST_PAD_LINK_CHECK_NOTHING);
      return true;
    };
    if (!media.starts_with("video/") || linked_.exchange(true)) {
      next = pipeline_.add("fakesink async=false sync=false");
    } else {
      gst_app_sink_set_caps(GST_APP_SINK(sink_.get()), readable_caps(caps.get()).get());
      if (media == "video/x-raw") {
        put_in_front("videoconvert");
        // Phones store their videos sideways, with a tag.
        if (address_.kind == Kind::kVideoFile && put_in_front("videoflip video-direction=auto"))
          put_in_front("videoconvert");
      }
    }
    gst_pad_link(pad, Owned<GstPad>(gst_element_get_static_pad(next, "sink")).get());
  }

  Sample pull() {
    Sample sample(gst_app_sink_try_pull_sample(GST_APP_SINK(sink_.get()), clock_time(kGrabWait)));
    if (sample && gst_sample_get_caps(sample.get()) != nullptr) {
      const std::lock_guard lock(mutex_);
      caps_.reset(gst_caps_ref(gst_sample_get_caps(sample.get())));
    }
    // A live source posts messages for as long as it runs, and they must not pile up. A file's error waits its turn.
    if (sample && live_) pipeline_.check();
    return sample;
  }

  // After a pull that gave nothing. An element that fails posts its error before it ends the stream.
  bool ended() {
    const bool end = gst_app_sink_is_eos(GST_APP_SINK(sink_.get())) != 0;
    try {
      pipeline_.check();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDevice) throw;
      if (address_.kind == Kind::kVideoFile) invalid_argument("the video is damaged or cut short: {}", error.what());
      if (address_.kind != Kind::kUrl || linked_) throw;
      fail(error.kind(), "cannot connect: {}; check the address, and that the camera is on", error.what());
    }
    return end;
  }

  // Demuxers end a file that is cut short as they end a whole one.
  std::string shortfall() const {
    gint64 nanoseconds = 0;
    if (address_.kind != Kind::kVideoFile ||
        gst_element_query_duration(pipeline_.get(), GST_FORMAT_TIME, &nanoseconds) == 0)
      return "";
    const double stated = static_cast<double>(nanoseconds) / 1e9;
    const double shown = position_ + 1 / frame_rate().value_or(1);
    if (stated - shown < std::max(1.0, stated / 50)) return "";  // the sound may last a little longer
    return fmt::format("{}: its frames end after {:.1f} s of {:.1f}; it may be cut short", address_.place, shown,
                       stated);
  }

  // So that a source that cannot work is an error of `Camera`'s constructor. A pipeline may be waiting for a sender.
  void wait_for_first(Seconds timeout) {
    const bool optional = address_.kind == Kind::kPipeline;
    for (Seconds waited{}; !(first_ = pull()); waited += kGrabWait) {
      if (ended()) invalid_argument("it has no video, or its video has no frame");
      if (all_pads_seen_ && !linked_) {
        invalid_argument("it has no video that GStreamer can decode; if it should have, {}", kPluginAdvice);
      }
      if (optional && waited > Seconds(1) && has_live_element()) break;
      if (waited < timeout) continue;
      if (optional) break;
      // decodebin swallows the error of a demuxer that fails while it is being added.
      if (address_.kind == Kind::kVideoFile) invalid_argument("no frame can be read from it; it may be damaged");
      fail(ErrorKind::kTimeout, "it sent no frame within {:g} s of being opened; check that the camera is on",
           timeout.count());
    }
    timed_ = has_live_element();
    counted_ = pipeline_.any(
        [](GstElement* element) { return GST_IS_BASE_SRC(element) && GST_BASE_SRC(element)->num_buffers >= 0; });
    // A camera that sends over HTTP or TCP does not say that it is live, but its stream has no length.
    const bool remote = pipeline_.any([](GstElement* element) {
      GstElementFactory* factory = gst_element_get_factory(element);
      const char* type =
          factory == nullptr ? "" : gst_element_factory_get_metadata(factory, GST_ELEMENT_METADATA_KLASS);
      gint64 bytes = 0;
      return std::string_view(type).starts_with("Source/Network") &&
             (gst_element_query_duration(element, GST_FORMAT_BYTES, &bytes) == 0 || bytes <= 0);
    });
    live_ = timed_ || remote;
  }

  // The query is answered once the decoder has been linked. Before that, the sources can only be asked one by one.
  bool has_live_element() const {
    const Owned<GstQuery, gst_query_unref> query(gst_query_new_latency());
    const Owned<GstPad> pad(gst_element_get_static_pad(sink_.get(), "sink"));
    gboolean live = FALSE;
    if (gst_pad_peer_query(pad.get(), query.get()) != 0) gst_query_parse_latency(query.get(), &live, nullptr, nullptr);
    return live != 0 || pipeline_.any([](GstElement* element) {
      return GST_IS_BASE_SRC(element) && gst_base_src_is_live(GST_BASE_SRC(element)) != 0;
    });
  }

  const Address address_;
  const bool rtsp_;
  Pipeline pipeline_;
  const Owned<GstElement> sink_;
  unsigned latency_ms_ = 0;
  std::string transport_;
  std::atomic<bool> linked_ = false;
  std::atomic<bool> all_pads_seen_ = false;
  Sample first_;
  double position_ = 0;  // of the last frame
  bool live_ = false;
  bool timed_ = false;    // its timestamps are times of capture
  bool counted_ = false;  // it is to end after a number of frames
  mutable std::mutex mutex_;
  Caps caps_;  // of the last frame
};

}  // namespace

std::unique_ptr<Source> open_reader(Connection connection) { return std::make_unique<Reader>(std::move(connection)); }

}  // namespace tercel
