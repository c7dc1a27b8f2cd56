#include "tercel/image.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "base/error.h"
#include "base/shape.h"
#include "base/tensor.h"
#include "image/large_jpeg.h"
#include "image/row_reader.h"

namespace tercel {
namespace {

// As OpenCV has it.
Shape array_shape(const PixelLayout& layout, int64_t width, int64_t height) {
  if (layout.planes() > 1) return {height * 3 / 2, width};
  return layout.bytes == 1 || layout.coding == Coding::kGray16 ? Shape{height, width}
                                                               : Shape{height, width, layout.bytes};
}

DType array_dtype(const PixelLayout& layout) {
  return layout.coding == Coding::kGray16 ? DType::kUint16 : DType::kUint8;
}

Size picture_size(const TensorView& array, const PixelLayout& layout) {
  Shape shape = array.shape;
  if (shape.size() == 3 && shape[2] == 1) shape.pop_back();
  const bool halved = layout.planes() > 1;
  const int64_t height = shape.size() < 2 ? 0 : halved ? shape[0] / 3 * 2 : shape[0];
  if (shape.size() < 2 || array.dtype != array_dtype(layout) || shape != array_shape(layout, shape[1], height) ||
      (halved && shape[1] % 2 != 0)) {
    const bool has_channels = array_shape(layout, 2, 2).size() == 3;
    invalid_argument("a picture in the format {} is an array of {}[height{}, width{}]{}, but this is {}", layout.name,
                     name_of(array_dtype(layout)), halved ? " * 3 / 2" : "",
                     has_channels ? fmt::format(", {}", layout.bytes) : "",
                     halved ? " for an even width and height" : "", describe(array.dtype, array.shape));
  }
  check_picture_size(shape[1], height);
  return {static_cast<int>(shape[1]), static_cast<int>(height)};
}

Ints strides_of(const TensorView& array) {
  if (array.data == nullptr) invalid_argument("the picture's data is null");
  if (array.strides.empty()) return dense_strides(array.shape, static_cast<int64_t>(size_of(array.dtype)));
  if (array.strides.size() != array.shape.size()) {
    invalid_argument("{} strides do not fit {}", array.strides.size(), describe(array.shape));
  }
  return array.strides;
}

void check_plane_count(const PixelLayout& layout, std::size_t count) {
  if (count == static_cast<std::size_t>(layout.planes())) return;
  invalid_argument("a picture in the format {} has {} plane{}, but {} were given", layout.name, layout.planes(),
                   layout.planes() > 1 ? "s" : "", count);
}

std::shared_ptr<const PixelSource> wrap_array(const TensorView& array, PixelFormat format,
                                              std::shared_ptr<const void> owner, const PixelEncoding& encoding) {
  if (format == PixelFormat::kGray && array.dtype == DType::kUint16) format = PixelFormat::kGray16;
  const PixelLayout& layout = layout_of(format);
  auto source = std::make_shared<PixelSource>(picture_size(array, layout), format, encoding, std::move(owner));
  const Ints strides = strides_of(array);
  const auto line = static_cast<std::ptrdiff_t>(strides[0]);
  const auto column = static_cast<std::ptrdiff_t>(strides[1]);
  for (int index = 0; index < layout.planes(); ++index) {
    Samples& plane = source->planes[index];
    plane.data = static_cast<const std::byte*>(array.data) + (index == 0 ? 0 : source->size.height * line);
    plane.line_stride = line;
    plane.sample_stride = column;
    if (strides.size() == 3 && array.shape[2] > 1) plane.byte_stride = static_cast<std::ptrdiff_t>(strides[2]);
    if (index > 0 && layout.planes() == 2) {
      plane.sample_stride = 2 * column;
      plane.byte_stride = column;
    } else if (index > 0) {
      plane.rows_in_line = 2;
      plane.first_row = (index - 1) * plane.height;
    }
  }
  return source;
}

std::shared_ptr<const PixelSource> wrap_planes(const std::vector<Plane>& planes, PixelSource source) {
  const PixelLayout& layout = layout_of(source.format);
  check_plane_count(layout, planes.size());
  for (std::size_t index = 0; index < planes.size(); ++index) {
    Samples& plane = source.planes[index];
    if (planes[index].data == nullptr) invalid_argument("the picture's data is null");
    if (std::abs(planes[index].row_stride) < plane.line_stride) {
      invalid_argument("a row of {} {} pixels takes {} bytes in plane {}, but the row stride is {}; give it in bytes",
                       source.size.width, layout.name, plane.line_stride, index, planes[index].row_stride);
    }
    plane.data = static_cast<const std::byte*>(planes[index].data);
    plane.line_stride = planes[index].row_stride;
  }
  return std::make_shared<const PixelSource>(std::move(source));
}

// The planes of `from`, dense and one after another. `to` comes to show them.
Tensor copy_planes(const PixelSource& from, PixelSource& to) {
  const auto planes = std::span(to.planes).first(layout_of(from.format).planes());
  int64_t bytes = 0;
  for (const Samples& plane : planes) bytes += int64_t{plane.height} * plane.line_stride;
  Tensor memory(DType::kUint8, {bytes});
  std::byte* row = bytes_of(memory);
  for (std::size_t index = 0; index < planes.size(); ++index) {
    planes[index].data = row;
    for (int y = 0; y < planes[index].height; ++y, row += planes[index].line_stride) {
      from.planes[index].copy(y, 0, planes[index].width, row);
    }
  }
  to.owner = memory.storage();
  to.unchanging = true;
  return memory;
}

// The bytes of a picture in a camera's format.
Tensor raw_array(const Image& image, PixelFormat format) {
  const PixelSource& source = ImagePart(image).source;
  const PixelLayout& layout = layout_of(format);
  const bool even = layout.planes() == 1 || (image.width() % 2 == 0 && image.height() % 2 == 0);
  if (format != image.format() || image.size() != source.size || !even) {
    unsupported(
        "only a whole picture that is {} already can be given in that format; ask for rgb, bgr, rgba, bgra or gray",
        layout.name);
  }
  PixelSource copy(source.size, format, source.encoding, {});
  return {array_dtype(layout), array_shape(layout, image.width(), image.height()), copy_planes(source, copy).storage()};
}

}  // namespace

Image::Image(std::shared_ptr<const PixelSource> source)
    : source_(std::move(source)), size_(source_->size), format_(source_->format) {}

Image::Image(const TensorView& array, PixelFormat format, std::shared_ptr<const void> owner,
             const PixelEncoding& encoding)
    : Image(wrap_array(array, format, std::move(owner), encoding)) {}

Image::Image(const std::vector<Plane>& planes, Size size, PixelFormat format, std::shared_ptr<const void> owner,
             const PixelEncoding& encoding)
    : Image(wrap_planes(planes, {size, format, encoding, std::move(owner)})) {}

Image Image::from_planes(const std::vector<TensorView>& planes, PixelFormat format, std::shared_ptr<const void> owner,
                         const PixelEncoding& encoding) {
  const PixelLayout& layout = layout_of(format);
  check_plane_count(layout, planes.size());
  if (planes.size() == 1) return {planes[0], format, std::move(owner), encoding};
  PixelSource source(picture_size(planes[0], layout_of(PixelFormat::kGray)), format, encoding, std::move(owner));
  for (std::size_t index = 0; index < planes.size(); ++index) {
    Samples& plane = source.planes[index];
    const TensorView& array = planes[index];
    const Shape expected = plane.bytes == 1 ? Shape{plane.height, plane.width} : Shape{plane.height, plane.width, 2};
    // Pairs may also lie side by side in the rows.
    const bool flat = plane.bytes == 2 && array.shape == Shape{plane.height, int64_t{2} * plane.width};
    if (array.dtype != DType::kUint8 || (array.shape != expected && !flat)) {
      invalid_argument("plane {} of this {} picture is {}, but must be {}", index, layout.name,
                       describe(array.dtype, array.shape), describe(DType::kUint8, expected));
    }
    const Ints strides = strides_of(array);
    plane.data = static_cast<const std::byte*>(array.data);
    plane.line_stride = static_cast<std::ptrdiff_t>(strides[0]);
    plane.sample_stride = static_cast<std::ptrdiff_t>(strides[1] * (flat ? 2 : 1));
    if (plane.bytes == 2) plane.byte_stride = static_cast<std::ptrdiff_t>(strides.back());
  }
  return ImagePart::whole(std::move(source));
}

Box Image::whole_pixels(const Box& box) const {
  const auto edge = [](float position, int length) {
    return std::clamp(std::round(position), 0.F, static_cast<float>(length));
  };
  const Box part{edge(box.x0, width()), edge(box.y0, height()), edge(box.x1, width()), edge(box.y1, height())};
  if (const bool has_pixels = part.x0 < part.x1 && part.y0 < part.y1; !has_pixels) {  // false for NaN too
    invalid_argument(
        "the box from ({}, {}) to ({}, {}) holds no pixel of the {}x{} picture; give x0, y0, x1 and y1 in pixels",
        box.x0, box.y0, box.x1, box.y1, width(), height());
  }
  return part;
}

Image Image::crop(const Box& box) const {
  const auto [left, top, right, bottom] = whole_pixels(box);
  // A float may lie past the end of a side that is longer than 2^24.
  const auto within = [](float position, int length) { return std::min(static_cast<int>(position), length); };
  Image part = *this;
  part.size_ = {within(right, width()) - static_cast<int>(left), within(bottom, height()) - static_cast<int>(top)};
  part.left_ += static_cast<int>(left);
  part.top_ += static_cast<int>(top);
  return part;
}

Image Image::copy() const {
  if (source_->unchanging) return *this;
  auto source = std::make_shared<PixelSource>(source_->size, format_, source_->encoding, nullptr);
  copy_planes(*source_, *source);
  Image result = *this;
  result.source_ = std::move(source);
  return result;
}

Tensor Image::to_array(PixelFormat format) const {
  const PixelLayout& layout = layout_of(format);
  if (layout.coding != Coding::kDirect) return raw_array(*this, format);
  const Image image = source_->file ? decoded_part(*this, 1).image : *this;
  const pixels::Kernels& kernels = pixels::kernels_for(chosen_isa());
  Tensor array(DType::kUint8, array_shape(layout, width(), height()));
  RowReader rows(kernels, image, 0, width(), 1);
  const std::size_t row_bytes = static_cast<std::size_t>(width()) * layout.bytes;
  std::array<std::uint8_t, 4 * pixels::kShortestRow> short_row{};
  std::uint8_t* target = array.values<std::uint8_t>().data();
  for (int y = 0; y < height(); ++y, target += row_bytes) {
    const pixels::Row& row = rows.read(y);
    if (format == format_) {
      std::copy_n(row.data[0], row_bytes, target);
    } else if (width() >= pixels::kShortestRow) {
      kernels.rearrange(row, {layout.packing(), layout.swapped, {target}}, width());
    } else {
      kernels.rearrange(row, {layout.packing(), layout.swapped, {short_row.data()}}, pixels::kShortestRow);
      std::copy_n(short_row.data(), row_bytes, target);
    }
  }
  return array;
}

}  // namespace tercel
