// The one way in which a picture's pixels are read.
#pragma once

#include <vector>

#include "image/pixels.h"

namespace tercel {

// Gives the columns [left, right) of any row as gray or as red, green and blue. At least pixels::kShortestRow pixels of
// each may be read. Rows that are like that already are not copied.
class RowReader {
 public:
  // A row stays good until one is read whose distance from it is a multiple of `rows_at_once`.
  RowReader(const pixels::Kernels& kernels, const Image& image, int left, int right, int rows_at_once);

  pixels::Packing packing() const { return layout_.packing(); }
  const pixels::Row& read(int y);

 private:
  struct Slot {
    int y = -1;
    pixels::Row row;
    std::vector<std::uint8_t> memory;
  };

  // `count` samples of a plane's row, in place or else in `spare`. Those past the row's end mean nothing.
  const std::uint8_t* samples(int plane, int y, int left, int count, std::vector<std::uint8_t>& spare) const;
  void convert_yuv(int y, std::uint8_t* const* rgb);
  void demosaic(int y, std::uint8_t* const* rgb);

  const pixels::Kernels& kernels_;
  const ImagePart part_;
  const PixelLayout& layout_;
  pixels::YuvConversion conversion_;
  int left_;   // in the whole picture, like `first_`
  int first_;  // the first column that is converted
  int count_;  // how many are
  std::vector<Slot> slots_;
  std::array<std::vector<std::uint8_t>, 3> spares_;
};

}  // namespace tercel
