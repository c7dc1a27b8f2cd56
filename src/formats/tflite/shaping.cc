// TFLite's operators that reshape and rearrange.
#include <bit>
#include <limits>

#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

constexpr int64_t kPastEnd = std::numeric_limits<int64_t>::max();

// TFLite moves the stored integers of these operators as they are, whatever the output's scale.
ValueIds finish_moved(const NodeContext& node, ValueId moved) {
  const ir::Value& wanted = node.graph[node.output()];
  if (!wanted.quantization || !node.graph[moved].quantization || wanted.dtype != node.graph[moved].dtype)
    return {moved};
  return {as_quantized(node.graph, moved, *wanted.quantization)};
}

ValueIds finish_moved(const NodeContext& node, std::string_view type, ValueIds operands,
                      ir::Attributes attributes = {}) {
  return finish_moved(node, node.graph.add_alike(type, std::move(operands), std::move(attributes)));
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
  const int axis = normalize_axis(node.constant_integer(2), rank_of(node.shape()));
  Ints lengths = node.constant_ints(1);
  if (const auto open = std::ranges::find(lengths, -1); open != lengths.end()) {
    if (node.shape()[axis] == kFreeAxis) unsupported("the rest of a free axis cannot be split off");
    *open = 0;
    int64_t rest = node.shape()[axis];
    for (const int64_t length : lengths) rest -= std::clamp<int64_t>(length, 0, kMaxElements);
    *open = rest;
  }
  return node.finish_all("Split", {node.input(0), node.graph.add_ints(lengths)}, {{"axis", axis}});
}

ValueIds convert_slice(const NodeContext& node) {
  const Ints starts = node.constant_ints(1);
  Ints ends = node.constant_ints(2);
  for (std::size_t i = 0; i < std::min(starts.size(), ends.size()); ++i) {
    if (ends[i] < 0 || __builtin_add_overflow(starts[i], ends[i], &ends[i])) ends[i] = kPastEnd;
  }
  return finish_moved(node, "Slice", {node.input(0), node.graph.add_ints(starts), node.graph.add_ints(ends)});
}

ValueIds convert_strided_slice(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const auto& options = required(node.op.options_as_StridedSlice());
  const Ints begins = node.constant_ints(1);
  const Ints limits = node.constant_ints(2);
  const Ints strides = node.constant_ints(3);
  const int count = rank_of(begins);
  if (count > 2 * kMaxRank || rank_of(limits) != count || rank_of(strides) != count)
    invalid_model("its begins, ends and strides do not match");
  if (options.offset()) unsupported("ends that are offsets are not supported");
  Ints added;
  Ints dropped;
  Ints axes;
  Ints starts;
  Ints ends;
  Ints steps;
  const int rank =
      rank_of(node.shape()) +
      std::popcount(static_cast<unsigned>(options.new_axis_mask() & ~options.ellipsis_mask()) % (1U << count));
  for (int i = 0, axis = 0; i < count; ++i, ++axis) {
    const auto marked = [i](int mask) { return (mask >> i & 1) != 0; };
    if (marked(options.ellipsis_mask())) {
      axis += rank - count;
    } else if (marked(options.new_axis_mask())) {
      added.push_back(axis);
    } else {
      const bool drop = marked(options.shrink_axis_mask());
      const bool forward = drop || strides[i] > 0;
      axes.push_back(axis);
      steps.push_back(drop ? 1 : strides[i]);
      starts.push_back(marked(options.begin_mask()) ? (forward ? 0 : -1) : begins[i]);
      ends.push_back(marked(options.end_mask()) ? (forward ? kPastEnd : -kPastEnd) : limits[i]);
      if (drop) ends.back() = starts.back() == -1 ? kPastEnd : std::min(starts.back(), kMaxElements) + 1;
      if (drop) dropped.push_back(axis);
    }
  }
  ValueId value = added.empty() ? node.input(0) : graph.add_alike("Unsqueeze", {node.input(0), graph.add_ints(added)});
  value = graph.add_alike(
      "Slice", {value, graph.add_ints(starts), graph.add_ints(ends), graph.add_ints(axes), graph.add_ints(steps)});
  return finish_moved(node, dropped.empty() ? value : graph.add_alike("Squeeze", {value, graph.add_ints(dropped)}));
}

ValueIds convert_pad(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  if (node.shape(1).size() != 2) invalid_model("its paddings must be a matrix");
  const ValueId pads = graph.add_reshape(graph.add_transpose(node.input(1), {1, 0}), {-1});
  const schema::OneByte* mirror = node.op.options_as_MirrorPad();
  const char* mode = mirror == nullptr ? "constant" : mirror->value() == 0 ? "reflect" : "symmetric";
  return finish_moved(node, "Pad", {node.input(0), pads, node.optional_input(2)}, {{"mode", mode}});
}

ValueIds convert_gather(const NodeContext& node) {
  const schema::Integers* options = node.op.options_as_Gather();
  if (options != nullptr && options->second() != 0) unsupported("batch axes are not supported");
  return finish_moved(node, "Gather", {node.input(0), node.input(1)},
                      {{"axis", options != nullptr ? options->first() : 0}});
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
      {{"BROADCAST_TO", moved("Expand", 0, 1)},
       {"CONCATENATION", convert_concatenation},
       {"DEPTH_TO_SPACE", block_shuffle("DepthToSpace", &schema::Operator::options_as_DepthToSpace)},
       {"EXPAND_DIMS", moved("Unsqueeze", 0, 1)},
       {"FILL", moved("Expand", 1, 0)},
       {"GATHER", convert_gather},
       {"MIRROR_PAD", convert_pad},
       {"PACK", convert_pack},
       {"PAD", convert_pad},
       {"PADV2", convert_pad},
       {"RESHAPE", convert_reshape},
       {"SHAPE", [](const NodeContext& node) { return node.finish(node.graph.add("Shape", {node.input(0)})); }},
       {"SLICE", convert_slice},
       {"SPACE_TO_DEPTH", block_shuffle("SpaceToDepth", &schema::Operator::options_as_SpaceToDepth)},
       {"SPLIT", convert_split},
       {"SPLIT_V", convert_split_by_lengths},
       {"SQUEEZE", convert_squeeze},
       {"STRIDED_SLICE", convert_strided_slice},
       {"TILE", moved("Tile", 0, 1)},
       {"TRANSPOSE", convert_transpose},
       {"UNPACK", convert_unpack}});
}

}  // namespace tercel::tflite
