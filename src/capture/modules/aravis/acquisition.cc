#include "capture/modules/aravis/acquisition.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>

namespace tercel {
namespace {

struct Layout {
  ArvPixelFormat code;  // of the Pixel Format Naming Convention
  PixelFormat format;
  int bits = 16;  // of gray16
};

constexpr std::array<Layout, 18> kLayouts = {{
    {ARV_PIXEL_FORMAT_MONO_8, PixelFormat::kGray},
    {ARV_PIXEL_FORMAT_MONO_10, PixelFormat::kGray16, 10},
    {ARV_PIXEL_FORMAT_MONO_12, PixelFormat::kGray16, 12},
    {ARV_PIXEL_FORMAT_MONO_14, PixelFormat::kGray16, 14},
    {ARV_PIXEL_FORMAT_MONO_16, PixelFormat::kGray16},
    {ARV_PIXEL_FORMAT_BAYER_RG_8, PixelFormat::kBayerRggb},
    {ARV_PIXEL_FORMAT_BAYER_BG_8, PixelFormat::kBayerBggr},
    {ARV_PIXEL_FORMAT_BAYER_GR_8, PixelFormat::kBayerGrbg},
    {ARV_PIXEL_FORMAT_BAYER_GB_8, PixelFormat::kBayerGbrg},
    {ARV_PIXEL_FORMAT_RGB_8_PACKED, PixelFormat::kRgb},
    {ARV_PIXEL_FORMAT_BGR_8_PACKED, PixelFormat::kBgr},
    {ARV_PIXEL_FORMAT_RGBA_8_PACKED, PixelFormat::kRgba},
    {ARV_PIXEL_FORMAT_BGRA_8_PACKED, PixelFormat::kBgra},
    {ARV_PIXEL_FORMAT_YUV_422_PACKED, PixelFormat::kUyvy},
    {ARV_PIXEL_FORMAT_YUV_422_YUYV_PACKED, PixelFormat::kYuyv},
    {ARV_PIXEL_FORMAT_CUSTOM_YUV_422_YUYV_PACKED, PixelFormat::kYuyv},
    {0x0210003B, PixelFormat::kYuyv},  // YCbCr422_8
    {0x02100043, PixelFormat::kUyvy},  // YCbCr422_8_CbYCrY
}};

const Layout& layout_of(ArvPixelFormat code, std::string_view name) {
  const auto* found = std::ranges::find(kLayouts, code, &Layout::code);
  if (found != kLayouts.end()) return *found;
  unsupported(
      "its PixelFormat is {}; set that feature to Mono8 to Mono16 (not packed), an 8-bit Bayer format, RGB8, "
      "BGR8 or YUV 4:2:2",
      name);
}

// Empty unless all of a picture is in the buffer.
std::optional<Pixels> pixels_in(ArvBuffer* buffer) {
  // Aravis may hand a buffer back untouched, with the status of its last use. Its time was zeroed for that.
  if (arv_buffer_get_status(buffer) != ARV_BUFFER_STATUS_SUCCESS || arv_buffer_get_system_timestamp(buffer) == 0) {
    return std::nullopt;
  }
  const ArvBufferPayloadType type = arv_buffer_get_payload_type(buffer);
  if (type != ARV_BUFFER_PAYLOAD_TYPE_IMAGE && type != ARV_BUFFER_PAYLOAD_TYPE_EXTENDED_CHUNK_DATA &&
      type != ARV_BUFFER_PAYLOAD_TYPE_MULTIPART) {
    unsupported("its frames are not plain pictures; set ChunkModeActive to false, and switch off any compression");
  }
  const ArvPixelFormat code = arv_buffer_get_image_pixel_format(buffer);
  const Layout& layout = layout_of(code, fmt::format("{:#x}", code));
  const Size size{arv_buffer_get_image_width(buffer), arv_buffer_get_image_height(buffer)};
  int row_padding = 0;
  int end_padding = 0;
  arv_buffer_get_image_padding(buffer, &row_padding, &end_padding);
  const std::int64_t stride = std::int64_t{size.width} * (ARV_PIXEL_FORMAT_BIT_PER_PIXEL(code) / 8) + row_padding;
  std::size_t received = 0;
  const void* data = arv_buffer_get_image_data(buffer, &received);
  if (size.width <= 0 || size.height <= 0 || row_padding < 0 || std::cmp_greater(stride, received / size.height)) {
    return std::nullopt;
  }
  return Pixels{.planes = {{data, static_cast<std::ptrdiff_t>(stride)}},
                .size = size,
                .format = layout.format,
                .encoding = {.full_range = true, .bits = layout.bits}};
}

// The thread that takes packets off the socket goes before inference, where the process may raise a priority.
void hasten(void* /*unused*/, ArvStreamCallbackType type, ArvBuffer* /*buffer*/) {
  if (type == ARV_STREAM_CALLBACK_TYPE_INIT) setpriority(PRIO_PROCESS, gettid(), -10);
}

bool can_open_packet_socket() {
  const int probe = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);  // with no protocol, it receives nothing
  return probe >= 0 && close(probe) == 0;
}

std::string socket_advice(int asked, std::int64_t payload) {
  const int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return "";
  int granted = 0;
  socklen_t length = sizeof(granted);
  setsockopt(probe, SOL_SOCKET, SO_RCVBUF, &asked, sizeof(asked));
  getsockopt(probe, SOL_SOCKET, SO_RCVBUF, &granted, &length);
  close(probe);
  granted /= 2;  // Linux reports twice the size, half of which is for its own records
  if (granted >= payload) return "";
  return fmt::format(
      "the socket buffer of {} bytes is smaller than a frame of {}, so packets are lost whenever the "
      "CPU is busy; {}",
      granted, payload,
      asked < payload ? "raise the option socket_buffer_size"
                      : fmt::format("run `sudo sysctl -w net.core.rmem_max={}`", asked));
}

std::string usb_advice(std::int64_t payload) {
  constexpr const char* kPath = "/sys/module/usbcore/parameters/usbfs_memory_mb";
  std::int64_t megabytes = 0;  // 0: no limit
  std::ifstream(kPath) >> megabytes;
  if (megabytes == 0 || (megabytes << 20) >= 8 * payload) return "";
  return fmt::format(
      "usbfs_memory_mb is {}, which all USB cameras share and which holds fewer than 8 frames; run "
      "`echo 1000 | sudo tee {}`",
      megabytes, kPath);
}

}  // namespace

Transfer::Transfer(ArvCamera* camera, Options& options) {
  buffers = options.count("buffers", 4, 1024).value_or(buffers);
  Failure failure;
  if (arv_camera_is_uv_device(camera) != 0) {
    // Transfers that are queued in the kernel go on while every core is busy.
    const bool queued = options.truth("usb_async").value_or(true);
    arv_camera_uv_set_usb_mode(camera, queued ? ARV_UV_USB_MODE_ASYNC : ARV_UV_USB_MODE_SYNC);
  }
  if (arv_camera_is_gv_device(camera) == 0) return;
  packet_socket = options.truth("packet_socket").value_or(true);
  socket_buffer_size = options.count("socket_buffer_size", 1024, 1 << 30);
  packet_resend = options.truth("packet_resend");
  packet_timeout = options.number("packet_timeout", 0.001, 10);
  frame_retention = options.number("frame_retention", 0.001, 10);
  arv_camera_gv_set_stream_options(
      camera, packet_socket ? ARV_GV_STREAM_OPTION_NONE : ARV_GV_STREAM_OPTION_PACKET_SOCKET_DISABLED);
  if (const auto size = options.count("packet_size", 220, 16000)) {
    arv_camera_gv_set_packet_size(camera, *size, failure.out());
    check(failure, "cannot set packet_size");
    arv_camera_gv_set_packet_size_adjustment(camera, ARV_GV_PACKET_SIZE_ADJUSTMENT_NEVER);
  }
  if (const auto delay = options.number("packet_delay", 0, 1)) {
    arv_camera_gv_set_packet_delay(camera, std::llround(*delay * 1e9), failure.out());
    check(failure, "cannot set packet_delay");
  }
}

// A frame borrows its buffer, and may outlive the stream. Half of the buffers always stay with the camera.
class Acquisition::Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(Owned<ArvStream> stream, int count, std::size_t bytes) : stream_(std::move(stream)), spare_(count / 2) {
    for (int i = 0; i < count; ++i) {
      void* memory = g_try_malloc(bytes);
      if (memory == nullptr) fail(ErrorKind::kLimit, "out of memory for {} buffers; lower the option buffers", count);
      arv_stream_push_buffer(stream_.get(), arv_buffer_new_full(bytes, memory, memory, g_free));
    }
  }

  // The flag says that the buffer cannot be spared.
  std::pair<std::shared_ptr<ArvBuffer>, bool> borrow() {
    ArvBuffer* buffer = arv_stream_timeout_pop_buffer(stream_.get(), 50'000);
    if (buffer == nullptr) return {};
    const bool scarce = --spare_ < 0;
    return {{buffer, [pool = shared_from_this()](ArvBuffer* held) { pool->give_back(held); }}, scarce};
  }

  void close() {
    Owned<ArvStream> closing;  // outside the lock, since a dead camera makes that slow
    const std::lock_guard lock(mutex_);
    closing.swap(stream_);
  }

 private:
  void give_back(ArvBuffer* buffer) {
    const std::lock_guard lock(mutex_);
    ++spare_;
    arv_buffer_set_system_timestamp(buffer, 0);
    if (stream_) {
      arv_stream_push_buffer(stream_.get(), buffer);
    } else {
      g_object_unref(buffer);
    }
  }

  std::mutex mutex_;
  Owned<ArvStream> stream_;
  std::atomic<int> spare_;
};

Acquisition::Acquisition(ArvCamera* camera, const Transfer& transfer) : camera_(camera) {
  Failure failure;
  const ArvPixelFormat code = arv_camera_get_pixel_format(camera, failure.out());
  check(failure, "cannot read PixelFormat");
  layout_of(code, text_of(read_feature(camera, "PixelFormat")));
  const double pixels =
      number_of("Width", read_feature(camera, "Width")) * number_of("Height", read_feature(camera, "Height"));
  if (pixels > kMaxPixels) fail(ErrorKind::kLimit, "its frames have more than 256 megapixels; lower Width or Height");
  const std::int64_t payload = arv_camera_get_payload(camera, failure.out());
  check(failure, "cannot read PayloadSize");
  if (payload == 0) invalid_argument("its frames are empty; check Width and Height");

  Owned<ArvStream> stream(arv_camera_create_stream(camera, hasten, nullptr, failure.out()));
  check(failure, "cannot start its stream");
  if (arv_camera_is_gv_device(camera) != 0) {
    const int bytes = transfer.socket_buffer_size.value_or(std::clamp<std::int64_t>(4 * payload, 8 << 20, 1 << 30));
    g_object_set(stream.get(), "socket-buffer", ARV_GV_STREAM_SOCKET_BUFFER_FIXED, "socket-buffer-size", bytes,
                 nullptr);
    if (const auto resend = transfer.packet_resend) {
      g_object_set(stream.get(), "packet-resend",
                   *resend ? ARV_GV_STREAM_PACKET_RESEND_ALWAYS : ARV_GV_STREAM_PACKET_RESEND_NEVER, nullptr);
    }
    for (const auto& [name, seconds] : {std::pair("packet-timeout", transfer.packet_timeout),
                                        std::pair("frame-retention", transfer.frame_retention)}) {
      if (seconds) g_object_set(stream.get(), name, static_cast<guint>(*seconds * 1e6), nullptr);
    }
    if (!transfer.packet_socket || !can_open_packet_socket()) advice_ = socket_advice(bytes, payload);
  } else if (arv_camera_is_uv_device(camera) != 0) {
    advice_ = usb_advice(payload);
  }
  pool_ = std::make_shared<Pool>(std::move(stream), transfer.buffers, payload);
  arv_camera_start_acquisition(camera, failure.out());
  check(failure, "cannot start acquisition");
}

Acquisition::~Acquisition() {
  arv_camera_stop_acquisition(camera_, nullptr);
  pool_->close();
}

Grab Acquisition::grab() {
  const auto [buffer, scarce] = pool_->borrow();
  if (!buffer) return {};
  std::optional<Pixels> pixels = pixels_in(buffer.get());
  if (!pixels) return {.status = Grab::Status::kIncomplete};
  pixels->owner = buffer;
  pixels->scarce = scarce;
  // That time is when the frame's first packet came, by a clock that may have been set since.
  const Seconds age = std::chrono::system_clock::now().time_since_epoch() -
                      std::chrono::nanoseconds(arv_buffer_get_system_timestamp(buffer.get()));
  return {.status = Grab::Status::kWhole,
          .picture = std::move(*pixels),
          .id = arv_buffer_get_frame_id(buffer.get()),
          .age = age > Seconds(0) && age < Seconds(60) ? age : Seconds(0)};
}

}  // namespace tercel
