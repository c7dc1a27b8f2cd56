#include "passes/quantization_channels.h"

#include <numeric>

#include "graph/operators/window.h"
#include "graph/quantization.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

int channel_axis_of(const Call& convolution) { return channels_last(convolution.node()) ? convolution.rank() - 1 : 1; }

// The 8-bit activation that `value` is the dequantized form of.
ValueId dequantized_activation(const Rewriter& rewriter, ValueId value) {
  const Node* dequantize = rewriter.producer(value, "Dequantize");
  return dequantize != nullptr && is_8_bit_activation(rewriter.graph()[dequantize->inputs[0]]) ? dequantize->inputs[0]
                                                                                               : kAbsent;
}

// True if `node` is a Relu or Clip that does no more to numbers on their way into `stored` than a Relu would.
bool acts_as_relu(const Call& call, const Value& stored) {
  if (!call.node().op->unary || !parameters_known(call)) return false;
  const UnaryFunction function = call.node().op->unary(call);
  if (function.kind != Unary::kClip || function.alpha != 0) return false;
  const IntegerRange range = range_of(stored.dtype);
  return std::ranges::all_of(stored.quantization->scale, [&](float scale) {
    return round_and_saturate(function.beta / scale, stored.quantization->zero_point[0], range) == range.highest;
  });
}

bool separate_pair(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Node* quantize = node.is("Dequantize") ? rewriter.producer(node.inputs[0], "Quantize") : nullptr;
  if (quantize == nullptr || !graph[quantize->output()].quantization->per_axis()) return false;
  const Value& stored = graph[quantize->output()];
  const Quantization& grid = *stored.quantization;
  Shape shape(stored.rank() - grid.axis, 1);
  shape[0] = std::ssize(grid.scale);
  const auto along_channels = [&](const auto& numbers) {
    return graph.add_constant(cast(make_tensor(numbers, shape), DType::kFloat32));
  };
  const bool one_zero = std::ranges::count(grid.zero_point, grid.zero_point[0]) == shape[0];

  // A Relu goes after the division, which can then reach the convolution before it.
  const Node* before = rewriter.sole_producer(quantize->inputs[0]);
  const bool relu = one_zero && before != nullptr && acts_as_relu(rewriter.call(*before), stored);
  const ValueId scales = along_channels(grid.scale);
  ValueId x = graph.add("Div", {relu ? before->inputs[0] : quantize->inputs[0], scales});
  if (relu) x = graph.add("Relu", {x});
  if (!one_zero) x = graph.add("Add", {x, along_channels(grid.zero_point)});
  const Quantization unit{{1}, {one_zero ? grid.zero_point[0] : 0}};
  x = graph.add("Quantize", {x}, {}, graph.add_value({.dtype = stored.dtype, .quantization = unit}));
  x = graph.add("Dequantize", {x});
  if (!one_zero) x = graph.add("Sub", {x, along_channels(grid.zero_point)});
  return rewriter.replace(node.output(), graph.add("Mul", {x, scales}));
}

// The numbers of a constant that has one for each channel of a Conv's input.
std::optional<std::vector<float>> channel_numbers(const Call& convolution, const Value& value) {
  const int axis = channel_axis_of(convolution);
  const int own_axis = axis - (convolution.rank() - value.rank());
  const int64_t channels = convolution.shape()[axis];
  if (!value.constant || own_axis < 0 || value.shape[own_axis] != channels || element_count(value.shape) != channels) {
    return std::nullopt;
  }
  return to_vector<float>(real_numbers(*value.constant, value));
}

// True if `stored` can hold each of the real numbers exactly.
bool holds_exactly(const Value& stored, const std::vector<float>& numbers) {
  return to_vector<float>(real_numbers(stored_numbers(make_tensor(numbers), stored), stored)) == numbers;
}

// Where each channel has its own zero, a Conv cannot pad. This puts those zeros around `data`, as far as it would.
ValueId pad_with_zeros(Graph& graph, const Call& convolution, ValueId data, const std::vector<float>& zeros) {
  Shape upright(convolution.rank(), 1);
  upright[channel_axis_of(convolution)] = std::ssize(zeros);
  const ValueId pixel =
      graph.add_constant(stored_numbers(make_tensor(zeros, upright), graph[data]), graph[data].quantization);
  const Window window = window_of(convolution);
  for (int i = static_cast<int>(window.size()) - 1; i >= 0; --i) {
    const int axis = i + (channels_last(convolution.node()) ? 1 : 2);
    const auto border = [&](int64_t width) {
      Shape shape = graph[data].shape;
      shape[axis] = width;
      return graph.add_alike("Expand", {pixel, graph.add_ints(shape)});
    };
    ValueIds parts = {data};
    if (window[i].pad_before > 0) parts.insert(parts.begin(), border(window[i].pad_before));
    if (window[i].pad_after > 0) parts.push_back(border(window[i].pad_after));
    if (parts.size() > 1) data = graph.add_alike("Concat", parts, {{"axis", axis}});
  }
  return data;
}

// The bias of a depthwise Conv that reads x in place of x - zeros.
ValueId bias_less_zeros(Graph& graph, const Call& convolution, const Value& weights, const std::vector<float>& zeros) {
  const int64_t outputs = weights.shape[0];
  std::vector<float> bias = real_bias(convolution, outputs);
  const std::vector<float> taps = to_vector<float>(real_numbers(*weights.constant, weights));
  const int64_t count = std::ssize(taps) / outputs;
  for (int64_t c = 0; c < outputs; ++c) {
    const double sum = std::accumulate(taps.begin() + c * count, taps.begin() + (c + 1) * count, 0.0);
    bias[c] = static_cast<float>(bias[c] - sum * zeros[c / (outputs / std::ssize(zeros))]);
  }
  return graph.add_constant(make_tensor(bias));
}

}  // namespace

void separate_channel_scales(Graph& graph) {
  const auto has_channel_scales = [&](const Node& node) {
    return node.is("Quantize") && graph[node.output()].quantization->per_axis();
  };
  if (std::ranges::none_of(graph.nodes, has_channel_scales)) return;
  Rewriter::run(graph, {fold_plain_constants, remove_needless_copies, separate_pair});
}

bool absorb_channel_scales(Rewriter& rewriter, const Node& node, ValueId weights) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Node* product = rewriter.producer(node.inputs[0], "Mul");
  if (product == nullptr || (call.has(2) && !is_float(call.dtype(2)))) return false;
  const Node* shift = rewriter.producer(product->inputs[0], "Sub");
  const ValueId data = dequantized_activation(rewriter, (shift != nullptr ? shift : product)->inputs[0]);
  const auto factors = channel_numbers(call, graph[product->inputs[1]]);
  if (data == kAbsent || graph[data].shape != call.shape() || !factors ||
      node.attributes.integer("group", 1) != std::ssize(*factors)) {
    return false;
  }
  const int64_t outputs = call.shape(1)[0];
  Quantization scaled;
  for (int64_t c = 0; c < outputs; ++c) {
    scaled.scale.push_back(scale_at(*graph[weights].quantization, c) *
                           (*factors)[c / (outputs / std::ssize(*factors))]);
    scaled.zero_point.push_back(zero_point_at(*graph[weights].quantization, c));
    if (!std::isfinite(scaled.scale.back())) return false;
  }
  Node absorbed = node;
  absorbed.inputs = {data, graph.add_constant(*graph[weights].constant, scaled), node.input(2)};
  if (shift != nullptr) {
    const auto zeros = channel_numbers(call, graph[shift->inputs[1]]);
    if (!zeros || !holds_exactly(graph[data], *zeros) || (call.has(2) && !call.value(2).constant)) return false;
    absorbed.inputs[0] = pad_with_zeros(graph, call, data, *zeros);
    absorbed.inputs[2] = bias_less_zeros(graph, call, graph[absorbed.inputs[1]], *zeros);
    absorbed.attributes.erase("pads");
    absorbed.attributes.erase("auto_pad");
  }
  return rewriter.replace_all(node, rewriter.add_copy(absorbed, absorbed.inputs));
}

bool reads_joined_scales(const Rewriter& rewriter, const Node& node) {
  constexpr std::size_t kMaxParts = 4;  // each costs a pass over the output in float
  const Node* concat = node.is("Conv") ? rewriter.producer(node.inputs[0], "Concat") : nullptr;
  return concat != nullptr && concat->inputs.size() <= kMaxParts && node.attributes.integer("group", 1) == 1 &&
         rewriter.call(*concat).axis(0) == channel_axis_of(rewriter.call(node)) &&
         std::ranges::all_of(concat->inputs, [&](ValueId part) {
           return dequantized_activation(rewriter, part) != kAbsent && element_count(rewriter.graph()[part].shape) > 0;
         });
}

bool split_joined_scales(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Value& weights = call.value(1);
  const int axis = channel_axis_of(call);
  ValueId sum = kAbsent;
  int64_t first = 0;
  for (const ValueId part : rewriter.producer(node.inputs[0])->inputs) {
    Shape shape = weights.shape;
    shape[axis] = graph[part].shape[axis];
    const Ints strides = dense_strides(weights.shape, static_cast<int64_t>(size_of(weights.dtype)));
    const Tensor filters =
        copy_of({bytes_of(*weights.constant) + first * strides[axis], weights.dtype, shape, strides});
    const ValueId term =
        rewriter.add_copy(node,
                          {dequantized_activation(rewriter, part), graph.add_constant(filters, weights.quantization),
                           first == 0 ? node.input(2) : kAbsent},
                          part)[0];
    sum = first == 0 ? term : graph.add("Add", {sum, term});
    first += shape[axis];
  }
  return rewriter.replace(node.output(), sum);
}

}  // namespace tercel::ir
