#include "capture/modules/gstreamer/pipeline.h"

namespace tercel {
namespace {

// The rest of the line that follows the first `mark`.
std::string_view line_after(std::string_view text, std::string_view mark) {
  const std::size_t start = text.find(mark);
  text = start == std::string_view::npos ? "" : text.substr(start + mark.size());
  return text.substr(0, text.find('\n'));
}

[[noreturn]] void throw_error_of(GstMessage* message) {
  Failure failure;
  char* debug_text = nullptr;
  gst_message_parse_error(message, failure.out(), &debug_text);
  const std::string debug = taken(debug_text);
  if (const std::string_view codec = line_after(debug, "Missing decoder: "); !codec.empty()) {
    unsupported("GStreamer has no decoder for {}; {}", codec.substr(0, codec.find(" (")), kPluginAdvice);
  }
  if (failure.is(GST_CORE_ERROR, GST_CORE_ERROR_MISSING_PLUGIN) ||
      failure.is(GST_STREAM_ERROR, GST_STREAM_ERROR_CODEC_NOT_FOUND)) {
    invalid_argument("it has no video that GStreamer can read; if it should have, {}", kPluginAdvice);
  }
  std::string text = failure->message;
  if (text.ends_with('.')) text.pop_back();
  const std::string_view details = line_after(debug, "\n");  // the first line is a place in GStreamer's source
  if (!details.empty()) text += fmt::format(" ({})", details);
  if (failure.is(GST_STREAM_ERROR, GST_STREAM_ERROR_TYPE_NOT_FOUND) ||
      failure.is(GST_STREAM_ERROR, GST_STREAM_ERROR_WRONG_TYPE)) {
    invalid_argument("it has no video that GStreamer can read: {}", text);
  }
  if (failure.is(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_AUTHORIZED)) {
    invalid_argument("{}; check the user and the password, or the permissions", text);
  }
  if (details.find("not-negotiated") != std::string::npos) {
    invalid_argument("the source cannot give the size, rate or format that was asked for: {}", text);
  }
  fail(failure.is(GST_RESOURCE_ERROR, GST_RESOURCE_ERROR_NOT_FOUND) ? ErrorKind::kNotFound : ErrorKind::kDevice, "{}",
       text);
}

}  // namespace

Pipeline::Pipeline(const std::string& description) {
  Failure failure;
  GstElement* parsed = gst_parse_launch_full(description.c_str(), nullptr, GST_PARSE_FLAG_FATAL_ERRORS, failure.out());
  if (parsed != nullptr) pipeline_.reset(GST_ELEMENT(gst_object_ref_sink(parsed)));
  if (failure.is(GST_PARSE_ERROR, GST_PARSE_ERROR_NO_SUCH_ELEMENT)) {
    const bool libcamera = std::string_view(failure->message).find("libcamerasrc") != std::string_view::npos;
    unsupported("GStreamer has {}; check its name, or {}", failure->message,
                libcamera ? "run `sudo apt-get install gstreamer1.0-libcamera`" : kPluginAdvice);
  }
  if (failure || !GST_IS_PIPELINE(parsed)) {
    invalid_argument("GStreamer cannot build this pipeline: {}", failure ? failure->message : "it is empty");
  }
  bus_.reset(gst_element_get_bus(parsed));
}

Owned<GstElement> Pipeline::element(const char* name) const {
  return Owned<GstElement>(gst_bin_get_by_name(GST_BIN(get()), name));
}

GstElement* Pipeline::add(const char* description) const {
  Failure failure;
  GstElement* element = gst_parse_launch_full(description, nullptr, GST_PARSE_FLAG_FATAL_ERRORS, failure.out());
  if (element == nullptr) return nullptr;
  gst_bin_add(GST_BIN(get()), element);
  gst_element_sync_state_with_parent(element);
  return element;
}

bool Pipeline::any(const std::function<bool(GstElement*)>& test) const {
  const Owned<GstIterator, gst_iterator_free> elements(gst_bin_iterate_recurse(GST_BIN(get())));
  GValue item = G_VALUE_INIT;
  bool found = false;
  while (!found) {
    const GstIteratorResult step = gst_iterator_next(elements.get(), &item);
    if (step == GST_ITERATOR_RESYNC) {
      gst_iterator_resync(elements.get());
    } else if (step == GST_ITERATOR_OK) {
      found = test(GST_ELEMENT(g_value_get_object(&item)));
      g_value_unset(&item);
    } else {
      break;
    }
  }
  return found;
}

void Pipeline::play() {
  if (gst_element_set_state(get(), GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE) return;
  check();
  fail(ErrorKind::kDevice, "GStreamer cannot start it, and gives no reason; set GST_DEBUG=3 to see more");
}

void Pipeline::stop() const { gst_element_set_state(get(), GST_STATE_NULL); }

bool Pipeline::check(Seconds wait) {
  const auto wanted = static_cast<GstMessageType>(GST_MESSAGE_ERROR | GST_MESSAGE_EOS);  // the others are dropped
  while (const Owned<GstMessage, gst_message_unref> message{
      gst_bus_timed_pop_filtered(bus_.get(), ended_ ? 0 : clock_time(wait), wanted)}) {
    if (message->type == GST_MESSAGE_ERROR) throw_error_of(message.get());
    ended_ = true;
  }
  return ended_;
}

}  // namespace tercel
