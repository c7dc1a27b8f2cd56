// Weights in the form that the multiplying kernel reads (see kernels/multiply.h).
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "backends/cpu/kernels/table.h"
#include "backends/cpu/weights/shelf.h"
#include "graph/quantization.h"

namespace tercel::cpu {

// Where in its window a step of the sum reads. With a kernel row's pixels taken as one run, `channel` counts on through
// them.
struct Tap {
  std::int16_t row = 0;
  std::int16_t column = 0;
  std::int32_t channel : 31 = 0;
  bool starts_run : 1 = false;  // see runs.h
};

struct Panel {
  int64_t offset = 0;  // in bytes
  int first_channel = 0;
  int channels = 0;
  int vectors = 0;
  int first_tap = 0;
  int tap_count = 0;
  // Its bias or its scaled sums may not fit 32 bits. The kernel then gives bare sums, to be finished one by one.
  bool wide = false;
  bool shifted = false;  // see kernels/requantize.h
};

struct PackedWeights {
  Arithmetic arithmetic = Arithmetic::kFloat;
  Form form = Form::kDense;
  bool joins_columns = false;  // taps run on from one pixel into the next, so the input must be dense
  std::vector<Panel> panels;
  std::vector<Tap> taps;
  std::shared_ptr<void> data;
  int64_t bytes = 0;
  ir::IntegerProduct exact;  // if any panel is wide

  byte* at(const Panel& panel) const { return static_cast<byte*>(data.get()) + panel.offset; }
};

// A convolution's constants, as the graph has them.
struct Filter {
  Tensor weights;  // [outputs, rows, columns, inputs of one group]
  int64_t groups = 1;
  bool dilated = false;     // along a row
  std::vector<float> bias;  // for floats
  // For integers.
  std::optional<Quantization> quantization;
  ir::IntegerProduct product;
  int input_zero_point = 0;
  bool rectified = false;  // the output is of bytes, and its zero point is their lowest

  int64_t outputs() const { return weights.shape()[0]; }
  int64_t rows() const { return weights.shape()[1]; }
  int64_t columns() const { return weights.shape()[2]; }
  int64_t depth() const { return weights.shape()[3]; }
  bool is_depthwise() const { return groups > 1 && groups == outputs() && depth() == 1; }
};

// True if no sum of products can leave 32 bits.
bool sums_fit(const Kernels& kernels, const Filter& filter);

struct ArithmeticChoice {
  Arithmetic arithmetic = Arithmetic::kFloat;
  double slowdown = 1;  // beside the kernel's usual speed
};
// The fastest arithmetic that is exact.
ArithmeticChoice choose_arithmetic(const Kernels& kernels, const Filter& filter);

// How a matrix with `outputs` columns is multiplied, where each sum reads `runs` runs of `length` neighbouring
// elements.
struct FormChoice {
  Form form = Form::kDense;
  double cycles = 0;  // for one pixel
};
FormChoice choose_form(const Kernels& kernels, Arithmetic arithmetic, int64_t outputs, int64_t runs, int64_t length);
FormChoice choose_form(const Kernels& kernels, Arithmetic arithmetic, const Filter& filter);

// With `same_widths`, all panels but the last are as wide as the kernel takes.
PackedWeights pack_dense(const Kernels& kernels, Shelf& shelf, const Filter& filter, Arithmetic arithmetic,
                         bool same_widths);

// For kernels/slide_bytes.h, with a panel's rounds as its `tap_count`. No channel may be wide.
PackedWeights pack_sliding_bytes(const Kernels& kernels, Shelf& shelf, const Filter& filter, const SlideKernel& kernel);
// True if any weights of the same shape could make a channel wide.
bool may_be_wide(const Filter& filter);

// In integers, a lane holds one channel of 2 or 4 rows, and a tap's `row` counts such groups of rows. A window need not
// start at the top of a group, so there are panels for each phase in `phases`: all those of the first, then the next.
PackedWeights pack_depthwise(const Kernels& kernels, Shelf& shelf, const Filter& filter, Arithmetic arithmetic,
                             const std::vector<int>& phases, int panel_vectors);

// For each group of `group_channels` outputs, for each point of the transform, the group's panels.
PackedWeights pack_winograd(const Kernels& kernels, Shelf& shelf, const Filter& filter, const WinogradKernel& kernel,
                            int group_channels);

// What Winograd's output transform adds to each channel.
struct WinogradBias {
  std::vector<std::int32_t> bits;  // of floats, or integers that also take the input's zero point out
  int64_t largest_sum = 0;         // of stored inputs times integer weights
};
// Empty if a channel is too wide for 32 bits.
std::optional<WinogradBias> winograd_bias(const Kernels& kernels, const Filter& filter);

}  // namespace tercel::cpu
