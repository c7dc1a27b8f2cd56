// Pools. All take a window's taps in row-major order.
#include "graph/operators/families.h"
#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

Types infer_pool(const Call& call) {
  if (!call.node().type().starts_with("Max") || !is_8_bit(call.dtype())) call.expect_float();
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
  const bool average = call.node().is("AveragePool");
  const bool count_padding = call.attributes().flag("count_include_pad");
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
      if (average) {
        int64_t taps = 1;
        for (std::size_t axis = 0; axis < window.size(); ++axis) {
          taps *= averaged_taps(window[axis], position[axis], count_padding);
        }
        for (int64_t c = 0; c < channels; ++c) next[c] *= 1 / static_cast<float>(taps);
      }
      next += channels;
    });
  }
  outputs[0] = from_channels_last(cast(result, outputs[0].dtype()), last);
}

// Where MaxPool finds each of its results, as an offset into the whole input. Channels come first.
void evaluate_pool_indices(const Call& call, std::span<Tensor> outputs) {
  const Window window = window_of(call);
  const Tensor input = as_channels_last(cast(call.tensor(0), DType::kFloat32), false);
  const Shape plane = each(window, &WindowAxis::input);
  const int64_t pixels = element_count(plane);
  const int64_t channels = call.shape()[1];
  const bool column_major = call.attributes().flag("storage_order");
  const auto number_of = [&](int64_t pixel) {
    int64_t reversed = 0;
    for (std::size_t axis = plane.size(); column_major && axis-- > 0; pixel /= plane[axis]) {
      reversed = reversed * plane[axis] + pixel % plane[axis];
    }
    return column_major ? reversed : pixel;
  };
  Tensor result(DType::kInt64, as_channels_last(outputs[0].shape(), false));
  int64_t* next = result.values<int64_t>().data();
  std::vector<float> greatest(channels);
  for (int64_t image = 0; image < call.shape()[0]; ++image) {
    for_each_index(each(window, &WindowAxis::output), [&](const Ints& position) {
      std::fill_n(next, channels, 0);
      bool first = true;
      for_each_tap(window, position, &WindowAxis::input, [&](int64_t, int64_t pixel) {
        const float* source = input.values<float>().data() + (image * pixels + pixel) * channels;
        const int64_t number = image * channels * pixels + number_of(pixel);
        for (int64_t c = 0; c < channels; ++c) {
          const bool better = first || source[c] > greatest[c];
          greatest[c] = better ? source[c] : greatest[c];
          next[c] = better ? number + c * pixels : next[c];
        }
        first = false;
      });
      next += channels;
    });
  }
  outputs[0] = from_channels_last(result, false);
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
  table.push_back(pool("SumPool", Kind::kGeneral, "count_include_pad"));
  Operator indices = pool("MaxPoolIndices", Kind::kGeneral, "storage_order");
  std::erase(indices.attributes, "channels_last");
  indices.infer = [](const Call& call) { return Types{{DType::kInt64, infer_pool(call)[0].shape}}; };
  indices.evaluate = evaluate_pool_indices;
  table.push_back(indices);
}

}  // namespace tercel::ir
