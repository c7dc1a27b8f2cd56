// ONNX operators that are composed from others.
#include "base/tensor.h"
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

Ints axes_from(int first, int rank) {
  Ints axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

// An input with a number for each channel, in the data's type, and shaped to broadcast over NC... data.
ValueId per_channel(NodeContext& node, std::size_t index) {
  const ValueId numbers = add_cast(node.graph, node.input(index), node.graph[node.stored(0)].dtype);
  return node.graph.add("Unsqueeze", {numbers, node.graph.add_ints(axes_from(node.rank(index), node.rank() - 1))});
}

ValueIds convert_batch_normalization(NodeContext& node) {
  ir::Graph& graph = node.graph;
  if (node.take_integer("training_mode", 0) != 0)
    unsupported("it is in training mode; export the model in evaluation mode");
  node.attributes.erase("momentum");
  node.attributes.erase("spatial");  // the shapes of the statistics show it
  const ValueId x = node.input(0);
  const ValueId variance =
      graph.add("Add", {per_channel(node, 4), add_number_like(graph, x, node.take("epsilon", 1e-5F))});
  const ValueId factor = graph.add("Div", {per_channel(node, 1), graph.add("Sqrt", {variance})});
  const ValueId offset = graph.add("Sub", {per_channel(node, 2), graph.add("Mul", {per_channel(node, 3), factor})});
  return {graph.add("Add", {graph.add("Mul", {x, factor}), offset})};
}

ValueIds convert_instance_normalization(NodeContext& node) {
  return {add_normalization(node.graph, node.input(0), axes_from(2, node.rank()), node.take("epsilon", 1e-5F),
                            per_channel(node, 1), per_channel(node, 2))};
}

ValueIds convert_layer_normalization(NodeContext& node) {
  node.attributes.erase("stash_type");  // the statistics are always float32
  const int axis = normalize_axis(node.take_integer("axis", -1), node.rank());
  return {add_normalization(node.graph, node.input(0), axes_from(axis, node.rank()), node.take("epsilon", 1e-5F),
                            node.input(1), node.optional_input(2))};
}

ValueIds convert_lrn(NodeContext& node) {
  const int64_t size = node.take_integer("size", 0);
  const float alpha = node.take("alpha", 1e-4F) / static_cast<float>(size);
  return {add_response_normalization(node.graph, node.input(0), 1, size, node.take("bias", 1.F), alpha,
                                     node.take("beta", 0.75F))};
}

ValueIds convert_reduce_l2(NodeContext& node) {
  ir::Graph& graph = node.graph;
  const ValueId x = node.input(0);
  const ValueId axes = node.attributes.has("axes") ? graph.add_ints(node.take("axes", Ints{})) : node.optional_input(1);
  return {graph.add("Sqrt", {graph.add("ReduceSum", {graph.add("Mul", {x, x}), axes}, node.take_all())})};
}

ValueIds convert_global_pool(NodeContext& node) {
  return {add_reduction(node.graph, node.type == "GlobalMaxPool" ? "ReduceMax" : "ReduceMean", node.input(0),
                        axes_from(2, node.rank()))};
}

ValueIds convert_gemm(NodeContext& node) {
  return {add_gemm(node, node.input(0), node.input(1), node.optional_input(2), kAbsent)};
}

ValueIds convert_variadic(NodeContext& node) {
  const bool sums = node.type == "Sum" || node.type == "Mean";
  ValueId result = node.input(0);
  for (std::size_t i = 1; i < node.stored_inputs.size(); ++i)
    result = node.graph.add(sums ? "Add" : node.type, {result, node.input(i)});
  if (node.type != "Mean") return {result};
  return {node.graph.add(
      "Div", {result, add_number_like(node.graph, result, static_cast<double>(node.stored_inputs.size()))})};
}

ValueIds convert_dropout(NodeContext& node) {
  if (node.has(2) && to_vector<int>(node.constant(2)) != std::vector{0})
    unsupported("it is in training mode; export the model in evaluation mode");
  node.attributes.erase("ratio");
  node.attributes.erase("seed");
  return {node.stored(0)};
}

ValueIds convert_constant_of_shape(NodeContext& node) {
  const ValueId element = node.graph.add_constant(reshape(node.take("value", make_scalar(0.F)), {}));
  return {node.graph.add("Expand", {element, node.input(0)})};
}

}  // namespace

ValueId add_gemm(NodeContext& node, ValueId a, ValueId b, ValueId c, ValueId output) {
  ir::Graph& graph = node.graph;
  if (graph[a].rank() != 2 || graph[b].rank() != 2) invalid_model("its operands must be matrices");
  const float alpha = node.take("alpha", 1.F);
  const float beta = node.take("beta", 1.F);
  const int64_t transpose_b = node.take_integer("transB", 0);
  if (node.take_integer("transA", 0) != 0) a = graph.add_transpose(a, {1, 0});
  const int64_t columns = graph[b].shape[transpose_b != 0 ? 0 : 1];
  const bool is_bias = c != kAbsent && beta == 1 && columns != kFreeAxis &&
                       (graph[c].shape == Shape{columns} || graph[c].shape == Shape{1, columns});
  if (alpha == 1 && (c == kAbsent || is_bias)) {
    return graph.add("MatMul", {a, b, is_bias ? graph.add_reshape(c, {columns}) : c}, {{"transpose_b", transpose_b}},
                     output);
  }
  ValueId result = graph.add("MatMul", {a, b}, {{"transpose_b", transpose_b}});
  if (alpha != 1) result = graph.add("Mul", {result, add_number_like(graph, result, alpha)});
  if (c != kAbsent)
    result = graph.add("Add", {result, beta == 1 ? c : graph.add("Mul", {c, add_number_like(graph, c, beta)})});
  return output == kAbsent ? result : graph.add("Quantize", {result}, {}, output);
}

void add_composite_converters(Converters& converters) {
  converters.insert({{"BatchNormalization", convert_batch_normalization},
                     {"ConstantOfShape", convert_constant_of_shape},
                     {"Dropout", convert_dropout},
                     {"Gemm", convert_gemm},
                     {"GlobalAveragePool", convert_global_pool},
                     {"GlobalMaxPool", convert_global_pool},
                     {"InstanceNormalization", convert_instance_normalization},
                     {"LRN", convert_lrn},
                     {"LayerNormalization", convert_layer_normalization},
                     {"Max", convert_variadic},
                     {"Mean", convert_variadic},
                     {"Min", convert_variadic},
                     {"ReduceL2", convert_reduce_l2},
                     {"Sum", convert_variadic}});
}

}  // namespace tercel::onnx
