// Pixel formats, and where a picture's pixels lie.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "image/kernels/table.h"
#include "tercel/image.h"

namespace tercel {

class LargeJpeg;

enum class Coding : std::uint8_t { kDirect, kGray16, kYuv, kBayer };

struct PixelLayout {
  std::string_view name;
  Coding coding;
  int bytes;             // of a pixel in the first plane
  bool swapped = false;  // blue comes before red, or V before U; for Bayer, the top row has blue
  pixels::YuvPacking yuv = {};
  bool green_first = false;  // in the top row of a Bayer pattern

  int planes() const;
  // Of its rows, once they are gray or red, green and blue.
  pixels::Packing packing() const;
};
const PixelLayout& layout_of(PixelFormat format);

// Refuses an empty picture, and one past kMaxPixels.
void check_picture_size(std::int64_t width, std::int64_t height);

// One plane in memory. Strides are in bytes.
struct Samples {
  int width = 0;
  int height = 0;
  int bytes = 1;  // of one sample
  const std::byte* data = nullptr;
  std::ptrdiff_t line_stride = 0;
  std::ptrdiff_t sample_stride = 0;
  std::ptrdiff_t byte_stride = 1;
  // In an I420 array, a line holds two rows of chroma, and a plane may start in the middle of one.
  int rows_in_line = 1;
  int first_row = 0;

  const std::byte* row(int y) const {
    y += first_row;
    return rows_in_line == 1 ? data + y * line_stride : data + y / 2 * line_stride + y % 2 * width * sample_stride;
  }
  // Copies `count` samples, from column `left` on, to dense memory.
  void copy(int y, int left, int count, void* target) const;
};

// All of a picture, of which an Image may show a part. Chroma and Bayer neighbours come from outside that part.
struct PixelSource {
  // With planes that are dense, but lie nowhere yet.
  PixelSource(Size size, PixelFormat format, const PixelEncoding& encoding, std::shared_ptr<const void> owner);

  Size size;
  PixelFormat format;
  PixelEncoding encoding;
  std::array<Samples, 3> planes;
  std::shared_ptr<const void> owner;
  bool unchanging = false;  // nobody else can write to the pixels
  // If it is set, it has the pixels, and the planes lie nowhere.
  std::shared_ptr<LargeJpeg> file;
};

// What the library sees of an Image.
struct ImagePart {
  explicit ImagePart(const Image& image) : source(*image.source_), left(image.left_), top(image.top_) {}
  static Image whole(PixelSource source) { return Image(std::make_shared<const PixelSource>(std::move(source))); }

  const PixelSource& source;
  int left;
  int top;
};

// A picture of the rows of a dense uint8[height, width, channels] that only it holds: gray, rgb or rgba.
Image own_picture(const Tensor& pixels);

}  // namespace tercel
