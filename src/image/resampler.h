// Resizing, a row at a time, and all of it in integers. With more than two taps along an axis it takes two passes:
//
//   source rows (bytes) --weighted sum--> one row of 16-bit numbers --weighted sums along it--> four bytes a pixel
//
// Summing rows first does most of the work on whole rows, whatever their pixels are.
#pragma once

#include <cstdint>
#include <vector>

#include "image/filter.h"
#include "image/row_reader.h"

namespace tercel {

// What the threads that resize one picture share.
struct Resizing {
  Resizing(const pixels::Kernels& kernels, Image picture, const AxisMapping& x, const AxisMapping& y,
           Interpolation interpolation);

  const pixels::Kernels& kernels;
  Image image;
  Filter rows;
  Filter columns;
  int left;  // of the columns that are read
  int right;

  // `columns`, as one of two kernels takes it; or neither, if the pixels are only copied.
  std::vector<pixels::Window> windows;
  std::vector<std::int16_t> lanes;
  std::vector<std::int32_t> starts;
  std::vector<pixels::WeightPair> weights;

 private:
  void plan_windows(int pixel_bytes);
  void plan_sums(int channels);
};

class Resampler {
 public:
  explicit Resampler(const Resizing& resizing);

  // A row of the result, good until the next call. At least pixels::kShortestRow pixels of it may be read.
  pixels::Row row(int y);

 private:
  pixels::Row interpolated_row(int y);
  pixels::Row summed_row(int y);

  const Resizing& resizing_;
  RowReader reader_;
  std::array<std::vector<const std::uint8_t*>, 3> sources_;  // for each plane, the rows of one sum
  std::vector<pixels::WeightPair> weights_;
  std::vector<std::int16_t> sums_;
  std::vector<std::uint8_t> result_;
};

}  // namespace tercel
