#include "image/pixels.h"

#include <cstring>

#include "base/names.h"
#include "base/strided.h"

namespace tercel {
namespace {

// In the order of PixelFormat.
constexpr auto kPixelLayouts = std::to_array<PixelLayout>({
    {"rgb", Coding::kDirect, 3},
    {"bgr", Coding::kDirect, 3, true},
    {"rgba", Coding::kDirect, 4},
    {"bgra", Coding::kDirect, 4, true},
    {"gray", Coding::kDirect, 1},
    {"gray16", Coding::kGray16, 2},
    {"nv12", Coding::kYuv, 1, false, pixels::YuvPacking::kChromaPairs},
    {"nv21", Coding::kYuv, 1, true, pixels::YuvPacking::kChromaPairs},
    {"i420", Coding::kYuv, 1, false, pixels::YuvPacking::kPlanar},
    {"yuyv", Coding::kYuv, 2, false, pixels::YuvPacking::kLumaFirst},
    {"uyvy", Coding::kYuv, 2, false, pixels::YuvPacking::kChromaFirst},
    {"bayer_rggb", Coding::kBayer, 1},
    {"bayer_bggr", Coding::kBayer, 1, true},
    {"bayer_grbg", Coding::kBayer, 1, false, {}, true},
    {"bayer_gbrg", Coding::kBayer, 1, true, {}, true},
});

}  // namespace

int PixelLayout::planes() const {
  if (coding != Coding::kYuv || bytes == 2) return 1;
  return yuv == pixels::YuvPacking::kPlanar ? 3 : 2;
}

pixels::Packing PixelLayout::packing() const {
  if (coding == Coding::kDirect) return static_cast<pixels::Packing>(bytes);
  return coding == Coding::kGray16 ? pixels::Packing::kGray : pixels::Packing::kPlanar;
}

const PixelLayout& layout_of(PixelFormat format) { return kPixelLayouts.at(static_cast<std::size_t>(format)); }

std::string_view name_of(PixelFormat format) { return layout_of(format).name; }

PixelFormat pixel_format_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const PixelLayout& layout : kPixelLayouts) {
    if (layout.name == name) return static_cast<PixelFormat>(names.size());
    names.push_back(layout.name);
  }
  invalid_argument("'{}' is not a pixel format; choose from {}", name, fmt::join(names, ", "));
}

YuvMatrix yuv_matrix_named(std::string_view name) {
  return choice_named<YuvMatrix>(std::array<std::string_view, 2>{"bt601", "bt709"}, name, "matrix");
}

void check_picture_size(std::int64_t width, std::int64_t height) {
  if (width <= 0 || height <= 0) invalid_argument("a picture of {}x{} has no pixels", width, height);
  if (width > kMaxPixels / height) {
    fail(ErrorKind::kLimit, "a picture of {}x{} is past the limit of {} megapixels; make it smaller", width, height,
         kMaxPixels / 1'000'000);
  }
}

void Samples::copy(int y, int left, int count, void* target) const {
  const std::byte* first = row(y) + left * sample_stride;
  if (sample_stride == bytes && byte_stride == 1) {
    std::memcpy(target, first, static_cast<std::size_t>(count) * bytes);
  } else {
    // A byte at a time, so that the inner loop is the long one.
    copy_block({first, byte_stride, sample_stride}, {static_cast<std::byte*>(target), 1, bytes}, bytes, count, 1);
  }
}

PixelSource::PixelSource(Size size, PixelFormat format, const PixelEncoding& encoding,
                         std::shared_ptr<const void> owner)
    : size(size), format(format), encoding(encoding), owner(std::move(owner)) {
  const PixelLayout& layout = layout_of(format);
  check_picture_size(size.width, size.height);
  if (layout.coding == Coding::kBayer && std::min(size.width, size.height) < 3) {
    invalid_argument("a Bayer picture needs at least 3x3 pixels, but this has {}x{}", size.width, size.height);
  }
  if (layout.coding == Coding::kYuv && layout.planes() == 1 && size.width % 2 != 0) {
    invalid_argument("a picture in the format {} has an even width, but this has {}", layout.name, size.width);
  }
  if (layout.coding == Coding::kGray16 && (encoding.bits < 8 || encoding.bits > 16)) {
    invalid_argument("bits is {}, but must be from 8 to 16", encoding.bits);
  }
  planes[0] = {size.width, size.height, layout.bytes};
  planes[1] = planes[2] = {(size.width + 1) / 2, (size.height + 1) / 2, layout.planes() == 2 ? 2 : 1};
  for (Samples& plane : planes) {
    plane.sample_stride = plane.bytes;
    plane.line_stride = std::ptrdiff_t{plane.width} * plane.bytes;
  }
}

Image own_picture(const Tensor& pixels) {
  const Shape& shape = pixels.shape();
  const PixelFormat format = shape[2] == 1   ? PixelFormat::kGray
                             : shape[2] == 3 ? PixelFormat::kRgb
                                             : PixelFormat::kRgba;
  PixelSource source({static_cast<int>(shape[1]), static_cast<int>(shape[0])}, format, {}, pixels.storage());
  source.planes[0].data = static_cast<const std::byte*>(pixels.data());
  source.unchanging = true;
  return ImagePart::whole(std::move(source));
}

}  // namespace tercel
