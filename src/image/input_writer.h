// From rows of pixels to the rows of a model's input: colour order, layout, normalization and quantization.
#pragma once

#include <optional>
#include <vector>

#include "image/kernels/table.h"
#include "image/picture_input.h"

namespace tercel {

class InputWriter {
 public:
  // The pixels go to the `count` columns from `left` on, and the others are padding.
  InputWriter(const pixels::Kernels& kernels, Tensor& tensor, const TensorInfo& input, const Preprocess& preprocess,
              int left, int count);

  // `line` is the calling thread's own memory.
  void write(int y, const pixels::Row& row, std::vector<std::uint8_t>& line) const;
  // A row that is all padding.
  void pad(int y) const;

 private:
  std::byte* row_of(int plane, int y) const { return data_ + (std::ptrdiff_t{plane} * height_ + y) * row_bytes_; }
  void store(int plane, const std::uint8_t* levels, std::byte* target) const;

  const pixels::Kernels& kernels_;
  std::byte* data_;
  DType dtype_;
  int height_;
  int planes_;
  int interleaved_;  // channels in each plane
  int left_;
  int count_;
  bool blue_first_;
  std::ptrdiff_t pixel_bytes_;
  std::ptrdiff_t row_bytes_;
  Tensor table_;                                         // [channel][pixel value], as the input stores them
  std::optional<std::uint8_t> offset_;                   // set if adding it to a pixel does what the table does
  std::array<pixels::Normalization, 3> normalizations_;  // for each plane
  std::vector<std::byte> padding_;                       // a row for each plane
};

}  // namespace tercel
