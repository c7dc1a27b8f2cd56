// OpenVINO's normalizations.
#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

// The first version names no axes: it takes each channel's pixels, or each whole picture.
ValueIds convert_mean_variance(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  Ints axes = layer.inputs.size() > 1 ? layer.constant_ints(1) : layer.ints("reduction_axes");
  if (layer.inputs.size() == 1 && axes.empty()) {
    for (int axis = layer.flag("across_channels") ? 1 : 2; axis < layer.rank(); ++axis) axes.push_back(axis);
  }
  const bool divides = layer.flag("normalize_variance", true);
  const float epsilon = layer.number("eps");
  if (divides && layer.choice("eps_mode", {{"inside_sqrt", ""}, {"outside_sqrt", "outside"}}).empty()) {
    return {add_normalization(graph, x, axes, epsilon, add_number_like(graph, x, 1), kAbsent)};
  }
  const ValueId centred = graph.add("Sub", {x, add_reduction(graph, "ReduceMean", x, axes)});
  if (!divides) return {centred};
  const ValueId variance = add_reduction(graph, "ReduceMean", graph.add("Mul", {centred, centred}), axes);
  return layer.finish("Div", {centred, graph.add("Add", {graph.add("Sqrt", {variance}), graph.add_scalar(epsilon)})});
}

// x / sqrt(`join`(the sum of squares, epsilon))
ValueIds finish_unit_length(const Layer& layer, const Ints& axes, std::string_view join, float epsilon) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  const ValueId sum = add_reduction(graph, "ReduceSum", graph.add("Mul", {x, x}), axes);
  return layer.finish("Div", {x, graph.add("Sqrt", {graph.add(join, {sum, add_number_like(graph, x, epsilon)})})});
}

ValueIds convert_l2_normalization(const Layer& layer) {
  return finish_unit_length(layer, layer.constant_ints(1), layer.choice("eps_mode", {{"add", "Add"}, {"max", "Max"}}),
                            layer.number("eps"));
}

ValueIds convert_response_normalization(const Layer& layer) {
  const Ints axes = layer.constant_ints(1);
  if (axes.size() != 1) unsupported("only a window along one axis is supported");
  const int64_t size = layer.integer("size");
  return {add_response_normalization(layer.graph, layer.input(0), normalize_axis(axes[0], layer.rank()), size,
                                     layer.number("bias"), layer.number("alpha") / static_cast<float>(size),
                                     layer.number("beta"))};
}

// The first version has its data third.
ValueIds convert_batch_normalization(const Layer& layer) {
  ValueIds operands = layer.inputs;
  if (layer.rank() == 1 && layer.rank(2) > 1) std::rotate(operands.begin(), operands.begin() + 2, operands.begin() + 3);
  return layer.finish_as_onnx("BatchNormalization", operands, {{"epsilon", layer.number("epsilon")}});
}

ValueIds convert_group_normalization(const Layer& layer) {
  return layer.finish_as_onnx("GroupNormalization", layer.inputs,
                              {{"epsilon", layer.number("epsilon")}, {"num_groups", layer.integer("num_groups")}});
}

}  // namespace

void add_normalization_converters(Converters& converters) {
  converters.insert(
      {{"BatchNormInference", convert_batch_normalization},
       {"GRN", [](const Layer& layer) { return finish_unit_length(layer, {1}, "Add", layer.number("bias")); }},
       {"GroupNormalization", convert_group_normalization},
       {"LRN", convert_response_normalization},
       {"MVN", convert_mean_variance},
       {"NormalizeL2", convert_l2_normalization}});
}

}  // namespace tercel::openvino
