// Convolutions that are other convolutions in disguise.
#include "backends/cpu/lowering/lowering.h"
#include "graph/operators/window.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

// Along one axis, output position stride * q + phase (before cropping) is a sum over inputs q - length + 1 to q.
int64_t phase_kernel_length(const ir::WindowAxis& axis) { return divide_up(axis.extent(), axis.stride); }

// The tap of the transposed kernel that a phase's `tap` is, or -1.
int64_t transposed_tap(const ir::WindowAxis& axis, int64_t phase, int64_t tap) {
  const int64_t distance = phase + (phase_kernel_length(axis) - 1 - tap) * axis.stride;
  return distance % axis.dilation == 0 && distance < axis.extent() ? distance / axis.dilation : -1;
}

// Each phase of the output is a plain convolution of the input. One convolution makes them all, as channels in the
// order [group, phase y, phase x, channel], and a transposition interleaves them.
bool transposed_as_phases(ir::Rewriter& rewriter, const ir::Node& node) {
  constexpr int64_t kMostGrowth = 16;
  ir::Graph& graph = rewriter.graph();
  const ir::Call call = rewriter.call(node);
  const ir::Window window = ir::window_of(call);
  const ir::WindowAxis& y = window[0];
  const ir::WindowAxis& x = window[1];
  const ir::Value& weights = call.value(1);
  const int64_t groups = node.attributes.integer("group", 1);
  const int64_t depth = weights.shape[0] / groups;
  const int64_t width = weights.shape[3];
  const Shape filters = {groups, y.stride, x.stride, width, phase_kernel_length(y), phase_kernel_length(x), depth};
  const bool per_channel = weights.quantization && weights.quantization->per_axis();
  if ((per_channel && (weights.quantization->axis != 3 || groups > 1)) || std::min(y.pad_before, x.pad_before) < 0 ||
      round_up(y.extent(), y.stride) * round_up(x.extent(), x.stride) > kMostGrowth * y.kernel * x.kernel) {
    return false;
  }

  const int64_t channels = element_count(filters, 0, 4);
  Tensor arranged(weights.dtype, {channels, filters[4], filters[5], depth});
  const std::size_t size = size_of(weights.dtype);
  const Ints strides = dense_strides(weights.shape, static_cast<int64_t>(size));
  byte* next = bytes_of(arranged);
  for_each_index({filters.begin(), filters.end() - 1}, [&](const Ints& index) {
    const int64_t row = transposed_tap(y, index[1], index[4]);
    const int64_t column = transposed_tap(x, index[2], index[5]);
    const int64_t zero = weights.quantization ? ir::zero_point_at(*weights.quantization, index[3]) : 0;
    ConstBlock source{reinterpret_cast<const byte*>(&zero)};
    if (row >= 0 && column >= 0)
      source = {bytes_of(weights.constant.value()) + offset_of(Ints{index[0] * depth, row, column, index[3]}, strides),
                0, static_cast<ptrdiff_t>(strides[0])};
    copy_block(source, {next, 0, static_cast<ptrdiff_t>(size)}, 1, depth, size);
    next += depth * size;
  });

  // Scales and biases repeat for each phase.
  const auto repeated = [&](const Tensor& numbers) {
    const auto step = static_cast<int64_t>(size_of(numbers.dtype()));
    return reshape(
        copy_of({numbers.data(), numbers.dtype(), {groups, y.stride * x.stride, width}, {width * step, 0, step}}),
        {channels});
  };
  const auto repeated_scales = [&](std::optional<Quantization> quantization) {
    if (!quantization || !quantization->per_axis()) return quantization;
    return std::optional(Quantization{to_vector<float>(repeated(make_tensor(quantization->scale))),
                                      to_vector<std::int32_t>(repeated(make_tensor(quantization->zero_point)))});
  };
  const ir::ValueId bias =
      call.has(2) ? graph.add_constant(repeated(call.tensor(2)), repeated_scales(call.value(2).quantization))
                  : ir::kAbsent;

  // Only the positions that survive the cropping are worked out.
  const auto pad_before = [](const ir::WindowAxis& axis) {
    return std::max<int64_t>(phase_kernel_length(axis) - 1 - axis.pad_before / axis.stride, 0);
  };
  const auto crop = [&](const ir::WindowAxis& axis) {
    return axis.pad_before - (phase_kernel_length(axis) - 1 - pad_before(axis)) * axis.stride;
  };
  const auto pad_after = [](const ir::WindowAxis& axis) {
    return std::max<int64_t>(divide_up(axis.pad_before + axis.output, axis.stride) - axis.input, 0);
  };
  const ir::ValueId phases =
      graph.add("Conv", {node.inputs[0], graph.add_constant(arranged, repeated_scales(weights.quantization)), bias},
                {{"channels_last", 1},
                 {"group", groups},
                 {"pads", Ints{pad_before(y), pad_before(x), pad_after(y), pad_after(x)}}},
                graph.add_value_like(node.output()));
  const Shape& deep = graph[phases].shape;
  const ir::ValueId interleaved = graph.add_transpose(
      graph.add_reshape(phases, {deep[0], deep[1], deep[2], groups, y.stride, x.stride, width}), {0, 1, 4, 2, 5, 3, 6});
  const ir::ValueId whole =
      graph.add_reshape(interleaved, {deep[0], deep[1] * y.stride, deep[2] * x.stride, groups * width});
  if (graph[whole].shape == call.output().shape) return rewriter.replace(node.output(), whole);
  return rewriter.replace(
      node.output(),
      graph.add_alike("Slice", {whole, graph.add_ints({crop(y), crop(x)}),
                                graph.add_ints({crop(y) + y.output, crop(x) + x.output}), graph.add_ints({1, 2})}));
}

// Repeating each input channel makes it a depthwise convolution.
bool repeat_input_channels(ir::Rewriter& rewriter, const ir::Node& node) {
  constexpr int64_t kFillsAVector = 8;
  ir::Graph& graph = rewriter.graph();
  const ir::Call call = rewriter.call(node);
  const int64_t outputs = call.shape(1)[0];
  const int64_t inputs = call.shape()[3];
  if (call.shape(1)[3] != 1 || inputs == 1 || outputs == inputs || outputs / inputs >= kFillsAVector) return false;
  Shape shape = call.shape();
  const int64_t count = element_count(shape);
  shape[3] = outputs;
  const ir::ValueId repeated = graph.add_alike(
      "Expand", {graph.add_reshape(node.inputs[0], {count, 1}), graph.add_ints({count, outputs / inputs})});
  ir::Node depthwise = node;
  depthwise.inputs[0] = graph.add_reshape(repeated, shape);
  depthwise.attributes.set("group", outputs);
  return rewriter.replace_all(node, rewriter.add_copy(depthwise, depthwise.inputs));
}

}  // namespace

bool simplify_convolution(ir::Rewriter& rewriter, const ir::Node& node) {
  if (!node.is("Conv") && !node.is("ConvTranspose")) return false;
  const ir::Call call = rewriter.call(node);
  const auto per_axis = [](const ir::Value& value) { return value.quantization && value.quantization->per_axis(); };
  if (call.rank() != 4 || !call.value(1).constant || (call.has(2) && !call.value(2).constant) ||
      per_axis(call.value(0)) || per_axis(call.output()))
    return false;
  return node.is("Conv") ? repeat_input_channels(rewriter, node) : transposed_as_phases(rewriter, node);
}

}  // namespace tercel::cpu
