// MaxPool and AveragePool. Both take a window's taps in row-major order.
#include "graph/operators/families.h"
#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

Types infer_pool(const Call& call) {
  if (!call.node().is("MaxPool") || !is_8_bit(call.dtype())) call.expect_float();
  const Window window = window_of(call);
  for (const WindowAxis& axis : window) {
    if (std::max(axis.pad_before, axis.pad_after) >= axis.extent())
      invalid_model("its pads must be smaller than its window");
  }
  const int64_t channels = as_channels_last(call.shape(), channels_last(call.node())).back();
  return {{call.dtype(), window_output_shape(call, window, channels)}};
}

void evaluate_pool(const Call& call, std::span<Tensor> outputs) {
  const Window window = window_of(call);
  const bool last = channels_last(call.node());
  const bool maximum = call.node().is("MaxPool");
  const Tensor input = as_channels_last(cast(call.tensor(0), DType::kFloat32), last);
  const int64_t channels = input.shape().back();
  const int64_t image_size = element_count(input.shape(), 1, call.rank());
  Tensor result(DType::kFloat32, as_channels_last(outputs[0].shape(), last));
  float* next = result.values<float>().data();
  for (int64_t image = 0; image < call.shape()[0]; ++image) {
    for_each_index(each(window, &WindowAxis::output), [&](const Ints& position) {
      std::fill_n(next, channels, maximum ? -kInfinity : 0);
      for_each_tap(window, position, &WindowAxis::input, [&](int64_t, int64_t pixel) {
        const float* source = input.values<float>().data() + image * image_size + pixel * channels;
        for (int64_t c = 0; c < channels; ++c)
          next[c] = maximum ? ScalarLanes::max(source[c], next[c]) : next[c] + source[c];
      });
      if (!maximum) {
        int64_t taps = 1;
        for (std::size_t axis = 0; axis < window.size(); ++axis) {
          taps *= averaged_taps(window[axis], position[axis], call.attributes().flag("count_include_pad"));
        }
        for (int64_t c = 0; c < channels; ++c) next[c] *= 1 / static_cast<float>(taps);
      }
      next += channels;
    });
  }
  outputs[0] = from_channels_last(cast(result, outputs[0].dtype()), last);
}

Operator pool(std::string_view name, Kind kind, std::string_view own_attribute) {
  return {.name = name,
          .kind = kind,
          .attributes = {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides", "channels_last",
                         own_attribute},
          .infer = infer_pool,
          .evaluate = evaluate_pool};
}

}  // namespace

void define_pooling(OperatorTable& table) {
  table.push_back(pool("MaxPool", Kind::kSelection, "storage_order"));  // which matters only to an output of indices
  table.push_back(pool("AveragePool", Kind::kGeneral, "count_include_pad"));
}

}  // namespace tercel::ir
