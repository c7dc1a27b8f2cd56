// TFLite's operators that reshape and rearrange.
#include "base/tensor.h"
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

ValueIds finish_moved(const NodeContext& node, std::string_view type, ValueIds operands,
                      ir::Attributes attributes = {}) {
  return node.finish_moved(node.graph.add_alike(type, std::move(operands), std::move(attributes)));
}

ValueIds convert_reshape(const NodeContext& node) {
  ValueId shape = node.optional_input(1);
  if (shape == kAbsent || node.graph[shape].rank() != 1) {
    Ints lengths = numbers_in<int64_t>(required(node.op.options_as_Reshape()).values());
    if (lengths == Ints{0}) lengths.clear();  // how the oldest converter wrote a scalar
    shape = node.graph.add_ints(lengths);
  }
  return finish_moved(node, "Reshape", {node.input(0), shape}, {{"allowzero", 1}});
}

ValueIds convert_squeeze(const NodeContext& node) {
  const schema::IntegerList* options = node.op.options_as_Squeeze();
  return finish_moved(
      node, "Squeeze",
      {node.input(0), node.graph.add_ints(options != nullptr ? numbers_in<int64_t>(options->values()) : Ints{})});
}

ValueIds convert_transpose(const NodeContext& node) {
  Ints permutation = node.constant_ints(1);
  for (int64_t& axis : permutation) axis = normalize_axis(axis, rank_of(permutation));
  return finish_moved(node, "Transpose", {node.input(0)}, {{"perm", permutation}});
}

ValueIds convert_concatenation(const NodeContext& node) {
  const auto& options = required(node.op.options_as_Concatenation());
  return node.finish("Concat", node.inputs, {{"axis", options.axis()}}, options.activation());
}

ValueIds convert_pack(const NodeContext& node) {
  const int axis = required(node.op.options_as_Pack()).second();
  ValueIds parts;
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    parts.push_back(node.graph.add_alike("Unsqueeze", {node.input(i), node.graph.add_ints({axis})}));
  return node.finish("Concat", parts, {{"axis", axis}});
}

ValueIds convert_unpack(const NodeContext& node) {
  const int axis = required(node.op.options_as_Unpack()).second();
  ValueIds parts = node.finish_all("Split", {node.input(0)}, {{"axis", axis}});
  for (ValueId& part : parts) part = node.graph.add_alike("Squeeze", {part, node.graph.add_ints({axis})});
  return parts;
}

ValueIds convert_split(const NodeContext& node) {
  return node.finish_all("Split", {node.input(1)}, {{"axis", node.constant_integer(0)}});
}

ValueIds convert_split_by_lengths(const NodeContext& node) {
  return add_split(node.graph, node.input(0), node.constant_integer(2), node.input(1),
                   std::ssize(node.declared_outputs));
}

ValueIds convert_slice(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const ValueId sizes = node.input(2);
  const ValueId to_end = graph.add("Less", {sizes, add_number_like(graph, sizes, 0)});
  const ValueId ends =
      graph.add("Where", {to_end, graph.add_ints({kPastEnd}), graph.add("Add", {node.input(1), sizes})});
  return finish_moved(node, "Slice", {node.input(0), node.input(1), ends});
}

ValueIds convert_strided_slice(const NodeContext& node) {
  const auto& options = required(node.op.options_as_StridedSlice());
  const ValueId ends = options.offset() ? node.graph.add("Add", {node.input(1), node.input(2)}) : node.input(2);
  return node.finish_moved(add_strided_slice(node.graph, node.input(0), node.input(1), ends, node.constant_ints(3),
                                             {options.begin_mask(), options.end_mask(), options.ellipsis_mask(),
                                              options.new_axis_mask(), options.shrink_axis_mask()}));
}

ValueIds convert_reverse(const NodeContext& node) {
  return node.finish_moved(add_reversal(node.graph, node.input(0), node.constant_ints(1)));
}

// A matrix of what comes before and after each axis, as the list that Pad takes.
ValueId pads_from(ir::Graph& graph, ValueId matrix) {
  if (graph[matrix].rank() != 2) invalid_model("its paddings must be a matrix");
  return graph.add_reshape(graph.add_transpose(matrix, {1, 0}), {-1});
}

ValueId pad_block_axes(ir::Graph& graph, ValueId x, ValueId margins, const Ints& block) {
  Ints axes = identity_permutation(rank_of(block) + 1);
  axes.erase(axes.begin());
  return graph.add_alike("Pad", {x, pads_from(graph, margins), kAbsent, graph.add_ints(axes)});
}

ValueIds convert_space_to_batch(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const Ints block = node.constant_ints(1);
  const ValueId output = add_space_to_batch(graph, pad_block_axes(graph, node.input(0), node.input(2), block), block);
  node.batched[output] = {block, false, [&graph, x = node.input(0), margins = node.input(2), block](ValueId crops) {
                            return pad_block_axes(graph, x, graph.add("Sub", {margins, crops}), block);
                          }};
  return {output};
}

ValueIds convert_batch_to_space(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const Ints block = node.constant_ints(1);
  const auto found = node.batched.find(node.input(0));
  if (found != node.batched.end() && found->second.block == block) {
    return node.finish_moved(found->second.unbatch(node.input(2)));
  }
  const ValueId whole = add_batch_to_space(graph, node.input(0), block);
  return node.finish_moved(pad_block_axes(graph, whole, graph.add("Neg", {node.input(2)}), block));
}

ValueIds convert_zeros_like(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  return node.finish(
      graph.add("Expand", {add_number_like(graph, node.input(0), 0), graph.add("Shape", {node.input(0)})}));
}

ValueIds convert_broadcast_shapes(const NodeContext& node) {
  return {node.graph.add_ints(broadcast(node.constant_ints(0), node.constant_ints(1)))};
}

ValueIds convert_pad(const NodeContext& node) {
  const ValueId pads = pads_from(node.graph, node.input(1));
  const schema::OneByte* mirror = node.op.options_as_MirrorPad();
  const char* mode = mirror == nullptr ? "constant" : mirror->value() == 0 ? "reflect" : "symmetric";
  return finish_moved(node, "Pad", {node.input(0), pads, node.optional_input(2)}, {{"mode", mode}});
}

Converter block_shuffle(std::string_view type, const schema::Integers* (schema::Operator::*options_of)() const) {
  return [=](const NodeContext& node) {
    return finish_moved(node, type, {node.input(0)},
                        {{"channels_last", 1}, {"blocksize", required((node.op.*options_of)()).first()}});
  };
}

Converter moved(std::string_view type, std::size_t data, std::size_t parameter) {
  return [=](const NodeContext& node) { return finish_moved(node, type, {node.input(data), node.input(parameter)}); };
}

}  // namespace

void add_shaping_converters(Converters& converters) {
  converters.insert(
      {{"BATCH_TO_SPACE_ND", convert_batch_to_space},
       {"BROADCAST_ARGS", convert_broadcast_shapes},
       {"BROADCAST_TO", moved("Expand", 0, 1)},
       {"CONCATENATION", convert_concatenation},
       {"DEPTH_TO_SPACE", block_shuffle("DepthToSpace", &schema::Operator::options_as_DepthToSpace)},
       {"EXPAND_DIMS", moved("Unsqueeze", 0, 1)},
       {"FILL", moved("Expand", 1, 0)},
       {"MIRROR_PAD", convert_pad},
       {"PACK", convert_pack},
       {"PAD", convert_pad},
       {"PADV2", convert_pad},
       {"RANK",
        [](const NodeContext& node) {
          return node.finish(node.graph.add_constant(make_scalar(rank_of(node.shape()))));
        }},
       {"RESHAPE", convert_reshape},
       {"REVERSE_V2", convert_reverse},
       {"SHAPE", [](const NodeContext& node) { return node.finish(node.graph.add("Shape", {node.input(0)})); }},
       {"SLICE", convert_slice},
       {"SPACE_TO_BATCH_ND", convert_space_to_batch},
       {"SPACE_TO_DEPTH", block_shuffle("SpaceToDepth", &schema::Operator::options_as_SpaceToDepth)},
       {"SPLIT", convert_split},
       {"SPLIT_V", convert_split_by_lengths},
       {"SQUEEZE", convert_squeeze},
       {"STRIDED_SLICE", convert_strided_slice},
       {"TILE", moved("Tile", 0, 1)},
       {"TRANSPOSE", convert_transpose},
       {"UNPACK", convert_unpack},
       {"ZEROS_LIKE", convert_zeros_like}});
}

}  // namespace tercel::tflite
