// OpenVINO's layers that reshape and rearrange.
#include "base/tensor.h"
#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

ValueId joined_lists(ir::Graph& graph, ValueIds lists) {
  for (ValueId& list : lists) list = add_cast(graph, list, DType::kInt64);
  return graph.add("Concat", lists, {{"axis", 0}});
}

ValueIds convert_reshape(const Layer& layer) {
  if (layer.rank(1) == 0) return {layer.graph.add_reshape(layer.input(0), {})};  // the number 1 stands for no axes
  return layer.finish("Reshape", layer.inputs, {{"allowzero", layer.flag("special_zero") ? 0 : 1}});
}

// An axis that is longer than 1 stays.
ValueIds convert_squeeze(const Layer& layer) {
  Ints axes = layer.inputs.size() > 1 ? layer.constant_ints(1) : Ints{};
  if (axes.empty()) return layer.finish("Squeeze", {layer.input(0)});
  std::erase_if(axes, [&](int64_t axis) { return layer.shape()[normalize_axis(axis, layer.rank())] > 1; });
  return axes.empty() ? ValueIds{layer.input(0)}
                      : layer.finish("Squeeze", {layer.input(0), layer.graph.add_ints(axes)});
}

ValueIds convert_transpose(const Layer& layer) {
  const Ints order = layer.constant_ints(1);
  return layer.finish("Transpose", {layer.input(0)},
                      order.empty() ? ir::Attributes{} : ir::Attributes{{"perm", order}});
}

// In the explicit mode, a third input says which axis of the output each of the input's becomes.
ValueIds convert_broadcast(const Layer& layer) {
  ValueId x = layer.input(0);
  if (!layer.choice("mode", {{"numpy", ""}, {"bidirectional", ""}, {"explicit", "mapped"}, {"none", "mapped"}})
           .empty()) {
    const int64_t rank = element_count(layer.shape(1));
    Ints added = identity_permutation(static_cast<int>(std::clamp<int64_t>(rank, 0, kMaxRank)));
    for (const int64_t axis : layer.constant_ints(2)) std::erase(added, axis);
    x = layer.graph.add("Unsqueeze", {x, layer.graph.add_ints(added)});
  }
  return layer.finish("Expand", {x, layer.input(1)});
}

// Whichever of data and repeats has fewer axes gets ones in front.
ValueIds convert_tile(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const auto count = static_cast<int>(std::clamp<int64_t>(element_count(layer.shape(1)), 0, kMaxRank));
  const ValueId x =
      graph.add("Unsqueeze", {layer.input(0), graph.add_ints(identity_permutation(std::max(count - layer.rank(), 0)))});
  return layer.finish("Tile",
                      {x, joined_lists(graph, {graph.add_ints(Ints(graph[x].rank() - count, 1)), layer.input(1)})});
}

ValueIds convert_split(const Layer& layer) {
  const int64_t count = layer.integer("num_splits");
  if (count != layer.output_count()) {
    invalid_model("it must have {} outputs", count);
  }
  return add_with_outputs(layer.graph, "Split", {layer.input(0)}, {{"axis", layer.constant_integer(1)}}, count);
}

ValueIds convert_strided_slice(const Layer& layer) {
  const auto mask = [&](const char* name) {
    const Ints flags = layer.ints(name);
    std::uint32_t bits = 0;
    for (auto flag = flags.rbegin(); flag != flags.rend(); ++flag) bits = bits << 1 | (*flag != 0 ? 1 : 0);
    return bits;
  };
  const int64_t count = std::clamp<int64_t>(element_count(layer.shape(1)), 0, int64_t{2} * kMaxRank);
  return {add_strided_slice(
      layer.graph, layer.input(0), layer.input(1), layer.input(2),
      layer.inputs.size() > 3 ? layer.constant_ints(3) : Ints(count, 1),
      {mask("begin_mask"), mask("end_mask"), mask("ellipsis_mask"), mask("new_axis_mask"), mask("shrink_axis_mask")})};
}

ValueIds convert_slice(const Layer& layer) {
  return layer.finish("Slice",
                      {layer.input(0), layer.input(1), layer.input(2), layer.optional_input(4), layer.input(3)});
}

ValueIds convert_pad(const Layer& layer) {
  const std::string mode = layer.text("pad_mode");
  return layer.finish("Pad",
                      {layer.input(0), joined_lists(layer.graph, {layer.input(1), layer.input(2)}),
                       mode == "constant" ? layer.optional_input(3) : kAbsent},
                      {{"mode", mode}});
}

ValueIds convert_reverse(const Layer& layer) {
  Ints axes = layer.constant_ints(1);
  if (layer.text("mode") == "mask") {
    const Ints marked = std::exchange(axes, {});
    for (int axis = 0; axis < rank_of(marked); ++axis) {
      if (marked[axis] != 0) axes.push_back(axis);
    }
  }
  return {add_reversal(layer.graph, layer.input(0), axes)};
}

ValueIds convert_roll(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const Ints shifts = layer.constant_ints(1);
  const Ints axes = layer.constant_ints(2);
  if (shifts.size() != 1 && shifts.size() != axes.size()) invalid_model("its shifts do not match its axes");
  ValueId x = layer.input(0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int64_t length = layer.shape()[normalize_axis(axes[i], layer.rank())];
    const int64_t cut = -(shifts[i % shifts.size()] % (length > 0 ? length : kMaxElements));
    x = graph.add("Concat", {add_slice(graph, x, axes[i], cut, kPastEnd), add_slice(graph, x, axes[i], 0, cut)},
                  {{"axis", axes[i]}});
  }
  return {x};
}

ValueIds convert_shuffle_channels(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  const int axis = normalize_axis(layer.integer("axis", 1), layer.rank());
  const ValueId grouped =
      joined_lists(graph, {graph.add("Shape", {x}, {{"end", axis}}), graph.add_ints({layer.integer("group", 1), -1}),
                           graph.add("Shape", {x}, {{"start", axis + 1}})});
  Ints order = identity_permutation(layer.rank() + 1);
  std::swap(order[axis], order[axis + 1]);
  return layer.finish("Reshape",
                      {graph.add_transpose(graph.add("Reshape", {x, grouped}), order), graph.add("Shape", {x})});
}

Converter block_shuffle(std::string_view type) {
  return [type](const Layer& layer) {
    if (layer.rank() != 4) unsupported("its input must have 4 axes");
    return layer.finish(type, layer.inputs,
                        {{"blocksize", layer.integer("block_size", 1)},
                         {"mode", layer.choice("mode", {{"blocks_first", "DCR"}, {"depth_first", "CRD"}})}});
  };
}

// Input 1 of the two layers below, without the batch's entry.
Ints block_of(const Layer& layer) {
  const Ints block = layer.constant_ints(1);
  return block.empty() ? block : Ints(block.begin() + 1, block.end());
}

ValueIds convert_space_to_batch(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const ValueId padded = graph.add("Pad", {layer.input(0), joined_lists(graph, {layer.input(2), layer.input(3)})});
  return {add_space_to_batch(graph, padded, block_of(layer))};
}

ValueIds convert_batch_to_space(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  return layer.finish("Pad", {add_batch_to_space(graph, layer.input(0), block_of(layer)),
                              graph.add("Neg", {joined_lists(graph, {layer.input(2), layer.input(3)})})});
}

ValueIds convert_range(const Layer& layer) {
  ValueIds operands = layer.inputs;
  for (ValueId& operand : operands) {
    if (layer.has("output_type")) operand = add_cast(layer.graph, operand, layer.type("output_type"));
  }
  return layer.finish("Range", operands);
}

}  // namespace

void add_shaping_converters(Converters& converters) {
  converters.insert({
      {"BatchToSpace", convert_batch_to_space},
      {"Broadcast", convert_broadcast},
      {"Concat",
       [](const Layer& layer) { return layer.finish("Concat", layer.inputs, {{"axis", layer.integer("axis")}}); }},
      {"DepthToSpace", block_shuffle("DepthToSpace")},
      {"Identity", direct("Identity")},
      {"Pad", convert_pad},
      {"Range", convert_range},
      {"Reshape", convert_reshape},
      {"Reverse", convert_reverse},
      {"Roll", convert_roll},
      {"ShapeOf", direct("Shape")},
      {"ShuffleChannels", convert_shuffle_channels},
      {"Slice", convert_slice},
      {"SpaceToBatch", convert_space_to_batch},
      {"SpaceToDepth", block_shuffle("SpaceToDepth")},
      {"Split", convert_split},
      {"Squeeze", convert_squeeze},
      {"StridedSlice", convert_strided_slice},
      {"Tile", convert_tile},
      {"Transpose", convert_transpose},
      {"Unsqueeze", direct("Unsqueeze")},
      {"VariadicSplit",
       [](const Layer& layer) {
         return add_split(layer.graph, layer.input(0), layer.constant_integer(1), layer.input(2), layer.output_count());
       }},
  });
}

}  // namespace tercel::openvino
