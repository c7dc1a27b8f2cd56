// A convolution with the elementwise operators behind it, as planning sees it.
#pragma once

#include "backends/cpu/steps/chain.h"
#include "graph/operators/window.h"

namespace tercel::cpu {

struct Layer {
  ir::ValueId input = ir::kAbsent;
  int64_t images = 1;
  ir::WindowAxis y;
  ir::WindowAxis x;
  Filter filter;
  Arithmetic arithmetic = Arithmetic::kFloat;
  double slowdown = 1;                 // see ArithmeticChoice
  const SlideKernel* slide = nullptr;  // where there is one for a depthwise layer
  Followers followers;                 // whose nodes start with the convolution itself
  Finish finish;                       // without the followers
  ptrdiff_t output_size = 4;           // of an element, with them

  int64_t input_channels() const { return filter.groups * filter.depth(); }
  int64_t pixels() const { return images * y.output * x.output; }
  ptrdiff_t input_size() const { return in_integers(arithmetic) ? 1 : 4; }
  ptrdiff_t result_size() const { return finish.kind == Finish::Kind::kActivations ? 1 : 4; }  // before the followers
  bool changes_size() const { return output_size != result_size(); }
  // Each output pixel comes from the input pixel in its own place.
  bool is_pointwise() const;
  // Roughly, for all channels of one pixel of the output.
  double cycles_per_pixel(const Kernels& kernels) const;
};

// Empty unless the node is a convolution that the kernels can do.
std::optional<Layer> layer_of(const Planner& planner, const ir::Node& node);

// Some pixels of one picture.
struct Rect {
  Span rows;
  Span columns;

  ptrdiff_t pixels() const { return rows.count * columns.count; }
};

// Rows and columns of pixels in memory.
template <class Byte>
struct BasicPicture {
  Byte* data = nullptr;
  ptrdiff_t row_stride = 0;
  ptrdiff_t pitch = 0;

  Byte* at(ptrdiff_t row, ptrdiff_t column) const { return data + row * row_stride + column * pitch; }
  operator BasicPicture<const Byte>() const { return {data, row_stride, pitch}; }  // NOLINT(*-explicit-*)
};
using Picture = BasicPicture<byte>;
using ConstPicture = BasicPicture<const byte>;

// One picture of a batch, which is `rows` by `columns`.
inline Picture picture_of(const Frame& frame, const Operand& operand, int64_t image, int64_t rows, int64_t columns,
                          ptrdiff_t pitch) {
  return {frame[operand] + image * rows * columns * pitch, static_cast<ptrdiff_t>(columns * pitch), pitch};
}

// The pitch of a value whose last axis is its channels.
ptrdiff_t pitch_of(Planner& planner, ir::ValueId id);

}  // namespace tercel::cpu
