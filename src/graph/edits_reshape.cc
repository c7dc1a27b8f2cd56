// New input shapes for a model whose constants were written for the old ones.
//
// The nodes are inferred again in order, beside the graph as it was, and those that hold an old length are adapted.
// The batch changes in a pass of its own, so that what then grows is known to be the batch.
#include <algorithm>
#include <numeric>

#include "graph/edits.h"
#include "graph/inference.h"
#include "graph/operator.h"
#include "graph/ports.h"

namespace tercel::ir {
namespace {

struct Batch {
  int64_t before;
  int64_t now;
  bool alone = true;  // no other length changes in the same pass
};

// An axis, as the part of the row-major order that it spans: the products of the lengths before it, and up to it.
struct AxisSpan {
  int64_t first;
  int64_t last;
};

AxisSpan span_of(const Shape& shape, int axis) {
  return {element_count(shape, 0, axis), element_count(shape, 0, axis + 1)};
}

std::vector<int> axes_where(const Shape& shape, const std::function<bool(AxisSpan)>& wanted) {
  std::vector<int> axes;
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (wanted(span_of(shape, axis))) axes.push_back(axis);
  }
  return axes;
}

// When `from` is reshaped to `to`, the one axis of `to` that `axis` went into. `open` is the axis that was given as -1.
std::optional<int> follow_axis(const Shape& from, const Shape& to, int axis, int open) {
  const AxisSpan span = span_of(from, axis);
  std::vector<int> candidates = axes_where(to, [&](AxisSpan other) {
    return other.first < other.last && other.first < span.last && span.first < other.last;
  });
  if (candidates.empty()) {  // an axis of length 1 between two others, which may have a twin there
    const auto is_twin = [&](AxisSpan other) { return other.first == span.first && other.last == span.last; };
    const std::vector<int> before = axes_where(from, is_twin);
    const std::vector<int> after = axes_where(to, is_twin);
    if (before.size() == after.size()) return after[std::ranges::find(before, axis) - before.begin()];
    if (axis == 0 && (!after.empty() || to.size() > 1)) return 0;
    candidates = axes_where(to, [&](AxisSpan other) { return other.first <= span.first && span.last <= other.last; });
    if (open == 0 && to[0] == 1 && axis > 0) return std::nullopt;
  } else if (candidates.size() == 1) {
    return candidates[0];
  }
  return std::ranges::count(candidates, open) > 0 ? std::optional(open) : std::nullopt;
}

// If only the first axes of a Reshape's input and result are free, gives them their lengths for a batch of 1.
bool assume_batch_of_one(Shape& from, Shape& to) {
  if (from.empty() || to.empty() || from[0] != kFreeAxis || to[0] != kFreeAxis) return false;
  const int64_t count = element_count(from, 1, rank_of(from));
  const int64_t part = element_count(to, 1, rank_of(to));
  if (count <= 0 || part <= 0 || count % part != 0) return false;
  from[0] = 1;
  to[0] = count / part;
  return true;
}

class Adapter {
 public:
  // With `scale_sizes`, a Resize to constant sizes keeps its ratios, and otherwise its sizes.
  Adapter(const Graph& old, std::optional<Batch> batch, bool scale_sizes)
      : old_(old), graph_(old), batch_(batch), scale_sizes_(scale_sizes) {}

  Graph run(const std::vector<Shape>& shapes) && {
    for (std::size_t i = 0; i < shapes.size(); ++i) graph_[graph_.inputs[i].value].shape = shapes[i];
    graph_.nodes.clear();
    for (const Node& node : old_.nodes) {
      graph_.origin = node.name;
      in_context([&] { return describe(node); }, [&] { add(node); });
    }
    return std::move(graph_);
  }

 private:
  bool changed(ValueId id) const {
    return id != kAbsent && (graph_[id].typed != old_[id].typed || graph_[id].shape != old_[id].shape);
  }
  bool starts_with_batch(ValueId id) const {
    return batch_ && old_[id].rank() > 0 && old_[id].shape[0] == batch_->before && graph_[id].shape[0] == batch_->now;
  }

  // The integers in `id`, if they have not followed the new shapes by themselves.
  std::optional<Ints> stale_numbers(ValueId id) const {
    if (id == kAbsent || !fully_known(old_[id]) || !fully_known(graph_[id])) return std::nullopt;
    const auto numbers = [](const Value& value) {
      return to_vector<int64_t>(value.constant ? *value.constant : *value.derived);
    };
    return numbers(old_[id]) == numbers(graph_[id]) ? std::optional(numbers(old_[id])) : std::nullopt;
  }

  void add(Node node) {
    const auto is_hidden = [&](ValueId id) { return id != kAbsent && !graph_[id].typed; };
    if (node.op == nullptr || std::ranges::any_of(node.inputs, is_hidden)) {
      // What the file says of these results was for the old shapes.
      if (std::ranges::any_of(node.inputs, [&](ValueId id) { return changed(id); })) {
        for (const ValueId id : node.outputs) graph_[id].typed = false;
      }
    } else if (changed(node.input(0))) {
      if (node.is("Reshape")) adapt_reshape(node);
      if (node.is("Resize")) adapt_resize(node);
      if (node.is("Slice")) adapt_slice(node);
    }
    check_batch(graph_.add_node(std::move(node)));
  }

  void check_batch(const Node& node) const {
    const bool may_drop = node.is("Reshape") || node.is("Resize") || node.is("Slice") || node.is("Gather");
    if (!may_drop || !graph_[node.output()].typed || !starts_with_batch(node.inputs[0])) return;
    const Shape& before = old_[node.output()].shape;
    const Shape& now = graph_[node.output()].shape;
    const bool takes_one_of_one = batch_->before == 1 && now == before && is_static(now) && element_count(now) > 0;
    const bool moves_batch = node.is("Reshape") && !now.empty() && before[0] == batch_->before &&
                             now[0] != batch_->now && now[0] != kFreeAxis;
    if (takes_one_of_one || moves_batch) {
      invalid_model("it turns {} into {}, which loses the batch", describe(graph_[node.inputs[0]].shape),
                    describe(now));
    }
  }

  void adapt_reshape(Node& node) {
    const ValueId input = node.inputs[0];
    Shape from = old_[input].shape;
    Shape to = old_[node.output()].shape;
    std::optional<Ints> target = stale_numbers(node.inputs[1]);
    if (!target || element_count(from) == 0) return;
    const bool free_batch = assume_batch_of_one(from, to);
    if (!is_static(from) || !is_static(to)) {  // the file's own free axes mean what it says
      if (!starts_with_batch(input) || target->empty() || target->front() != batch_->before) return;
      target->front() = 0;
      node.attributes.erase("allowzero");
      node.inputs[1] = graph_.add_ints(*target);
      return;
    }
    const auto open = static_cast<int>(std::ranges::find(*target, -1) - target->begin());
    std::vector<std::vector<int>> sources(to.size());  // for each axis of the result, the changed axes that it holds
    for (int axis = free_batch ? 1 : 0; axis < rank_of(from); ++axis) {
      if (graph_[input].shape[axis] == from[axis]) continue;
      // Where the batch has been merged with other axes, it comes out in front again.
      const bool leads = batch_ && axis == 0 && !to.empty() && to[0] == batch_->before;
      const std::optional<int> destination = leads ? 0 : follow_axis(from, to, axis, open);
      if (!destination || (leads && !batch_->alone && from[0] != batch_->before)) refuse_reshape(node, *target);
      sources[*destination].push_back(axis);
    }
    ValueIds lengths;
    for (int axis = 0; axis < rank_of(to); ++axis) {
      const std::optional<ValueId> length = add_scaled_length(to[axis], input, sources[axis]);
      if (!length) refuse_reshape(node, *target);
      lengths.push_back(axis == open || (axis == 0 && free_batch) ? graph_.add_ints({(*target)[axis]}) : *length);
    }
    node.inputs[1] = add_list(lengths);
  }

  [[noreturn]] void refuse_reshape(const Node& node, const Ints& target) const {
    invalid_model(
        "its constant shape [{}] was written for {}, and has no single reading for {}; export the model "
        "again at this size",
        fmt::join(target, ", "), describe(old_[node.inputs[0]].shape), describe(graph_[node.inputs[0]].shape));
  }

  void adapt_resize(Node& node) {
    constexpr int kSizesInput = 3;
    const ValueId input = node.inputs[0];
    const Shape& from = old_[input].shape;
    const std::optional<Ints> sizes = stale_numbers(node.input(kSizesInput));
    if (!sizes || sizes->empty()) return;
    const Ints axes = node.attributes.get("axes", identity_permutation(rank_of(from)));
    ValueIds lengths;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const int axis = normalize_axis(axes[i], rank_of(from));
      const int64_t size = (*sizes)[i];
      const bool follows = from[axis] > 0 && (scale_sizes_ || (axis == 0 && size == from[axis]));
      const std::optional<ValueId> scaled = follows ? add_scaled_length(size, input, {axis}) : std::nullopt;
      lengths.push_back(scaled ? *scaled : graph_.add_ints({size}));
    }
    node.inputs[kSizesInput] = add_list(lengths);
  }

  // A Slice that took all of the batch still does.
  void adapt_slice(Node& node) {
    std::optional<Ints> ends = stale_numbers(node.inputs[2]);
    if (!ends || !starts_with_batch(node.inputs[0]) || old_[node.output()].shape[0] != batch_->before) return;
    const Call call(old_, node);
    const Ints axes = call.has(3) ? call.axes(3, call.rank()) : identity_permutation(rank_of(*ends));
    const auto position = std::ranges::find(axes, 0) - axes.begin();
    if (position == std::ssize(axes) || (*ends)[position] < batch_->before || call.ints(1)[position] != 0) return;
    (*ends)[position] = kMaxElements;
    node.inputs[2] = graph_.add_constant(cast(make_tensor(*ends), old_[node.inputs[2]].dtype));
  }

  // A list of one number: `length`, scaled as `axes` of `input` have been. Empty if that is no whole number.
  std::optional<ValueId> add_scaled_length(int64_t length, ValueId input, const std::vector<int>& axes) {
    Shape factors = {length};
    int64_t divisor = 1;
    ValueIds free_lengths;
    for (const int axis : axes) {
      divisor *= old_[input].shape[axis];
      if (graph_[input].shape[axis] != kFreeAxis) {
        factors.push_back(graph_[input].shape[axis]);
      } else {
        free_lengths.push_back(graph_.add("Gather", {graph_.add("Shape", {input}), graph_.add_ints({axis})}));
      }
    }
    const int64_t common = std::gcd(length, divisor);
    factors[0] /= common;
    divisor /= common;
    const int64_t product = element_count(factors);
    if (free_lengths.empty()) {
      return product % divisor == 0 ? std::optional(graph_.add_ints({product / divisor})) : std::nullopt;
    }
    ValueId result = graph_.add_ints({product});
    for (const ValueId factor : free_lengths) result = graph_.add("Mul", {result, factor});
    return graph_.add("Div", {result, graph_.add_ints({divisor})});
  }

  ValueId add_list(const ValueIds& lengths) {
    Ints numbers;
    for (const ValueId id : lengths) {
      if (!graph_[id].constant) return graph_.add("Concat", lengths, {{"axis", 0}});
      numbers.push_back(graph_[id].constant->values<int64_t>()[0]);
    }
    return graph_.add_ints(numbers);
  }

  const Graph& old_;
  Graph graph_;
  std::optional<Batch> batch_;
  bool scale_sizes_;
};

// Constant sizes stay if they can. In a feature pyramid they cannot, and then their ratios stay.
Graph adapt_sizes(const Graph& graph, const std::vector<Shape>& shapes, std::optional<Batch> batch = {}) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.is("Resize"); })) {
    return Adapter(graph, batch, false).run(shapes);
  }
  std::vector<Shape> trial = shapes;  // an axis that becomes free shows no misfit, so it is tried at twice its length
  for (std::size_t i = 0; i < trial.size(); ++i) {
    const Shape& old = graph[graph.inputs[i].value].shape;
    for (std::size_t axis = 0; axis < old.size(); ++axis) {
      if (trial[i][axis] == kFreeAxis && old[axis] != kFreeAxis) trial[i][axis] = old[axis] * (axis > 0 ? 2 : 1);
    }
  }
  bool scale_sizes = false;
  try {
    Adapter(graph, std::nullopt, false).run(trial);
  } catch (const Error&) {
    scale_sizes = true;
  }
  return Adapter(graph, batch, scale_sizes).run(shapes);
}

// `shapes` where `changes(input, axis)`, and else the lengths that the graph's inputs have.
std::vector<Shape> partly(const Graph& graph, std::vector<Shape> shapes, const std::function<bool(int, int)>& changes) {
  for (int input = 0; input < std::ssize(shapes); ++input) {
    for (int axis = 0; axis < rank_of(shapes[input]); ++axis) {
      if (!changes(input, axis)) shapes[input][axis] = graph[graph.inputs[input].value].shape[axis];
    }
  }
  return shapes;
}

// Only static shapes show how a constant is to be read, so all axes that become free do so in the last pass.
Graph adapt(const Graph& graph, const std::vector<Shape>& shapes) {
  std::optional<Batch> batch;
  std::vector<bool> batched(shapes.size());
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Shape& old = graph[graph.inputs[i].value].shape;
    if (old.size() < 2 || old[0] == kFreeAxis || old[0] == shapes[i][0]) continue;
    if (!batch) batch = {old[0], shapes[i][0]};
    batched[i] = old[0] == batch->before && shapes[i][0] == batch->now;
  }
  if (!batch) return adapt_sizes(graph, shapes);
  const auto is_batch = [&](int input, int axis) { return axis == 0 && batched[input]; };
  const auto is_fixed_size = [&](int input, int axis) {
    return !is_batch(input, axis) && shapes[input][axis] != kFreeAxis;
  };
  Graph resized;
  try {
    resized = adapt_sizes(graph, partly(graph, shapes, is_fixed_size));
  } catch (const Error&) {
    if (shapes.size() == 1) throw;
    return adapt_sizes(graph, shapes);  // that axis is no batch, but is tied to another input, as in a matrix product
  }
  const std::vector<Shape> with_batch = partly(resized, shapes, is_batch);
  batch->alone = with_batch == shapes || batch->now != kFreeAxis;
  if (!batch->alone) return adapt_sizes(resized, shapes, batch);
  Graph rebatched = Adapter(resized, batch, false).run(with_batch);
  return with_batch == shapes ? rebatched : adapt_sizes(rebatched, shapes);
}

}  // namespace

Graph reshape_inputs(const Graph& graph, const Shapes& shapes) {
  std::vector<Shape> all;
  for (const Port& port : graph.inputs) all.push_back(graph[port.value].shape);
  std::vector<std::string> changes;
  for (const auto& [name, shape] : shapes) {
    Shape& input = all[find_port(graph.inputs, name, "input")];
    if (shape.size() != input.size() || std::ranges::any_of(shape, [](int64_t n) { return n < kFreeAxis; })) {
      invalid_argument("input '{}' has the shape {}, and cannot take [{}]", name, describe(input),
                       fmt::join(shape, ", "));
    }
    element_count(shape);
    input = shape;
    changes.push_back(fmt::format("'{}' of shape {}", name, describe(shape)));
  }
  try {
    return adapt(graph, all);
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kInvalidArgument : error.kind(),
         "the model cannot take input {}: {}", fmt::join(changes, " with "), error.what());
  }
}

}  // namespace tercel::ir
