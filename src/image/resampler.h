// Resizing, a row at a time.
//
//   source rows (bytes) --weighted sum--> one row of 16-bit numbers --weighted sums along it--> four bytes a pixel
//
// Summing rows first does most of the work on whole rows, whatever their pixels are. All of it is in integers.
#pragma once

#include <cstdint>
#include <vector>

#include "image/row_reader.h"

namespace tercel {

// A stretch of one axis of the source, in pixels, and the number of pixels that it becomes.
struct AxisMapping {
  double start = 0;
  double end = 0;
  int count = 0;

  double step() const { return (end - start) / count; }
};

// Each result along one axis is a weighted sum of `taps` neighbours in the source.
struct Filter {
  Filter(const AxisMapping& mapping, int source_length, Interpolation interpolation);

  bool copies;  // each result is the pixel after that of the result before
  int taps;
  std::vector<int> first;             // [result]
  std::vector<std::int16_t> weights;  // [result][tap]
};

// What the threads that resize one picture share.
struct Resizing {
  Resizing(const pixels::Kernels& kernels, Image image, const AxisMapping& x, const AxisMapping& y,
           Interpolation interpolation);

  const pixels::Kernels& kernels;
  Image image;
  Filter rows;
  // The filter for columns, as the kernel takes it.
  bool copies_columns = false;
  int left = 0;
  int right = 0;
  int channels = 0;
  int pairs = 0;
  std::vector<std::int32_t> starts;
  std::vector<pixels::WeightPair> weights;
};

class Resampler {
 public:
  explicit Resampler(const Resizing& resizing);

  // A row of the result, good until the next call. At least pixels::kShortestRow pixels of it may be read.
  pixels::Row row(int y);

 private:
  const Resizing& resizing_;
  RowReader reader_;
  std::array<std::vector<const std::uint8_t*>, 3> sources_;  // for each plane, the rows of one sum
  std::vector<pixels::WeightPair> weights_;
  std::vector<std::int16_t> sums_;
  std::vector<std::uint8_t> result_;
};

}  // namespace tercel
