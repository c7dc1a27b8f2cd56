#include "tercel/image.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/shape.h"
#include "image/pixels.h"

namespace tercel {

Image::Image(const TensorView& array, PixelFormat format, std::shared_ptr<const void> owner, const PixelEncoding&)
    : format_(format), owner_(std::move(owner)) {
  const int channels = layout_of(format).channels;
  const Shape& shape = array.shape;
  if (array.dtype != DType::kUint8 || (shape.size() == 3 ? shape[2] != channels : shape.size() != 2 || channels != 1)) {
    invalid_argument("a picture in the format {} is an array of uint8[height, width{}], but this is {}",
                     name_of(format), channels == 1 ? "" : fmt::format(", {}", channels), describe(array.dtype, shape));
  }
  check_picture_size(shape[1], shape[0]);
  const Ints strides = array.strides.empty() ? dense_strides(shape) : array.strides;
  if (strides.size() != shape.size()) invalid_argument("{} strides do not fit {}", strides.size(), describe(shape));
  if (array.data == nullptr) invalid_argument("the picture's data is null");
  size_ = {static_cast<int>(shape[1]), static_cast<int>(shape[0])};
  planes_[0] = {array.data, static_cast<std::ptrdiff_t>(strides[0])};
  pixel_stride_ = static_cast<std::ptrdiff_t>(strides[1]);
  if (channels > 1) channel_stride_ = static_cast<std::ptrdiff_t>(strides[2]);
}

Image::Image(const std::vector<Plane>& planes, Size size, PixelFormat format, std::shared_ptr<const void> owner,
             const PixelEncoding&)
    : size_(size), format_(format), pixel_stride_(layout_of(format).channels), owner_(std::move(owner)) {
  check_picture_size(size.width, size.height);
  if (planes.size() != 1) {
    invalid_argument("a picture in the format {} has 1 plane, but {} were given", name_of(format), planes.size());
  }
  planes_[0] = planes[0];
  if (planes_[0].data == nullptr) invalid_argument("the picture's data is null");
  if (std::abs(planes_[0].row_stride) < size.width * pixel_stride_) {
    invalid_argument("a row of {} {} pixels takes {} bytes, but the row stride is {}; give it in bytes", size.width,
                     name_of(format), size.width * pixel_stride_, planes_[0].row_stride);
  }
}

Image Image::crop(const Box& box) const {
  const auto edge = [](double position, int length) { return std::clamp<double>(std::round(position), 0, length); };
  const double left = edge(box.x0, width());
  const double top = edge(box.y0, height());
  const double right = edge(box.x1, width());
  const double bottom = edge(box.y1, height());
  if (const bool has_pixels = left < right && top < bottom; !has_pixels) {  // false for NaN too
    invalid_argument(
        "the box from ({}, {}) to ({}, {}) holds no pixel of the {}x{} picture; give x0, y0, x1 and y1 in "
        "pixels",
        box.x0, box.y0, box.x1, box.y1, width(), height());
  }
  Image part = *this;
  part.size_ = {static_cast<int>(right - left), static_cast<int>(bottom - top)};
  part.planes_[0].data = static_cast<const std::byte*>(planes_[0].data) +
                         static_cast<int>(top) * planes_[0].row_stride + static_cast<int>(left) * pixel_stride_;
  return part;
}

Tensor Image::to_array(PixelFormat format) const {
  const int channels = layout_of(format).channels;
  Tensor array(DType::kUint8, channels == 1 ? Shape{height(), width()} : Shape{height(), width(), channels});
  RowReader rows(*this, 0, width());
  std::uint8_t* target = array.values<std::uint8_t>().data();
  for (int y = 0; y < height(); ++y, target += static_cast<std::ptrdiff_t>(width()) * channels) {
    convert_pixels(rows.read(y), rows.format(), target, format, width());
  }
  return array;
}

}  // namespace tercel
