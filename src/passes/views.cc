// Gets reshapes and transpositions out of the way, once every value has its final order.
#include "graph/operators/movement.h"
#include "graph/operators/reduction.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// The node that makes `value`, if it only moves numbers, and nothing else reads them.
const Node* sole_move(const Rewriter& rewriter, ValueId value, std::string_view type) {
  const Node* node = rewriter.sole_producer(value, type);
  return node != nullptr && stored_alike(rewriter.call(*node)) ? node : nullptr;
}

// The shortest shape whose axes, taken in runs, give both `a` and `b`.
std::optional<Shape> common_refinement(const Shape& a, const Shape& b) {
  Ints bounds = {1, element_count(a)};
  for (const Shape* shape : {&a, &b}) {
    for (int axis = 0; axis < rank_of(*shape); ++axis) bounds.push_back(element_count(*shape, 0, axis));
  }
  std::ranges::sort(bounds);
  Shape refined;
  for (std::size_t i = 1; i < bounds.size(); ++i) {
    if (bounds[i] % bounds[i - 1] != 0) return std::nullopt;
    if (bounds[i] > bounds[i - 1]) refined.push_back(bounds[i] / bounds[i - 1]);
  }
  return refined;
}

// The axes of `refined` in the order that `permutation` gives to those of `shape`.
Ints refined_permutation(const Shape& refined, const Shape& shape, const Ints& permutation) {
  std::vector<Ints> runs(shape.size());
  for (int axis = 0, next = 0; axis < rank_of(shape); ++axis) {
    for (int64_t length = 1; length < shape[axis]; length *= refined[next++]) runs[axis].push_back(next);
  }
  Ints order;
  for (const int64_t axis : permutation) order.insert(order.end(), runs[axis].begin(), runs[axis].end());
  return order;
}

}  // namespace

bool join_transpositions(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (!node.is("Transpose") || !stored_alike(call) || element_count(call.shape()) == 0) return false;
  const Node* view = sole_move(rewriter, node.inputs[0], "Reshape");
  const Node* first = sole_move(rewriter, (view != nullptr ? view : &node)->inputs[0], "Transpose");
  if (first == nullptr) return false;
  const Shape& between = graph[first->output()].shape;
  const std::optional<Shape> refined = common_refinement(between, call.shape());
  if (!refined || rank_of(*refined) > kMaxRank) return false;
  const Ints back = refined_permutation(*refined, between, inverse(permutation_of(rewriter.call(*first))));
  const Ints permutation = permute(inverse(back), refined_permutation(*refined, call.shape(), permutation_of(call)));
  const ValueId moved = graph.add_transpose(graph.add_reshape(first->inputs[0], permute(*refined, back)), permutation);
  return rewriter.replace(node.output(), graph.add_reshape(moved, call.output().shape));
}

bool postpone_reshape(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Shape& shape = call.output().shape;
  const auto per_axis = [&](ValueId id) {
    return id != kAbsent && graph[id].quantization && graph[id].quantization->per_axis();
  };
  if (node.op->kind != Kind::kElementwise || shape.empty() || std::ranges::any_of(node.inputs, per_axis) ||
      per_axis(node.output())) {
    return false;
  }
  for (const int side : data_inputs(node)) {
    const Node* view = call.shape(side) == shape ? sole_move(rewriter, node.inputs[side], "Reshape") : nullptr;
    const Node* before = view != nullptr ? rewriter.sole_producer(view->inputs[0]) : nullptr;
    if (before == nullptr || (!before->op->macs && before->op->kind != Kind::kElementwise)) continue;
    const Shape& earlier = graph[view->inputs[0]].shape;
    // Every other input must be of the same shape, or vary only along a last axis that the reshape leaves alone.
    const auto fits = [&](int i) {
      const int64_t count = element_count(call.shape(i));
      return call.shape(i) == shape || count == 1 ||
             (!earlier.empty() && count == call.shape(i).back() && count == earlier.back());
    };
    if (!std::ranges::all_of(data_inputs(node), fits)) continue;
    ValueIds inputs = node.inputs;
    for (const int i : data_inputs(node)) {
      const int64_t count = element_count(call.shape(i));
      const Shape wanted = call.shape(i) == shape ? earlier : count == 1 ? Shape{} : Shape{count};
      if (const Node* other = rewriter.producer(inputs[i], "Reshape");
          other != nullptr && stored_alike(rewriter.call(*other))) {
        inputs[i] = other->inputs[0];
      }
      const Value& value = graph[inputs[i]];
      inputs[i] = value.constant ? graph.add_constant(reshape(*value.constant, wanted), value.quantization)
                                 : graph.add_reshape(inputs[i], wanted);
    }
    return rewriter.replace(node.output(), graph.add_reshape(rewriter.add_copy(node, inputs)[0], shape));
  }
  return false;
}

bool reduce_neighbours_only(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (!node.type().starts_with("Reduce") || !parameters_known(call) || !is_plain_float(call) ||
      element_count(call.shape()) == 0 || split_at(call.shape(), reduced_axes(call))) {
    return false;
  }
  const Ints axes = reduced_axes(call);
  ValueId result = node.inputs[0];
  for (auto first = axes.begin(); first != axes.end();) {
    auto end = first + 1;
    while (end != axes.end() && *end == end[-1] + 1) ++end;
    result = graph.add(node.type(), {result, graph.add_ints({std::exchange(first, end), end})});
  }
  return rewriter.replace(node.output(), graph.add_reshape(result, call.output().shape));
}

}  // namespace tercel::ir
