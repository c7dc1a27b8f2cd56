// RGB pictures into a video file or a pipeline.
#include <gst/app/gstappsrc.h>
#include <gst/video/video.h>

#include <algorithm>

#include "capture/modules/gstreamer/pipeline.h"

namespace tercel {
namespace {

struct Codec {
  std::string encoder;
  std::string_view colorimetry;  // what players assume of it
};

// The first that is installed, of those that the container takes.
Codec choose_codec(const std::string& container, Size size, double frame_rate) {
  const int bits = static_cast<int>(std::clamp(0.15 * size.width * size.height * frame_rate, 5e5, 5e7));
  const std::string_view by_size = size.height > 576 ? "bt709" : "bt601";
  const Codec jpeg = {"jpegenc", "1:4:0:0"};  // BT.601 at full range
  // Not avenc_mpeg4: in GStreamer 1.22 it loses the timestamps.
  std::vector<Codec> choices = {{"x264enc speed-preset=ultrafast tune=zerolatency pass=qual quantizer=23", by_size},
                                {fmt::format("openh264enc complexity=low bitrate={} ! h264parse", bits), by_size},
                                jpeg};
  if (container == ".webm") choices = {{fmt::format("vp8enc deadline=1 cpu-used=8 target-bitrate={}", bits), "bt601"}};
  if (container == ".avi") choices = {jpeg};
  for (const Codec& choice : choices) {
    const std::string name = choice.encoder.substr(0, choice.encoder.find(' '));
    if (Owned<GstElementFactory>(gst_element_factory_find(name.c_str()))) return choice;
  }
  unsupported("GStreamer has no encoder for {} files; {}", container, kPluginAdvice);
}

std::string muxer_of(const std::string& container) {
  static const std::map<std::string, std::string> kMuxers = {
      {".avi", "avimux"}, {".mkv", "matroskamux"}, {".mov", "qtmux"}, {".mp4", "mp4mux"}, {".webm", "webmmux"}};
  const auto found = kMuxers.find(container);
  if (found == kMuxers.end()) {
    invalid_argument("give a name that ends in .mp4, .mov, .mkv, .webm or .avi, or a pipeline as gst://PIPELINE");
  }
  return found->second;
}

class PipelineEncoder final : public Encoder {
 public:
  PipelineEncoder(std::string place, std::string container, double frame_rate)
      : place_(std::move(place)), container_(std::move(container)), frame_rate_(frame_rate) {
    gst_util_double_to_fraction(frame_rate, &rate_[0], &rate_[1]);
    const Pipeline trial(description({64, 64}));  // refuses now what could not be built later
  }

  void write(const void* rgb, Size size, std::shared_ptr<const void> owner, double position) override {
    if (!pipeline_) start(size);
    auto* source = GST_APP_SRC(source_.get());
    if (std::exchange(size_, size) != size) {
      const Caps caps(gst_caps_from_string(
          fmt::format("video/x-raw,format=RGB,width={},height={},pixel-aspect-ratio=1/1,framerate={}/{}", size.width,
                      size.height, rate_[0], rate_[1])
              .c_str()));
      gst_app_src_set_caps(source, caps.get());
    }
    const std::size_t bytes = std::size_t{3} * size.width * size.height;
    // appsrc's own waiting would never end once an element has failed.
    while (!pipeline_->check() && gst_app_src_get_current_level_bytes(source) > bytes) pipeline_->check(Seconds(0.002));
    if (pipeline_->check()) fail(ErrorKind::kFile, "the pipeline has ended");
    using Owner = std::shared_ptr<const void>;
    GstBuffer* buffer = gst_buffer_new_wrapped_full(
        GST_MEMORY_FLAG_READONLY, const_cast<void*>(rgb),  // NOLINT(*-const-cast): it is marked as read-only
        bytes, 0, bytes, new Owner(std::move(owner)), [](void* held) { delete static_cast<Owner*>(held); });
    std::array<gsize, GST_VIDEO_MAX_PLANES> offsets{};
    std::array<gint, GST_VIDEO_MAX_PLANES> strides{3 * size.width};  // GStreamer's own are multiples of four
    gst_buffer_add_video_meta_full(buffer, GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_RGB, size.width, size.height, 1,
                                   offsets.data(), strides.data());
    buffer->pts = clock_time(Seconds(position));
    buffer->duration = clock_time(Seconds(1 / frame_rate_));
    gst_app_src_push_buffer(source, buffer);
  }

  void finish() override {
    gst_app_src_end_of_stream(GST_APP_SRC(source_.get()));
    if (!pipeline_->check(Seconds(30))) fail(ErrorKind::kTimeout, "the video was not finished within 30 s");
    pipeline_->stop();
  }

 private:
  std::string description(Size size) const {
    // Encoders take even sizes. Black borders keep the proportions of a picture of another shape.
    const std::string front = fmt::format(
        "appsrc name=tercel_source format=time ! videoscale ! video/x-raw,width={},height={},pixel-aspect-ratio=1/1 ! "
        "videoconvert",
        std::max(16, size.width + size.width % 2), std::max(16, size.height + size.height % 2));
    if (container_.empty()) return fmt::format("{} ! {}", front, place_);
    const std::string muxer = muxer_of(container_);
    const Codec codec = choose_codec(container_, size, frame_rate_);
    // An AVI file has no timestamps, so frames are repeated to fill its gaps.
    return fmt::format(
        "{} ! video/x-raw,format=I420,colorimetry={} ! queue max-size-buffers=2 ! {}{} ! {} ! filesink "
        "name=tercel_file",
        front, codec.colorimetry, container_ == ".avi" ? "videorate ! " : "", codec.encoder, muxer);
  }

  void start(Size size) {
    pipeline_.emplace(description(size));
    source_ = pipeline_->element("tercel_source");
    if (!container_.empty()) g_object_set(pipeline_->element("tercel_file").get(), "location", place_.c_str(), nullptr);
    pipeline_->play();
  }

  std::string place_;
  std::string container_;
  double frame_rate_;
  std::array<int, 2> rate_{};  // the same, as a fraction
  Size size_;                  // of the last picture
  std::optional<Pipeline> pipeline_;
  Owned<GstElement> source_;
};

}  // namespace

std::unique_ptr<Encoder> open_encoder(const std::string& place, const std::string& container, double frame_rate) {
  return std::make_unique<PipelineEncoder>(place, container, frame_rate);
}

}  // namespace tercel
