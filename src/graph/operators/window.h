// The sliding window that convolution and pooling share.
//
// With the attribute "channels_last", the second axis of data, weights and output is moved to the end: NHWC and OHWI in
// place of ONNX's NCHW and OIHW.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace tercel::ir {

// One spatial axis. `input` and `output` may be kFreeAxis, and automatic pads are then 0.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
  // Where tap number `tap` of output `position` falls in the input. For ConvTranspose, the other way round.
  int64_t source(int64_t position, int64_t tap) const { return position * stride + tap * dilation - pad_before; }
};
using Window = std::vector<WindowAxis>;

bool is_window_operator(const Node& node);
inline bool channels_last(const Node& node) { return node.attributes.flag("channels_last"); }

Window window_of(const Call& call);
// For an operator whose second input, if it has one, is not weights.
Window window_of(const Call& call, const Ints& kernel);
// One field of each axis.
Ints each(const Window& window, int64_t WindowAxis::* field);
// The output's shape, in the node's layout.
Shape window_output_shape(const Call& call, const Window& window, int64_t channels);

// A shape or tensor of a node's layout (`last` says which) in channels-last order, and back.
Shape as_channels_last(const Shape& shape, bool last);
Tensor as_channels_last(const Tensor& tensor, bool last);
Tensor from_channels_last(const Tensor& tensor, bool last);

// For one position of the output (for ConvTranspose, of the input), calls `body(tap, pixel)` for each tap that falls
// inside the other side, whose lengths are `bounds`. Taps and pixels are numbered in row-major order.
template <class Body>
void for_each_tap(const Window& window, const Ints& position, int64_t WindowAxis::* bounds, const Body& body,
                  std::size_t axis = 0, int64_t tap = 0, int64_t pixel = 0) {
  if (axis == window.size()) {
    body(tap, pixel);
    return;
  }
  const WindowAxis& along = window[axis];
  const int64_t origin = along.source(position[axis], 0);
  const int64_t first = origin < 0 ? divide_up(-origin, along.dilation) : 0;
  for (int64_t k = first; k < along.kernel && origin + k * along.dilation < along.*bounds; ++k) {
    for_each_tap(window, position, bounds, body, axis + 1, tap * along.kernel + k,
                 pixel * (along.*bounds) + origin + k * along.dilation);
  }
}

// What AveragePool divides by along one axis.
int64_t averaged_taps(const WindowAxis& axis, int64_t position, bool count_padding);

}  // namespace tercel::ir
