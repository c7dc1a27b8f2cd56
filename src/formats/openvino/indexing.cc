// OpenVINO's layers that pick or place elements by index.
#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

ValueIds convert_gather(const Layer& layer) {
  return {add_gather(layer.graph, layer.input(0), layer.input(1), layer.constant_integer(2),
                     layer.integer("batch_dims", 0))};
}

ValueIds convert_gather_nd(const Layer& layer) {
  const int64_t batch_axes = layer.integer("batch_dims", 0);
  if (layer.opset < 8 && batch_axes > 1) unsupported("several batch axes are supported from opset 8 on");
  return layer.finish_as_onnx("GatherND", layer.inputs, {{"batch_dims", batch_axes}});
}

ValueIds finish_scatter(const Layer& layer, std::string_view type, ir::Attributes attributes) {
  if (!layer.flag("use_init_val", true)) unsupported("only use_init_val is supported");
  attributes.set(
      "reduction",
      layer.choice("reduction", {{"none", "none"}, {"sum", "add"}, {"prod", "mul"}, {"min", "min"}, {"max", "max"}}));
  return layer.finish_as_onnx(type, {layer.input(0), layer.input(1), layer.input(2)}, std::move(attributes));
}

// Replaces whole slices along an axis, which is brought to the front for that.
ValueIds convert_scatter_slices(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const int axis = normalize_axis(layer.constant_integer(3), layer.rank());
  const int index_axes = layer.rank(1);
  if (layer.rank(2) != layer.rank() - 1 + index_axes) invalid_model("its updates do not fit its data and indices");
  const auto to_front = [&](int rank, int count) {
    Ints order = identity_permutation(rank);
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + count);
    return order;
  };
  const ValueId scattered =
      layer.finish_as_onnx("ScatterND", {graph.add_transpose(layer.input(0), to_front(layer.rank(), 1)),
                                         graph.add("Unsqueeze", {layer.input(1), graph.add_ints({-1})}),
                                         graph.add_transpose(layer.input(2), to_front(layer.rank(2), index_axes))})[0];
  return {graph.add_transpose(scattered, inverse(to_front(layer.rank(), 1)))};
}

// OpenVINO has no ArgMax, and writes it with a k of 1.
ValueIds convert_top_k(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const int64_t axis = layer.integer("axis");
  const bool largest = !layer.choice("mode", {{"max", "max"}, {"min", ""}}).empty();
  if (graph[layer.input(1)].constant && layer.constant_integer(1) == 1) {
    return {add_reduction(graph, largest ? "ReduceMax" : "ReduceMin", layer.input(0), {axis}),
            graph.add(largest ? "ArgMax" : "ArgMin", {layer.input(0)}, {{"axis", axis}})};
  }
  layer.choice("sort", {{"value", ""}, {"none", ""}});
  const ValueId k = graph.add_reshape(add_cast(graph, layer.input(1), DType::kInt64), {1});
  return layer.finish_as_onnx("TopK", {layer.input(0), k}, {{"axis", axis}, {"largest", largest ? 1 : 0}}, 2);
}

ValueIds convert_one_hot(const Layer& layer) {
  layer.choice("negative_indices_mode", {{"ignore_negative", ""}});
  return {
      add_one_hot(layer.graph, layer.input(0), layer.input(1), layer.input(2), layer.input(3), layer.integer("axis"))};
}

}  // namespace

void add_indexing_converters(Converters& converters) {
  converters.insert({
      {"Gather", convert_gather},
      {"GatherElements",
       [](const Layer& layer) {
         return layer.finish_as_onnx("GatherElements", layer.inputs, {{"axis", layer.integer("axis")}});
       }},
      {"GatherND", convert_gather_nd},
      {"NonZero", direct("NonZero")},
      {"OneHot", convert_one_hot},
      {"ScatterElementsUpdate",
       [](const Layer& layer) {
         return finish_scatter(layer, "ScatterElements", {{"axis", layer.constant_integer(3)}});
       }},
      {"ScatterNDUpdate", [](const Layer& layer) { return finish_scatter(layer, "ScatterND", {}); }},
      {"ScatterUpdate", convert_scatter_slices},
      {"TopK", convert_top_k},
  });
}

}  // namespace tercel::openvino
