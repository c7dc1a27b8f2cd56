// Folds what comes just before and after a convolution into it: zero padding, batch normalization, a bias.
#include "graph/evaluation.h"
#include "graph/operators/movement.h"
#include "graph/operators/window.h"
#include "graph/quantization.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

struct ChannelAxes {
  int output;
  int weights;
};

std::optional<ChannelAxes> channel_axes_of(const Call& product) {
  const Node& node = product.node();
  const int last = product.output().rank() - 1;
  if (node.is("MatMul") && product.rank(1) == 2) return ChannelAxes{last, node.attributes.flag("transpose_b") ? 0 : 1};
  const int channel_axis = channels_last(node) ? last : 1;
  if (node.is("Conv")) return ChannelAxes{channel_axis, 0};
  if (node.is("ConvTranspose") && node.attributes.integer("group", 1) == 1)
    return ChannelAxes{channel_axis, channel_axis};
  return std::nullopt;
}

// A constant's number for each index along `axis` of `shape`, if it is finite and varies along no other axis.
std::optional<std::vector<float>> along_axis(const Value& value, const Shape& shape, int axis) {
  if (!value.constant || value.dtype != DType::kFloat32 || value.rank() > rank_of(shape)) return std::nullopt;
  std::vector<float> numbers = to_vector<float>(*value.constant);
  const int own_axis = axis - (rank_of(shape) - value.rank());
  const bool fits = numbers.size() == 1 ||
                    (own_axis >= 0 && value.shape[own_axis] == shape[axis] && std::ssize(numbers) == shape[axis]);
  if (!fits || numbers.empty() || !std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); }))
    return std::nullopt;
  numbers.resize(shape[axis], numbers[0]);
  return numbers;
}

// Quantized weights keep their integers, and get a scale for each channel.
ValueId scale_weights(Graph& graph, const Value& weights, int axis, const std::vector<float>& factors) {
  if (weights.quantization) {
    Quantization scaled{{}, {}, axis};
    for (int64_t c = 0; c < std::ssize(factors); ++c) {
      scaled.scale.push_back(scale_at(*weights.quantization, c) * factors[c]);
      scaled.zero_point.push_back(zero_point_at(*weights.quantization, c));
    }
    return graph.add_constant(*weights.constant, scaled);
  }
  Tensor scaled = copy_of(*weights.constant);
  const int64_t run = element_count(weights.shape, axis + 1, weights.rank());
  for (float *next = scaled.values<float>().data(), *end = next + scaled.size(); next != end;) {
    for (const float factor : factors)
      next = std::transform(next, next + run, next, [&](float weight) { return weight * factor; });
  }
  return graph.add_constant(scaled);
}

bool fold_into_product(Rewriter& rewriter, const Node& node, int side) {
  Graph& graph = rewriter.graph();
  const Node* product = rewriter.sole_producer(node.inputs[side]);
  const std::optional<ChannelAxes> axes =
      product != nullptr && product->op->macs ? channel_axes_of(rewriter.call(*product)) : std::nullopt;
  if (!axes) return false;
  const Call call = rewriter.call(*product);
  const Value& weights = call.value(1);
  const auto& quantization = weights.quantization;
  if (!weights.constant || (call.has(2) && !call.value(2).constant) ||
      (quantization && quantization->per_axis() && quantization->axis != axes->weights)) {
    return false;
  }
  std::optional<std::vector<float>> numbers =
      along_axis(graph[node.inputs[1 - side]], call.output().shape, axes->output);
  if (!numbers) return false;
  const bool scales = node.is("Mul") || node.is("Div");
  std::vector<float> bias = real_bias(call, std::ssize(*numbers));
  for (std::size_t c = 0; c < bias.size(); ++c) {
    float& number = (*numbers)[c];
    if (node.is("Div")) number = 1 / number;
    if (!std::isfinite(number)) return false;
    bias[c] = scales ? bias[c] * number : node.is("Sub") ? bias[c] - number : bias[c] + number;
  }
  const ValueId new_weights = scales ? scale_weights(graph, weights, axes->weights, *numbers) : product->inputs[1];
  return rewriter.replace_all(
      node, rewriter.add_copy(*product, {product->inputs[0], new_weights, graph.add_constant(make_tensor(bias))}));
}

// A float Add or Mul of something and a finite constant that broadcasts to it.
struct WithConstant {
  ValueId x;
  ValueId constant;
};

std::optional<WithConstant> beside_constant(const Rewriter& rewriter, const Node* node) {
  if (node == nullptr || (!node->is("Add") && !node->is("Mul")) || !is_plain_float(rewriter.call(*node)))
    return std::nullopt;
  const Call call = rewriter.call(*node);
  for (int side = 0; side < 2; ++side) {
    const auto& constant = call.value(side).constant;
    if (constant && call.shape(1 - side) == call.output().shape &&
        std::ranges::all_of(constant->values<float>(), [](float number) { return std::isfinite(number); })) {
      return WithConstant{node->inputs[1 - side], node->inputs[side]};
    }
  }
  return std::nullopt;
}

// The result of `type` on two constants, if it is finite, has lost nothing to underflow, and is no larger than they
// are.
std::optional<ValueId> joined_constant(Graph& graph, std::string_view type, ValueId a, ValueId b) {
  const int64_t count = element_count(broadcast(graph[a].shape, graph[b].shape));
  if (count > std::max(element_count(graph[a].shape), element_count(graph[b].shape))) return std::nullopt;
  graph.add(type, {a, b});
  const Tensor result = evaluate(graph, graph.nodes.back(), std::array{*graph[a].constant, *graph[b].constant})[0];
  graph.nodes.pop_back();
  if (!std::ranges::all_of(result.values<float>(), [](float x) { return x == 0 || std::isnormal(x); }))
    return std::nullopt;
  return graph.add_constant(result);
}

}  // namespace

bool fold_scale_and_offset(Rewriter& rewriter, const Node& node) {
  const bool commutes = node.is("Add") || node.is("Mul");
  if ((!commutes && !node.is("Sub") && !node.is("Div")) || !is_plain_float(rewriter.call(node))) return false;
  return fold_into_product(rewriter, node, 0) || (commutes && fold_into_product(rewriter, node, 1));
}

bool join_scales_and_offsets(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const std::optional<WithConstant> outer = beside_constant(rewriter, &node);
  const Node* before = outer ? rewriter.sole_producer(outer->x) : nullptr;
  const std::optional<WithConstant> inner = beside_constant(rewriter, before);
  if (!inner) return false;
  if (before->op == node.op) {
    const std::optional<ValueId> joined = joined_constant(graph, node.type(), inner->constant, outer->constant);
    return joined && rewriter.replace(node.output(), graph.add(node.type(), {inner->x, *joined}));
  }
  // (x * a + b) * c = x * (a * c) + b * c
  const std::optional<WithConstant> first = beside_constant(rewriter, rewriter.sole_producer(inner->x, "Mul"));
  if (!node.is("Mul") || !first) return false;
  const std::optional<ValueId> scale = joined_constant(graph, "Mul", first->constant, outer->constant);
  const std::optional<ValueId> offset = joined_constant(graph, "Mul", inner->constant, outer->constant);
  return scale && offset &&
         rewriter.replace(node.output(), graph.add("Add", {graph.add("Mul", {first->x, *scale}), *offset}));
}

bool fold_padding(Rewriter& rewriter, const Node& node) {
  const Node* pad = node.is("Conv") ? rewriter.producer(node.inputs[0], "Pad") : nullptr;
  if (pad == nullptr || !pads_with_zero(rewriter.call(*pad))) return false;
  const Ints amounts = pad_amounts(rewriter.call(*pad));
  const Window window = window_of(rewriter.call(node));
  Ints pads;
  for (const auto& [half, own] : {std::pair(amounts.begin(), &WindowAxis::pad_before),
                                  {amounts.begin() + std::ssize(amounts) / 2, &WindowAxis::pad_after}}) {
    const Ints side = as_channels_last(Ints(half, half + std::ssize(amounts) / 2), channels_last(node));
    if (side.front() != 0 || side.back() != 0 || std::ranges::min(side) < 0) return false;
    for (std::size_t axis = 0; axis < window.size(); ++axis) pads.push_back(side[axis + 1] + window[axis].*own);
  }
  Node padded = node;
  padded.attributes.erase("auto_pad");
  padded.attributes.set("pads", pads);
  padded.inputs[0] = pad->inputs[0];
  return rewriter.replace_all(node, rewriter.add_copy(padded, padded.inputs));
}

}  // namespace tercel::ir
