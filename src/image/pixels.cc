#include "image/pixels.h"

#include <algorithm>

#include "base/error.h"
#include "base/strided.h"

namespace tercel {
namespace {

// In the order of PixelFormat.
constexpr std::array<PixelLayout, 5> kPixelLayouts = {{
    {"rgb", 3, {0, 1, 2}},
    {"bgr", 3, {2, 1, 0}},
    {"rgba", 4, {0, 1, 2}},
    {"bgra", 4, {2, 1, 0}},
    {"gray", 1, {0, 0, 0}},
}};

// BT.601's weights, in units of 2^-16.
std::uint8_t luma(unsigned red, unsigned green, unsigned blue) {
  return static_cast<std::uint8_t>((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
}

}  // namespace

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

void check_picture_size(std::int64_t width, std::int64_t height) {
  if (width <= 0 || height <= 0) invalid_argument("a picture of {}x{} has no pixels", width, height);
  if (width > kMaxPixels / height) {
    fail(ErrorKind::kLimit, "a picture of {}x{} is past the limit of {} megapixels; make it smaller", width, height,
         kMaxPixels / 1'000'000);
  }
}

void convert_pixels(const std::uint8_t* source, PixelFormat from, std::uint8_t* target, PixelFormat to,
                    std::size_t count) {
  const PixelLayout in = layout_of(from);
  const PixelLayout out = layout_of(to);
  if (from == to) {
    std::copy_n(source, count * in.channels, target);
    return;
  }
  for (; count > 0; --count, source += in.channels, target += out.channels) {
    if (out.channels == 1) {
      *target = luma(source[in.rgb[0]], source[in.rgb[1]], source[in.rgb[2]]);
      continue;
    }
    for (int color = 0; color < 3; ++color) target[out.rgb[color]] = source[in.rgb[color]];
    if (out.channels == 4) target[3] = in.channels == 4 ? source[3] : 255;
  }
}

RowReader::RowReader(const Image& image, int left, int right)
    : image_(image), left_(left), row_bytes_(static_cast<std::size_t>(right - left) * layout_of(format()).channels) {
  if (image.pixel_stride_ != layout_of(format()).channels || image.channel_stride_ != 1) packed_.resize(row_bytes_);
}

const std::uint8_t* RowReader::read(int y) {
  const Plane& plane = image_.planes_[0];
  const auto* row = static_cast<const std::byte*>(plane.data) + y * plane.row_stride + left_ * image_.pixel_stride_;
  if (packed_.empty()) return reinterpret_cast<const std::uint8_t*>(row);
  const int channels = layout_of(format()).channels;
  copy_block({row, image_.pixel_stride_, image_.channel_stride_},
             {reinterpret_cast<std::byte*>(packed_.data()), channels, 1}, std::ssize(packed_) / channels, channels, 1);
  return packed_.data();
}

}  // namespace tercel
