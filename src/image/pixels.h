// Pixel formats, and the one way in which a picture's pixels are read.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "tercel/image.h"

namespace tercel {

struct PixelLayout {
  std::string_view name;
  int channels;
  std::array<int, 3> rgb;  // the bytes that hold red, green and blue
};
const PixelLayout& layout_of(PixelFormat format);

// Refuses an empty picture, and one past kMaxPixels.
void check_picture_size(std::int64_t width, std::int64_t height);

// Changes the format of `count` packed pixels.
void convert_pixels(const std::uint8_t* source, PixelFormat from, std::uint8_t* target, PixelFormat to,
                    std::size_t count);

// Gives the columns [left, right) of any row as packed pixels of `format()`. Nothing else knows how a picture is
// stored.
class RowReader {
 public:
  RowReader(const Image& image, int left, int right);

  PixelFormat format() const { return image_.format(); }
  std::size_t row_bytes() const { return row_bytes_; }
  // Good until this reader's next call. It is the picture's own memory where that is packed already.
  const std::uint8_t* read(int y);

 private:
  const Image& image_;
  int left_;
  std::size_t row_bytes_;
  std::vector<std::uint8_t> packed_;
};

}  // namespace tercel
