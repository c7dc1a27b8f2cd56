#include "capture/modules/gstreamer/samples.h"

#include <gst/video/video.h>

#include <algorithm>

namespace tercel {
namespace {

using Format = std::pair<std::string_view, PixelFormat>;

constexpr std::array<Format, 7> kRgbFormats = {{
    {"RGB", PixelFormat::kRgb},
    {"BGR", PixelFormat::kBgr},
    {"RGBA", PixelFormat::kRgba},
    {"RGBx", PixelFormat::kRgba},
    {"BGRA", PixelFormat::kBgra},
    {"BGRx", PixelFormat::kBgra},
    {"GRAY8", PixelFormat::kGray},
}};
constexpr std::array<Format, 7> kOtherFormats = {{
    {"I420", PixelFormat::kI420},
    {"YV12", PixelFormat::kI420},  // with V before U
    {"NV12", PixelFormat::kNv12},
    {"NV21", PixelFormat::kNv21},
    {"YUY2", PixelFormat::kYuyv},
    {"UYVY", PixelFormat::kUyvy},
    {G_BYTE_ORDER == G_LITTLE_ENDIAN ? "GRAY16_LE" : "GRAY16_BE", PixelFormat::kGray16},
}};
constexpr std::array<Format, 4> kBayerFormats = {{
    {"rggb", PixelFormat::kBayerRggb},
    {"bggr", PixelFormat::kBayerBggr},
    {"grbg", PixelFormat::kBayerGrbg},
    {"gbrg", PixelFormat::kBayerGbrg},
}};

std::string listed(std::span<const Format> formats) {
  std::string names;
  for (const auto& [name, format] : formats) names += fmt::format("{}{}", names.empty() ? "" : ",", name);
  return names;
}

PixelFormat format_named(const char* name) {
  for (const auto formats : std::array<std::span<const Format>, 3>{kRgbFormats, kOtherFormats, kBayerFormats}) {
    const auto found = std::ranges::find(formats, std::string_view(name == nullptr ? "" : name), &Format::first);
    if (found != formats.end()) return found->second;
  }
  unsupported("its pixels are {}; convert them to RGB in the pipeline", name == nullptr ? "of no known format" : name);
}

// Drivers and hardware decoders have a few buffers, and stand still while those are held.
bool is_scarce(GstBuffer* buffer) {
  if (gst_memory_is_type(gst_buffer_peek_memory(buffer, 0), GST_ALLOCATOR_SYSMEM) == 0) return true;
  if (buffer->pool == nullptr) return false;
  const Owned<GstStructure, gst_structure_free> config(gst_buffer_pool_get_config(buffer->pool));
  unsigned most = 0;
  gst_buffer_pool_config_get_params(config.get(), nullptr, nullptr, nullptr, &most);
  return most != 0;
}

}  // namespace

Caps readable_caps(const GstCaps* offered) {
  const GstStructure* structure = gst_caps_get_structure(offered, 0);
  std::string text = fmt::format("video/x-bayer,format={{{}}}", listed(kBayerFormats));
  if (gst_structure_has_name(structure, "video/x-bayer") == 0) {
    // The converter knows the matrices that Image does not, such as BT.2020's.
    GstVideoColorimetry colors{};
    const char* name = gst_structure_get_string(structure, "colorimetry");
    const bool known = name == nullptr || gst_video_colorimetry_from_string(&colors, name) == 0 ||
                       colors.matrix <= GST_VIDEO_COLOR_MATRIX_RGB || colors.matrix == GST_VIDEO_COLOR_MATRIX_BT601 ||
                       colors.matrix == GST_VIDEO_COLOR_MATRIX_BT709;
    text = fmt::format("video/x-raw,format={{{}{}}}", known ? listed(kOtherFormats) + "," : "", listed(kRgbFormats));
  }
  return Caps(gst_caps_from_string(text.c_str()));
}

std::optional<Pixels> pixels_of(GstSample* sample) {
  GstBuffer* buffer = gst_sample_get_buffer(sample);
  const GstCaps* caps = gst_sample_get_caps(sample);
  if (buffer == nullptr || caps == nullptr || gst_buffer_n_memory(buffer) == 0 ||
      GST_BUFFER_FLAG_IS_SET(buffer, GST_BUFFER_FLAG_CORRUPTED)) {
    return std::nullopt;
  }
  const GstStructure* structure = gst_caps_get_structure(caps, 0);
  Pixels pixels{.format = format_named(gst_structure_get_string(structure, "format"))};
  gst_structure_get(structure, "width", G_TYPE_INT, &pixels.size.width, "height", G_TYPE_INT, &pixels.size.height,
                    nullptr);
  GstVideoInfo info;
  if (gst_structure_has_name(structure, "video/x-bayer") != 0) {  // laid out like gray
    const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
    gst_video_info_set_format(&info, meta != nullptr ? meta->format : GST_VIDEO_FORMAT_GRAY8, pixels.size.width,
                              pixels.size.height);
  } else if (gst_video_info_from_caps(&info, caps) == 0) {
    return std::nullopt;
  }
  GstVideoFrame mapped;  // holds a reference to the buffer
  if (gst_video_frame_map(&mapped, &info, buffer, GST_MAP_READ) == 0) return std::nullopt;
  pixels.owner = std::shared_ptr<GstVideoFrame>(new GstVideoFrame(mapped), [](GstVideoFrame* frame) {
    gst_video_frame_unmap(frame);
    delete frame;
  });
  for (unsigned plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&mapped); ++plane) {
    pixels.planes.push_back({mapped.data[plane], GST_VIDEO_FRAME_PLANE_STRIDE(&mapped, plane)});
  }
  if (GST_VIDEO_INFO_FORMAT(&info) == GST_VIDEO_FORMAT_YV12) std::swap(pixels.planes[1], pixels.planes[2]);
  pixels.encoding.matrix =
      info.colorimetry.matrix == GST_VIDEO_COLOR_MATRIX_BT709 ? YuvMatrix::kBt709 : YuvMatrix::kBt601;
  pixels.encoding.full_range = info.colorimetry.range == GST_VIDEO_COLOR_RANGE_0_255;
  pixels.scarce = is_scarce(buffer);
  return pixels;
}

}  // namespace tercel
