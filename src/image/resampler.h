// Resizing with a triangle filter, which is bilinear and, when it shrinks, as much wider as the picture is larger.
//
//   source rows (bytes) --weighted sum, exact in int32--> one row --weighted sums along it, in float--> bytes
//
// Summing rows first does most of the work on whole rows, whatever their pixels are. Each float is rounded singly and
// in a fixed order, so every CPU gives the same bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "image/pixels.h"

namespace tercel {

// A stretch of one axis of the source, in pixels, and the number of pixels that it becomes.
struct AxisMapping {
  double start = 0;
  double end = 0;
  int count = 0;
};

// Each result along one axis is a weighted sum of `taps` neighbours in the source.
struct Filter {
  static constexpr int kOne = 1 << 14;  // the sum of one result's weights

  Filter(const AxisMapping& mapping, int source_length);

  int taps = 0;
  std::vector<int> first;             // [result]
  std::vector<std::int16_t> weights;  // [result][tap]
};

class Resampler {
 public:
  Resampler(const Image& image, const AxisMapping& x, const AxisMapping& y);

  PixelFormat format() const { return readers_[0].format(); }
  // A row of the result, as packed pixels. It is good until the next call.
  const std::uint8_t* row(int y);

 private:
  void sum_rows(int y);
  void sum_columns();

  Filter columns_;
  Filter rows_;
  std::vector<RowReader> readers_;  // one for each of the rows that are summed at once
  std::vector<float> column_weights_;
  std::vector<std::int32_t> sums_;
  std::vector<float> summed_row_;
  std::vector<float> unrounded_;
  std::vector<std::uint8_t> result_;
};

}  // namespace tercel
