// TFLite's operators that pick or place elements by index.
#include "base/tensor.h"
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

ValueIds convert_gather(const NodeContext& node) {
  const schema::Integers* options = node.op.options_as_Gather();
  return node.finish_moved(add_gather(node.graph, node.input(0), node.input(1),
                                      options != nullptr ? options->first() : 0,
                                      options != nullptr ? options->second() : 0));
}

ValueIds convert_gather_nd(const NodeContext& node) {
  return node.finish_moved(node.graph.add_alike("GatherND", {node.input(0), node.input(1)}));
}

ValueIds convert_embedding_lookup(const NodeContext& node) {
  return node.finish("Gather", {node.input(1), node.input(0)});
}

// Updates are added to zeros.
ValueIds convert_scatter_nd(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const ValueId blank = graph.add("Expand", {add_number_like(graph, node.input(1), 0), node.input(2)});
  return node.finish("ScatterND", {blank, node.input(0), node.input(1)}, {{"reduction", "add"}});
}

// Only the first axis may be updated in part, as a loop does with its results.
ValueIds convert_update_slice(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const ValueId x = node.input(0);
  const Shape& whole = node.shape(0);
  const Shape& part = node.shape(1);
  if (whole.empty() || part.size() != whole.size() || !std::equal(whole.begin() + 1, whole.end(), part.begin() + 1) ||
      part[0] < 0 || whole[0] < part[0]) {
    unsupported("{} must be a fixed number of rows of {}", describe(part), describe(whole));
  }
  const ValueId first = graph.add(
      "Clip", {add_slice(graph, node.input(2), 0, 0, 1), graph.add_ints({0}), graph.add_ints({whole[0] - part[0]})});
  const ValueId end = graph.add("Add", {first, graph.add_ints({part[0]})});
  return node.finish("Concat",
                     {graph.add_alike("Slice", {x, graph.add_ints({0}), first}), node.input(1),
                      graph.add_alike("Slice", {x, end, graph.add_ints({kPastEnd})})},
                     {{"axis", 0}});
}

ValueIds convert_top_k(const NodeContext& node) {
  ValueIds outputs = node.finish_all("TopK", {node.input(0), node.graph.add_reshape(node.input(1), {1})}, {});
  if (outputs.size() > 1) outputs[1] = add_cast(node.graph, outputs[1], node.declared_outputs[1].dtype);
  return outputs;
}

ValueIds convert_where(const NodeContext& node) {
  return {node.graph.add_transpose(node.graph.add("NonZero", {node.input(0)}), {1, 0})};
}

ValueIds convert_one_hot(const NodeContext& node) {
  return node.finish(add_one_hot(node.graph, node.input(0), node.input(1), node.input(2), node.input(3),
                                 required(node.op.options_as_OneHot()).first()));
}

}  // namespace

void add_indexing_converters(Converters& converters) {
  converters.insert({{"DYNAMIC_UPDATE_SLICE", convert_update_slice},
                     {"EMBEDDING_LOOKUP", convert_embedding_lookup},
                     {"GATHER", convert_gather},
                     {"GATHER_ND", convert_gather_nd},
                     {"ONE_HOT", convert_one_hot},
                     {"SCATTER_ND", convert_scatter_nd},
                     {"TOPK_V2", convert_top_k},
                     {"WHERE", convert_where}});
}

}  // namespace tercel::tflite
