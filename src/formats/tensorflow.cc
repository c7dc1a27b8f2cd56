#include "formats/tensorflow.h"

#include <bit>

#include "base/tensor.h"
#include "graph/inference.h"
#include "graph/operator.h"

namespace tercel {
namespace {

using ir::ValueId;
using ir::ValueIds;

// The entries of `list` at `positions`. Those past its end count on into `extra`.
ValueId pick_entries(ir::Graph& graph, ValueId list, const Ints& extra, const Ints& positions) {
  if (graph[list].constant) {
    Ints all = to_vector<int64_t>(*graph[list].constant);
    all.insert(all.end(), extra.begin(), extra.end());
    return graph.add_ints(permute(all, positions));
  }
  const ValueId all = graph.add("Concat", {add_cast(graph, list, DType::kInt64), graph.add_ints(extra)}, {{"axis", 0}});
  return graph.add("Gather", {all, graph.add_ints(positions)});
}

void check_block(const Shape& shape, const Ints& block) {
  constexpr int64_t kMaxBlock = 1 << 16;
  if (block.empty() || block.size() >= shape.size() || std::ranges::min(block) < 1 ||
      std::ranges::max(block) > kMaxBlock) {
    invalid_model("the block [{}] does not fit the shape {}", fmt::join(block, ", "), describe(shape));
  }
}

// Swaps the first two axes of x seen as [first, second, all that follows `axis`], and then gives it its own shape with
// `axis` scaled by `size` (`scaling` is Mul or Div) and the batch to match.
ValueId swap_with_batch(ir::Graph& graph, ValueId x, int axis, const Ints& first_two, std::string_view scaling,
                        int64_t size) {
  const auto lengths = [&](int start, int end) { return graph.add("Shape", {x}, {{"start", start}, {"end", end}}); };
  const auto joined = [&](ValueIds lists) { return graph.add("Concat", std::move(lists), {{"axis", 0}}); };
  const ValueId after = lengths(axis + 1, kMaxRank);
  const ValueId split = joined({graph.add_ints(first_two), graph.add("ReduceProd", {after})});
  const ValueId scaled = graph.add(scaling, {lengths(axis, axis + 1), graph.add_ints({size})});
  return graph.add_alike("Reshape", {graph.add_transpose(graph.add_alike("Reshape", {x, split}), {1, 0, 2}),
                                     joined({graph.add_ints({-1}), lengths(1, axis), scaled, after})});
}

}  // namespace

Ints known_ints(const ir::Graph& graph, ValueId value, std::string_view what) {
  const ir::Value& known = graph[value];
  if (!fully_known(known)) unsupported("{} ('{}') must be a constant", what, known.name);
  return to_vector<int64_t>(known.constant ? *known.constant : *known.derived);
}

ValueIds add_with_outputs(ir::Graph& graph, std::string_view type, ValueIds inputs, ir::Attributes attributes,
                          int64_t count) {
  ir::Node node{.op = &ir::operator_named(type), .inputs = std::move(inputs), .attributes = std::move(attributes)};
  for (int64_t i = 0; i < count; ++i) node.outputs.push_back(graph.add_value({}));
  return graph.add_node(std::move(node)).outputs;
}

std::shared_ptr<const ir::Graph> import_branch(const ir::Graph& outer, const ValueIds& arguments,
                                               const std::function<ValueIds(ir::Graph&, const ValueIds&)>& import) {
  ir::Graph branch;
  ValueIds inputs;
  for (const ValueId id : arguments) {
    if (id == ir::kAbsent) invalid_model("an input is missing");
    inputs.push_back(branch.add_value(outer[id]));
    branch.inputs.push_back({outer[id].name, inputs.back()});
  }
  for (const ValueId id : import(branch, inputs)) branch.outputs.push_back({branch[id].name, id});
  remove_unused(branch);
  for (const ir::Node& node : branch.nodes) {
    if (node.op == nullptr) unsupported("in a branch, {}: {}", describe(node), node.opaque_reason);
  }
  return std::make_shared<const ir::Graph>(std::move(branch));
}

ValueId add_strided_slice(ir::Graph& graph, ValueId x, ValueId begins, ValueId ends, const Ints& strides,
                          const SliceMasks& masks) {
  const int count = rank_of(strides);
  if (count > 2 * kMaxRank || graph[begins].shape != Shape{count} || graph[ends].shape != Shape{count}) {
    invalid_model("its begins, ends and strides do not match");
  }
  const int rank = graph[x].rank() + std::popcount((masks.new_axis & ~masks.ellipsis) % (1U << count));
  const std::optional<Tensor>& fixed_begins = graph[begins].constant;
  Ints added;
  Ints axes;
  Ints steps;
  Ints start_positions;
  Ints end_positions;
  Ints extra_ends = {kPastEnd, -kPastEnd};
  std::vector<std::pair<int64_t, int>> shrunk;  // axis and entry
  for (int i = 0, axis = 0; i < count; ++i, ++axis) {
    const auto marked = [i](std::uint32_t mask) { return (mask >> i & 1) != 0; };
    const bool shrinks = marked(masks.shrink_axis);
    const int edge = shrinks || strides[i] > 0 ? count : count + 1;
    const int start = marked(masks.from_start) ? edge : i;
    if (marked(masks.ellipsis)) {
      axis += rank - count;
    } else if (marked(masks.new_axis)) {
      added.push_back(axis);
    } else if (shrinks && !fixed_begins) {
      shrunk.emplace_back(axis, start);
    } else {
      axes.push_back(axis);
      steps.push_back(shrinks ? 1 : strides[i]);
      start_positions.push_back(start);
      end_positions.push_back(marked(masks.to_end) ? edge : i);
      if (!shrinks) continue;
      const int64_t index = start == i ? to_vector<int64_t>(*fixed_begins)[i] : 0;
      end_positions.back() = count + std::ssize(extra_ends);
      extra_ends.push_back(index == -1 ? kPastEnd : std::min(index, kMaxElements) + 1);
      shrunk.emplace_back(axis, start);
    }
  }
  if (!added.empty()) x = graph.add_alike("Unsqueeze", {x, graph.add_ints(added)});
  if (!axes.empty()) {
    x = graph.add_alike(
        "Slice", {x, pick_entries(graph, begins, {0, -1}, start_positions),
                  pick_entries(graph, ends, extra_ends, end_positions), graph.add_ints(axes), graph.add_ints(steps)});
  }
  std::ranges::reverse(shrunk);
  for (const auto& [axis, start] : shrunk) {
    if (!fixed_begins) x = graph.add_alike("Gather", {x, pick_entries(graph, begins, {0}, {start})}, {{"axis", axis}});
    x = graph.add_alike("Squeeze", {x, graph.add_ints({axis})});
  }
  return x;
}

ValueId add_slice(ir::Graph& graph, ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return graph.add_alike(
      "Slice", {x, graph.add_ints({start}), graph.add_ints({end}), graph.add_ints({axis}), graph.add_ints({step})});
}

ValueId add_reversal(ir::Graph& graph, ValueId x, const Ints& axes) {
  const ValueId backwards = graph.add_ints(Ints(axes.size(), -1));
  return graph.add_alike("Slice",
                         {x, backwards, graph.add_ints(Ints(axes.size(), -kPastEnd)), graph.add_ints(axes), backwards});
}

ValueIds add_split(ir::Graph& graph, ValueId x, int64_t axis, ValueId lengths, int64_t count) {
  if (graph[lengths].shape != Shape{count}) invalid_model("it needs a length for each of its {} outputs", count);
  Ints given = fully_known(graph[lengths]) ? known_ints(graph, lengths, "the lengths") : Ints{};
  if (const auto open = std::ranges::find(given, -1); open != given.end()) {
    int64_t others = 0;
    *open = 0;
    for (const int64_t length : given) others += std::clamp<int64_t>(length, 0, kMaxElements);
    const ValueId total = graph.add("Gather", {graph.add("Shape", {x}), graph.add_ints({axis})});
    const ValueId rest = graph.add("Sub", {total, graph.add_ints({others})});
    Ints positions = identity_permutation(static_cast<int>(count));
    positions[open - given.begin()] = count;
    lengths = graph.add("Gather",
                        {graph.add("Concat", {graph.add_ints(given), rest}, {{"axis", 0}}), graph.add_ints(positions)});
  }
  ir::Node node{.op = &ir::operator_named("Split"), .inputs = {x, lengths}, .attributes = {{"axis", axis}}};
  for (int64_t i = 0; i < count; ++i) node.outputs.push_back(graph.add_value_like(x));
  return graph.add_node(std::move(node)).outputs;
}

ValueId add_gather(ir::Graph& graph, ValueId data, ValueId indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes < 0) batch_axes += graph[indices].rank();
  if (batch_axes == 0) return graph.add_alike("Gather", {data, indices}, {{"axis", axis}});
  if (normalize_axis(axis, graph[data].rank()) != batch_axes) unsupported("its axis must follow its batch axes");
  return graph.add_alike("GatherND", {data, graph.add("Unsqueeze", {indices, graph.add_ints({-1})})},
                         {{"batch_dims", batch_axes}});
}

ValueId add_one_hot(ir::Graph& graph, ValueId indices, ValueId depth, ValueId on, ValueId off, int64_t axis) {
  const int rank = graph[indices].rank() + 1;
  Shape upright(rank - normalize_axis(axis, rank), 1);
  upright[0] = -1;
  const ValueId counted =
      graph.add("Range", {add_number_like(graph, depth, 0), depth, add_number_like(graph, depth, 1)});
  const ValueId spread = graph.add("Unsqueeze", {add_cast(graph, indices, graph[depth].dtype), graph.add_ints({axis})});
  return graph.add("Where", {graph.add("Equal", {spread, graph.add_reshape(counted, upright)}), on, off});
}

// One axis at a time, from the last: each puts the position inside its block in front of the batch.
ValueId add_space_to_batch(ir::Graph& graph, ValueId x, const Ints& block) {
  check_block(graph[x].shape, block);
  for (int axis = rank_of(block); axis > 0; --axis) {
    const Shape& shape = graph[x].shape;
    const int64_t size = block[axis - 1];
    if (shape[axis] % size > 0) invalid_model("axis {} of {} is no multiple of {}", axis, describe(shape), size);
    if (size > 1) x = swap_with_batch(graph, x, axis, {-1, size}, "Div", size);
  }
  return x;
}

ValueId add_batch_to_space(ir::Graph& graph, ValueId x, const Ints& block) {
  check_block(graph[x].shape, block);
  for (int axis = 1; axis <= rank_of(block); ++axis) {
    const int64_t size = block[axis - 1];
    if (size > 1) x = swap_with_batch(graph, x, axis, {size, -1}, "Mul", size);
  }
  return x;
}

ValueId add_floor_division(ir::Graph& graph, ValueId a, ValueId b) {
  const DType dtype = graph[a].logical_dtype();
  const DType exact = is_float(dtype) ? dtype : DType::kFloat64;
  const ValueId quotient = graph.add("Div", {add_cast(graph, a, exact), add_cast(graph, b, exact)});
  return add_cast(graph, graph.add("Floor", {quotient}), dtype);
}

ValueId add_floor_remainder(ir::Graph& graph, ValueId a, ValueId b) {
  return graph.add("Sub", {a, graph.add("Mul", {add_floor_division(graph, a, b), b})});
}

ValueId add_matrix_transpose(ir::Graph& graph, ValueId x) {
  Ints order = identity_permutation(graph[x].rank());
  if (order.size() > 1) std::swap(order.back(), order.end()[-2]);
  return graph.add_transpose(x, order);
}

ValueId add_logical_reduction(ir::Graph& graph, std::string_view type, ValueId x, ValueId axes, bool keep) {
  const ValueId extreme = graph.add(type, {add_cast(graph, x, DType::kUint8), axes},
                                    {{"keepdims", keep ? 1 : 0}, {"noop_with_empty_axes", 1}});
  return add_cast(graph, extreme, DType::kBool);
}

}  // namespace tercel
