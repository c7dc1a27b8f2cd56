#include "image/row_reader.h"

#include <algorithm>
#include <cmath>

namespace tercel {
namespace {

pixels::YuvConversion yuv_conversion(const PixelLayout& layout, const PixelEncoding& encoding) {
  const bool high_definition = encoding.matrix == YuvMatrix::kBt709;
  const double red = high_definition ? 0.2126 : 0.299;
  const double blue = high_definition ? 0.0722 : 0.114;
  const double green = 1 - red - blue;
  const double chroma = encoding.full_range ? 2 : 2 * 255.0 / 224;
  const auto fixed = [](double factor) { return static_cast<std::int16_t>(std::lround(factor * (1 << 13))); };
  return {.packing = layout.yuv,
          .v_first = layout.swapped,
          .black = static_cast<std::uint8_t>(encoding.full_range ? 0 : 16),
          .luma = static_cast<std::uint16_t>(fixed(encoding.full_range ? 1 : 255.0 / 219)),
          .v_to_red = fixed(chroma * (1 - red)),
          .u_to_green = fixed(-chroma * (1 - blue) * blue / green),
          .v_to_green = fixed(-chroma * (1 - red) * red / green),
          .u_to_blue = fixed(chroma * (1 - blue))};
}

// Before each converted plane, for the column at a Bayer picture's left edge. It keeps the planes aligned.
constexpr int kRowMargin = 64;

}  // namespace

RowReader::RowReader(const pixels::Kernels& kernels, const Image& image, int left, int right, int rows_at_once)
    : kernels_(kernels),
      part_(image),
      layout_(layout_of(image.format())),
      conversion_(yuv_conversion(layout_, part_.source.encoding)),
      left_(part_.left + left),
      first_(left_),
      slots_(rows_at_once) {
  int end = part_.left + right;
  if (layout_.coding == Coding::kYuv) first_ -= first_ % 2;
  if (layout_.coding == Coding::kBayer) {
    first_ = std::clamp(first_, 1, part_.source.size.width - 2);
    end = std::min(end, part_.source.size.width - 1);
  }
  count_ = std::max(end - first_, pixels::kShortestRow);
  if (packing() == pixels::Packing::kPlanar) count_ += count_ % 2;
}

const std::uint8_t* RowReader::samples(int plane, int y, int left, int count, std::vector<std::uint8_t>& spare) const {
  const Samples& from = part_.source.planes[plane];
  if (from.sample_stride == from.bytes && from.byte_stride == 1 && left + count <= from.width) {
    return reinterpret_cast<const std::uint8_t*>(from.row(y) + left * from.sample_stride);
  }
  spare.resize(static_cast<std::size_t>(count) * from.bytes);
  from.copy(y, left, std::min(count, from.width - left), spare.data());
  return spare.data();
}

const pixels::Row& RowReader::read(int y) {
  Slot& slot = slots_[y % slots_.size()];
  if (slot.y == y) return slot.row;
  slot.y = y;
  y += part_.top;
  if (layout_.coding == Coding::kDirect) {
    return slot.row = {packing(), layout_.swapped, {samples(0, y, first_, count_, slot.memory)}};
  }
  const std::size_t pitch = (count_ + 2 * kRowMargin) / kRowMargin * kRowMargin;
  std::size_t room = 3 * pitch + 2 * kRowMargin;
  slot.memory.resize(room);
  void* start = slot.memory.data();
  std::uint8_t* const red = static_cast<std::uint8_t*>(std::align(kRowMargin, 1, start, room)) + kRowMargin;
  std::uint8_t* const rgb[] = {red, red + pitch, red + 2 * pitch};
  if (layout_.coding == Coding::kGray16) {
    kernels_.narrow(samples(0, y, first_, count_, spares_[0]), part_.source.encoding.bits - 8, red, count_);
  } else if (layout_.coding == Coding::kYuv) {
    convert_yuv(y, rgb);
  } else {
    demosaic(y, rgb);
  }
  const int skip = left_ - first_;
  return slot.row = {packing(), false, {rgb[0] + skip, rgb[1] + skip, rgb[2] + skip}};
}

void RowReader::convert_yuv(int y, std::uint8_t* const* rgb) {
  std::array<const std::uint8_t*, 3> planes = {samples(0, y, first_, count_, spares_[0])};
  for (int plane = 1; plane < layout_.planes(); ++plane) {
    planes[plane] = samples(plane, y / 2, first_ / 2, count_ / 2, spares_[plane]);
  }
  kernels_.yuv_to_rgb(planes.data(), conversion_, rgb, count_);
}

// As in OpenCV, a pixel on the edge, which lacks neighbours, repeats the one inside it.
void RowReader::demosaic(int y, std::uint8_t* const* rgb) {
  const auto [width, height] = part_.source.size;
  y = std::clamp(y, 1, height - 2);
  std::array<const std::uint8_t*, 3> rows{};
  for (int i = 0; i < 3; ++i) rows[i] = samples(0, y - 1 + i, first_ - 1, count_ + 2, spares_[i]);
  const bool has_blue = layout_.swapped != (y % 2 != 0);
  std::uint8_t* const colors[] = {rgb[has_blue ? 2 : 0], rgb[1], rgb[has_blue ? 0 : 2]};
  kernels_.demosaic(rows.data(), layout_.green_first != ((first_ + y) % 2 != 0), colors, count_);
  const int last = std::min(width - 1 - first_, count_);
  for (std::uint8_t* color : colors) {
    color[-1] = color[0];
    color[last] = color[last - 1];
  }
}

}  // namespace tercel
