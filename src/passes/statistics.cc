// Finds the normalizations and softmaxes that exporters have spelled out.
#include "graph/operators/reduction.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// A value, and the axes along which something is worked out from it.
struct Lines {
  ValueId x = kAbsent;
  Ints axes;
  bool operator==(const Lines&) const = default;
};

// 1 / sqrt(variance + epsilon), or the root itself.
struct Deviation {
  Lines lines;
  float epsilon = 0;
};

class StatisticsMatcher {
 public:
  explicit StatisticsMatcher(const Rewriter& rewriter) : rewriter_(rewriter), graph_(rewriter.graph()) {}

  // The inputs of the node that makes `value`, if it is of that type and sees no quantized numbers. Else absent ones.
  std::pair<ValueId, ValueId> operands(ValueId value, std::string_view type) const {
    const Node* node = rewriter_.producer(value, type);
    if (node == nullptr || graph_[value].quantization) return {kAbsent, kAbsent};
    return operands(*node);
  }
  std::pair<ValueId, ValueId> operands(const Node& node) const {
    const auto plain = [&](ValueId id) { return id == kAbsent || graph_[id].quantization ? kAbsent : id; };
    return {plain(node.input(0)), plain(node.input(1))};
  }

  std::optional<Lines> reduction(ValueId value, std::string_view type) const {
    const ValueId x = operands(value, type).first;
    if (x == kAbsent || graph_[x].rank() != graph_[value].rank()) return std::nullopt;
    const Call call = rewriter_.call(*rewriter_.producer(value));
    if (!parameters_known(call) || reduced_axes(call).empty()) return std::nullopt;
    return Lines{x, reduced_axes(call)};
  }

  // Where `value` is x less that reduction of x.
  std::optional<Lines> shifted(ValueId value, std::string_view type) const {
    const auto [x, shift] = operands(value, "Sub");
    const std::optional<Lines> lines = reduction(shift, type);
    return lines && lines->x == x ? lines : std::nullopt;
  }

  std::optional<Deviation> deviation(ValueId value) const {
    const auto [a, b] = operands(operands(value, "Sqrt").first, "Add");
    for (const auto& [variance, addend] : {std::pair(a, b), {b, a}}) {
      const std::optional<Lines> squares = reduction(variance, "ReduceMean");
      const std::optional<float> epsilon = addend != kAbsent ? constant_number(graph_[addend]) : std::nullopt;
      if (!squares || !epsilon) continue;
      const auto [left, right] = operands(squares->x, "Mul");
      const std::optional<Lines> lines = left == right ? shifted(left, "ReduceMean") : std::nullopt;
      if (lines && lines->axes == squares->axes) return Deviation{*lines, *epsilon};
    }
    return std::nullopt;
  }

  std::optional<Deviation> inverse_deviation(ValueId value) const {
    const auto [one, root] = operands(value, "Div");
    return deviation(one != kAbsent && constant_number(graph_[one]) == 1.F ? root
                                                                           : operands(value, "Reciprocal").first);
  }

  // The factor beside `x` in the product `value`.
  ValueId beside(ValueId value, ValueId x) const {
    const auto [a, b] = operands(value, "Mul");
    return a == x ? b : b == x ? a : kAbsent;
  }

  // Where `value` is the sum of exp(x - max(x)) along one axis.
  std::optional<Lines> sum_of_powers(ValueId value) const {
    const std::optional<Lines> powers = reduction(value, "ReduceSum");
    const std::optional<Lines> lines = powers ? shifted(operands(powers->x, "Exp").first, "ReduceMax") : std::nullopt;
    return lines && lines->axes == powers->axes && lines->axes.size() == 1 ? lines : std::nullopt;
  }

 private:
  const Rewriter& rewriter_;
  const Graph& graph_;
};

ValueId add_normalize(Graph& graph, const Deviation& deviation) {
  return graph.add("Normalize", {deviation.lines.x, graph.add_ints(deviation.lines.axes)},
                   {{"epsilon", deviation.epsilon}});
}

// (x - mean) / deviation.
ValueId match_normalization(const StatisticsMatcher& matcher, Graph& graph, const Node& node) {
  const auto [a, b] = matcher.operands(node);
  for (const auto& [centred, factor] : {std::pair(a, b), {b, a}}) {
    const std::optional<Deviation> deviation = node.is("Mul") ? matcher.inverse_deviation(factor)
                                               : factor == b  ? matcher.deviation(factor)
                                                              : std::nullopt;
    if (deviation && matcher.shifted(centred, "ReduceMean") == deviation->lines)
      return add_normalize(graph, *deviation);
  }
  return kAbsent;
}

// x * factor + (offset - mean * factor), where factor = scale / deviation, as TensorFlow writes it.
ValueId match_distributed_normalization(const StatisticsMatcher& matcher, Graph& graph, ValueId product, ValueId rest) {
  const auto [offset, of_mean] = matcher.operands(rest, "Sub");
  const auto [a, b] = matcher.operands(product, "Mul");
  for (const auto& [x, factor] : {std::pair(a, b), {b, a}}) {
    const auto [c, d] = matcher.operands(factor, "Mul");
    for (const auto& [inverse, scale] : {std::pair(c, d), {d, c}}) {
      const std::optional<Deviation> deviation = matcher.inverse_deviation(inverse);
      if (deviation && deviation->lines.x == x && offset != kAbsent && scale != kAbsent &&
          matcher.reduction(matcher.beside(of_mean, factor), "ReduceMean") == deviation->lines) {
        return graph.add("Add", {graph.add("Mul", {add_normalize(graph, *deviation), scale}), offset});
      }
    }
  }
  return kAbsent;
}

ValueId match_softmax(const StatisticsMatcher& matcher, Graph& graph, const Node& node) {
  const auto [a, b] = matcher.operands(node);
  const bool logarithm = node.is("Sub");
  const std::optional<Lines> lines = matcher.sum_of_powers(logarithm ? matcher.operands(b, "Log").first : b);
  if (!lines || matcher.shifted(logarithm ? a : matcher.operands(a, "Exp").first, "ReduceMax") != lines) return kAbsent;
  return graph.add(logarithm ? "LogSoftmax" : "Softmax", {lines->x}, {{"axis", lines->axes[0]}});
}

// PyTorch's attention turns the NaN of a wholly masked row into 0. With no infinity in the mask, there is no such row.
ValueId match_needless_guard(const StatisticsMatcher& matcher, const Rewriter& rewriter, const Node& where) {
  const Graph& graph = rewriter.graph();
  const ValueId weights = where.inputs[2];
  if (matcher.operands(where.inputs[0], "IsNaN").first != weights) return kAbsent;
  ValueId scores = matcher.operands(weights, "Softmax").first;
  if (const auto [sum, mask] = matcher.operands(scores, "Add"); mask != kAbsent && graph[mask].constant) {
    if (std::ranges::all_of(to_vector<float>(*graph[mask].constant), [](float x) { return std::isfinite(x); }))
      scores = sum;
  }
  return rewriter.producer(scores, "MatMul") != nullptr ? weights : kAbsent;
}

// A Normalize over the last axes of a view is taken over those of what it views, which may then be in any order.
ValueId normalize_before_view(const Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const Node* view = rewriter.producer(node.inputs[0]);
  const Ints axes = reduced_axes(call);
  if (view == nullptr || view->op->kind != Kind::kView || axes.front() != call.rank() - rank_of(axes)) return kAbsent;
  const Shape& shape = graph[view->inputs[0]].shape;
  const int64_t count = element_count(call.shape(), static_cast<int>(axes.front()), call.rank());
  Ints covered;
  for (int first = rank_of(shape); first-- > 0;) {
    covered.insert(covered.begin(), first);
    if (element_count(shape, first, rank_of(shape)) != count) continue;
    if (covered.size() <= axes.size()) break;
    return graph.add_reshape(graph.add("Normalize", {view->inputs[0], graph.add_ints(covered)}, node.attributes),
                             call.shape());
  }
  return kAbsent;
}

}  // namespace

bool recognize_statistics(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  if (!is_float(graph[node.output()].dtype)) return false;
  const StatisticsMatcher matcher(rewriter);
  ValueId found = kAbsent;
  if (node.is("Div") || node.is("Sub")) found = match_softmax(matcher, graph, node);
  if (found == kAbsent && (node.is("Div") || node.is("Mul"))) found = match_normalization(matcher, graph, node);
  if (node.is("Add")) found = match_distributed_normalization(matcher, graph, node.inputs[0], node.inputs[1]);
  if (node.is("Where")) found = match_needless_guard(matcher, rewriter, node);
  if (node.is("Normalize")) found = normalize_before_view(rewriter, node);
  const Shape& shape = graph[node.output()].shape;  // a constant may have added axes
  return found != kAbsent && element_count(graph[found].shape) == element_count(shape) &&
         rewriter.replace(node.output(), graph.add_reshape(found, shape));
}

}  // namespace tercel::ir
