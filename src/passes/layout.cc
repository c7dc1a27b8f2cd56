// Gives window operators their data with channels last, and moves data as little as it can to do so.
//
// Each value of the old graph is held in the new one with its axes in some order. A Transpose only changes that order;
// most other operators adapt to it; data is moved when an operator or an output needs an order that is not to hand.
#include <map>
#include <set>

#include "graph/operators/movement.h"
#include "graph/operators/reduction.h"
#include "graph/operators/window.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// `value` is the old value transposed by `order`.
struct Held {
  ValueId value;
  Ints order;
};

// Axes on the two sides of a reshape that hold the same elements.
struct AxisGroup {
  Ints before;
  Ints after;
};

// The smallest such groups. Axes of length 1 are in none.
std::vector<AxisGroup> match_axes(const Shape& before, const Shape& after) {
  std::vector<AxisGroup> groups;
  int64_t count_before = 1;
  int64_t count_after = 1;
  for (int i = 0, j = 0; i < rank_of(before) || j < rank_of(after);) {
    const bool left = j == rank_of(after) || (i < rank_of(before) && count_before <= count_after);
    const int axis = left ? i++ : j++;
    const int64_t length = (left ? before : after)[axis];
    if (length == 1) continue;
    if (count_before == count_after) groups.emplace_back();
    (left ? groups.back().before : groups.back().after).push_back(axis);
    (left ? count_before : count_after) *= length;
  }
  return groups;
}

// The axes of length 1, and then those of each group.
Ints order_of(const Shape& shape, const std::vector<AxisGroup>& groups, Ints AxisGroup::* side) {
  Ints order;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (shape[axis] == 1) order.push_back(axis);
  }
  for (const AxisGroup& group : groups) order.insert(order.end(), (group.*side).begin(), (group.*side).end());
  return order;
}

class LayoutPass {
 public:
  explicit LayoutPass(Graph& graph) : graph_(graph) {}

  void run() {
    for (const Node& node : std::exchange(graph_.nodes, {})) {
      graph_.origin = node.name;
      in_context([&] { return describe(node); }, [&] { place(node); });
    }
    for (Port& port : graph_.outputs) {
      graph_.origin = port.name;
      port.value = in_own_order(port.value);
    }
    remove_unused(graph_);
  }

 private:
  Held held(ValueId value) const {
    const auto found = held_.find(value);
    return found != held_.end() ? found->second : Held{value, identity_permutation(graph_[value].rank())};
  }

  // The old `value` with its axes in `order`, which may have more: leading ones are then added, as in broadcasting.
  ValueId in_order(ValueId value, const Ints& order) {
    const auto [entry, is_new] = transposed_.try_emplace({value, order});
    if (!is_new) return entry->second;
    Held source = held(value);
    if (const int missing = rank_of(order) - rank_of(source.order); missing > 0) {
      Shape shape = graph_[source.value].shape;
      shape.insert(shape.begin(), missing, 1);
      Ints longer = identity_permutation(missing);
      for (const int64_t axis : source.order) longer.push_back(axis + missing);
      source = {graph_.add_reshape(source.value, shape), longer};
    }
    const Ints permutation = permute(inverse(source.order), order);
    const Shape& shape = graph_[source.value].shape;
    return entry->second = keeps_order(shape, permutation) && !has_axis_scales(value)
                               ? graph_.add_reshape(source.value, permute(shape, permutation))
                               : graph_.add_transpose(source.value, permutation);
  }
  ValueId in_own_order(ValueId value) {
    return value == kAbsent ? value : in_order(value, identity_permutation(graph_[value].rank()));
  }

  bool has_axis_scales(ValueId value) const {
    return value != kAbsent && graph_[value].quantization && graph_[value].quantization->per_axis();
  }

  // The order of the largest data input; of equals, a product's, and then one that has really been reordered.
  Ints preferred_order(const Node& node, int rank) const {
    Ints order = identity_permutation(rank);
    std::tuple<int64_t, bool, bool> best;
    for (const int i : data_inputs(node)) {
      const Value& value = graph_[node.inputs[i]];
      const Held input = held(node.inputs[i]);
      const std::tuple weight(element_count(value.shape), products_.contains(input.value),
                              !keeps_order(value.shape, input.order));
      if (value.constant || weight <= best) continue;
      best = weight;
      order = identity_permutation(rank - value.rank());
      for (const int64_t axis : input.order) order.push_back(axis + rank - value.rank());
    }
    return order;
  }

  // Adds `node`, whose inputs are new values already, and notes that its outputs are in `order`.
  void add(Node node, const std::optional<Ints>& order) {
    for (ValueId& output : node.outputs) {
      const ValueId old = std::exchange(output, graph_.add_value_like(output));
      held_[old] = {output, order.value_or(identity_permutation(graph_[old].rank()))};
      if (has_axis_scales(old))
        graph_[output].quantization->axis = static_cast<int>(inverse(held_[old].order)[graph_[old].quantization->axis]);
    }
    if (node.op->macs) products_.insert(node.output());
    graph_.add_node(std::move(node));
  }

  void place(const Node& node) {
    const Call call(graph_, node);
    const auto is_awkward = [&](ValueId id) {
      return has_axis_scales(id) || (id != kAbsent && element_count(graph_[id].shape) == 0 && graph_[id].rank() > 1);
    };
    const bool awkward = std::ranges::any_of(node.inputs, is_awkward) || std::ranges::any_of(node.outputs, is_awkward);
    Node placed = node;
    const bool samples = node.is("GridSample") || node.is("RoiAlign");
    if ((is_window_operator(node) || samples) && !channels_last(node)) {
      const Ints order = channels_last_permutation(call.rank());
      for (int i = 0; i < call.input_count(); ++i)
        placed.inputs[i] = i < (samples ? 1 : 2) ? in_order(node.inputs[i], order) : in_own_order(node.inputs[i]);
      placed.attributes.set("channels_last", 1);
      add(placed, order);
    } else if (!awkward && node.is("Transpose")) {
      const Held input = held(node.inputs[0]);
      held_[node.output()] = {input.value, permute(inverse(permutation_of(call)), input.order)};
    } else if (!awkward && node.op->kind == Kind::kView && element_count(call.shape()) > 0) {
      place_view(node.inputs[0], node.output());
    } else if (awkward || !parameters_known(call) || !follow_inputs(call)) {
      for (ValueId& input : placed.inputs) input = in_own_order(input);
      add(placed, std::nullopt);
    }
  }

  // Each group's axes have to lie together and in order. The groups stay as near to where they are as that allows.
  void place_view(ValueId input, ValueId output) {
    std::vector<AxisGroup> groups = match_axes(graph_[input].shape, graph_[output].shape);
    const Ints position = inverse(held(input).order);
    std::vector<AxisGroup> near = groups;
    std::ranges::sort(near, {},
                      [&](const AxisGroup& group) { return std::ranges::min(permute(position, group.before)); });
    // If data has to move anyway, what is not a picture goes to its own order, which is what products want.
    const bool moves = !keeps_order(graph_[held(input).value].shape,
                                    permute(position, order_of(graph_[input].shape, near, &AxisGroup::before)));
    if (!moves || graph_[output].rank() > 3) groups = near;
    const ValueId grouped = in_order(input, order_of(graph_[input].shape, groups, &AxisGroup::before));
    const Ints order = order_of(graph_[output].shape, groups, &AxisGroup::after);
    held_[output] = {graph_.add_reshape(grouped, permute(graph_[output].shape, order)), order};
  }

  // Adds an operator that works in any order, once the axes that it names are renumbered. False for any other.
  bool follow_inputs(const Call& call) {
    Node node = call.node();
    const bool elementwise = node.op->kind == Kind::kElementwise || node.is("Reinterpret");
    const int rank = elementwise ? call.output().rank() : call.rank();
    const Ints order = elementwise || node.is("Concat") ? preferred_order(node, rank) : held(node.inputs[0]).order;
    const Ints position = inverse(order);
    const auto renumber = [&](Ints axes) {
      for (int64_t& axis : axes) axis = position[normalize_axis(axis, rank)];
      return axes;
    };
    for (int i = 0; i < call.input_count(); ++i) {
      if (!node.op->is_data(i) || (node.is("Pad") && i > 0)) node.inputs[i] = in_own_order(node.inputs[i]);
    }
    Ints dropped;
    if (node.is("Concat") || node.is("Split") || (node.is("Gather") && call.rank(1) == 1)) {
      node.attributes.set("axis", position[call.axis(0)]);
    } else if (node.is("Softmax") || node.is("LogSoftmax") || node.is("ArgMax") || node.is("ArgMin")) {
      node.attributes.set("axis", position[reduced_axes(call)[0]]);
      if (!node.attributes.flag("keepdims", true)) dropped = reduced_axes(call);
    } else if (node.type().starts_with("Reduce")) {
      node.inputs = {node.inputs[0], graph_.add_ints(renumber(reduced_axes(call)))};
      if (!node.attributes.flag("keepdims", true)) dropped = reduced_axes(call);
    } else if (node.is("Normalize") || node.is("CumSum")) {
      Ints axes = renumber(reduced_axes(call));
      std::ranges::sort(axes);
      if (!split_at(permute(call.shape(), order), axes)) return false;
      node.inputs[1] = graph_.add_ints(axes);
    } else if (node.is("Slice") || node.is("Pad")) {
      node.inputs.resize(std::max<std::size_t>(node.inputs.size(), 4), kAbsent);
      node.inputs[3] = graph_.add_ints(
          renumber(call.has(3) ? call.ints(3) : identity_permutation(node.is("Pad") ? rank : rank_of(call.ints(1)))));
    } else if (node.is("Resize")) {
      node.attributes.set("axes", renumber(node.attributes.get("axes", identity_permutation(rank))));
    } else if (node.is("Tile")) {
      node.inputs[1] = graph_.add_ints(permute(call.ints(1), order));
    } else if (!elementwise) {
      return false;
    }
    for (const int i : data_inputs(node)) {
      if (!node.is("Pad") || i == 0) node.inputs[i] = in_order(node.inputs[i], order);
    }
    Ints kept;
    for (const int64_t axis : order) {
      if (std::ranges::count(dropped, axis) == 0)
        kept.push_back(axis - std::ranges::count_if(dropped, [&](int64_t other) { return other < axis; }));
    }
    add(node, kept);
    return true;
  }

  Graph& graph_;
  std::map<ValueId, Held> held_;
  std::set<ValueId> products_;
  std::map<std::pair<ValueId, Ints>, ValueId> transposed_;
};

}  // namespace

void move_channels_last(Graph& graph) { LayoutPass(graph).run(); }

}  // namespace tercel::ir
