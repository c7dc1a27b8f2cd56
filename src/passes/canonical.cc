// Where several operators can say the same, says it with the one that backends are tuned for.
#include "graph/operators/movement.h"
#include "graph/operators/window.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// A view of constant weights, in which the axis that their scales run along, if any, has moved to `axis`.
ValueId reshape_weights(Graph& graph, ValueId weights, const Shape& shape, int axis) {
  std::optional<Quantization> quantization = graph[weights].quantization;
  if (quantization && quantization->per_axis()) quantization->axis = axis;
  return graph.add_constant(reshape(*graph[weights].constant, shape), quantization);
}

bool has_scales_along(const Value& value, std::optional<int> other_than = {}) {
  return value.quantization && value.quantization->per_axis() && value.quantization->axis != other_than;
}

// The rows of the left matrix are the pixels of a 1x1 convolution.
bool matmul_as_convolution(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Value& weights = call.value(1);
  const int column_axis = node.attributes.flag("transpose_b") ? 0 : 1;
  if (!weights.constant || weights.rank() != 2 || element_count(weights.shape) == 0 ||
      has_scales_along(weights, column_axis) || has_scales_along(call.value(0)) || has_scales_along(call.output())) {
    return false;
  }
  const int64_t depth = call.shape().back();
  const ValueId pixels = graph.add_reshape(node.inputs[0], {1, 1, element_count(call.shape()) / depth, depth});
  Value rows = weights;
  if (column_axis == 1) rows.constant = rewriter.transposed(node.inputs[1]);
  const ValueId filters = reshape_weights(graph, graph.add_value(rows), {weights.shape[column_axis], 1, 1, depth}, 0);
  const ValueId result =
      graph.add("Conv", {pixels, filters, node.input(2)}, {{"channels_last", 1}}, graph.add_value_like(node.output()));
  return rewriter.replace(node.output(), graph.add_reshape(result, call.output().shape));
}

// A line is a picture one pixel high.
bool window_in_two_dimensions(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (has_scales_along(call.value(0)) || has_scales_along(call.output()) ||
      (call.has(1) && (!call.value(1).constant || has_scales_along(call.value(1), 0)))) {
    return false;
  }
  const auto with_height = [&](Shape shape) {
    shape.insert(shape.begin() + (channels_last(node) ? 1 : 2), 1);
    return shape;
  };
  Node flat = node;
  for (const auto& [name, neutral] : {std::pair("kernel_shape", 1),
                                      {"strides", 1},
                                      {"dilations", 1},
                                      {"output_padding", 0},
                                      {"output_shape", 1},
                                      {"pads", 0}}) {
    Ints numbers;
    for (const int64_t number : node.attributes.get(name, Ints{})) numbers.insert(numbers.end(), {neutral, number});
    if (!numbers.empty()) flat.attributes.set(name, numbers);
  }
  flat.inputs[0] = graph.add_reshape(node.inputs[0], with_height(call.shape()));
  if (call.has(1)) flat.inputs[1] = reshape_weights(graph, node.inputs[1], with_height(call.shape(1)), 0);
  return rewriter.replace(node.output(),
                          graph.add_reshape(rewriter.add_copy(flat, flat.inputs)[0], call.output().shape));
}

bool whole_average_as_mean(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  Ints axes;
  for (const WindowAxis& axis : window_of(rewriter.call(node))) {
    if (axis.kernel != axis.input || axis.output != 1 || axis.dilation != 1 || axis.pad_before != 0) return false;
    axes.push_back(std::ssize(axes) + (channels_last(node) ? 1 : 2));
  }
  return rewriter.replace(node.output(), graph.add("ReduceMean", {node.inputs[0], graph.add_ints(axes)}, {},
                                                   graph.add_value_like(node.output())));
}

bool block_shuffle_as_transpose(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const auto [split, permutation] = block_shuffle_of(rewriter.call(node));
  const ValueId shuffled = graph.add_transpose(graph.add_reshape(node.inputs[0], split), permutation);
  return rewriter.replace(node.output(), graph.add_reshape(shuffled, graph[node.output()].shape));
}

// Indices that are evenly spaced pick a slice.
bool gather_as_slice(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (!call.value(1).constant || !stored_alike(call)) return false;
  const int64_t length = call.shape()[call.axis(0)];
  Ints indices = to_vector<int64_t>(call.tensor(1));
  for (int64_t& index : indices) {
    if (index < -length || index >= length)
      invalid_model("the index {} is outside an axis of length {}", index, length);
    if (index < 0) index += length;
  }
  const int64_t step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  if (indices.empty() || step < 1 ||
      std::ranges::adjacent_find(indices, [&](int64_t a, int64_t b) { return b - a != step; }) != indices.end()) {
    return false;
  }
  const ValueId slice =
      graph.add_alike("Slice", {node.inputs[0], graph.add_ints({indices.front()}), graph.add_ints({indices.back() + 1}),
                                graph.add_ints({call.axis(0)}), graph.add_ints({step})});
  return rewriter.replace(node.output(), graph.add_reshape(slice, call.output().shape));
}

// Indices that are only repeated along the other axes pick, or place, whole slices.
bool elements_as_slices(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Node* repeat = rewriter.producer(node.inputs[1]);
  if (repeat == nullptr || (!repeat->is("Expand") && !repeat->is("Tile"))) return false;
  const int axis = call.axis(0);
  const int64_t count = call.shape(1)[axis];
  Shape line(call.rank(), 1);
  Shape slices = call.shape();
  line[axis] = slices[axis] = count;
  const Shape& given = graph[repeat->inputs[0]].shape;
  if (slices != call.shape(1) || element_count(given) != count || element_count(broadcast(given, line)) != count)
    return false;
  const ValueId output = graph.add_value_like(node.output());
  if (node.is("GatherElements")) {
    graph.add("Gather", {node.inputs[0], graph.add_reshape(repeat->inputs[0], {count})}, {{"axis", axis}}, output);
  } else if (axis == 0) {
    graph.add("ScatterND", {node.inputs[0], graph.add_reshape(repeat->inputs[0], {count, 1}), node.inputs[2]},
              {{"reduction", node.attributes.get<std::string>("reduction", "none")}}, output);
  } else {
    return false;
  }
  return rewriter.replace(node.output(), output);
}

}  // namespace

bool choose_canonical_operators(Rewriter& rewriter, const Node& node) {
  if (node.is("MatMul")) return matmul_as_convolution(rewriter, node);
  if (node.is("Gather")) return gather_as_slice(rewriter, node);
  if (node.is("GatherElements") || node.is("ScatterElements")) return elements_as_slices(rewriter, node);
  if (node.is("DepthToSpace") || node.is("SpaceToDepth")) return block_shuffle_as_transpose(rewriter, node);
  if (node.is("AveragePool") && whole_average_as_mean(rewriter, node)) return true;
  return is_window_operator(node) && rewriter.call(node).rank() == 3 && window_in_two_dimensions(rewriter, node);
}

}  // namespace tercel::ir
