// Finds activation functions that exporters have spelled out.
#include "passes/passes.h"

namespace tercel::ir {
namespace {

bool is_close(float a, float b) { return std::abs(a - b) <= 2e-6F * std::abs(b); }

// scale * x + offset.
struct Affine {
  ValueId x;
  float scale = 1;
  float offset = 0;
};

// Coefficients, from the constant term up.
using Cubic = std::array<float, 4>;

std::optional<Cubic> combine(const Node& node, const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!node.is("Mul")) {
      if (node.is("Div") && i > 0 && b[i] != 0) return std::nullopt;
      result[i] = node.is("Div") ? a[i] / b[0] : node.is("Add") ? a[i] + b[i] : a[i] - b[i];
      continue;
    }
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (i + j < result.size()) {
        result[i + j] += a[i] * b[j];
      } else if (a[i] != 0 && b[j] != 0) {
        return std::nullopt;
      }
    }
  }
  return result;
}

bool is_arithmetic(const Node& node) { return node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div"); }

// An activation, times a number.
struct Scaled {
  std::string_view type;
  Attributes attributes;
  float scale = 1;
};

class Matcher {
 public:
  explicit Matcher(const Rewriter& rewriter) : rewriter_(rewriter) {}

  const Node* made_by(ValueId value, std::string_view type) const {
    const Node* node = rewriter_.sole_producer(value, type);
    return node != nullptr && is_plain_float(rewriter_.call(*node)) ? node : nullptr;
  }

  // x, where `node` is `type` of x and `number`, in either order unless it is a Div.
  ValueId operand_beside(const Node* node, std::string_view type, float number) const {
    for (int side = 0; node != nullptr && node->is(type) && side < (node->is("Div") ? 1 : 2); ++side) {
      const std::optional<float> other = constant_number(rewriter_.graph()[node->inputs[1 - side]]);
      if (other && is_close(*other, number)) return node->inputs[side];
    }
    return kAbsent;
  }

  // x, where `node` is x / 6.
  ValueId sixfold_of(const Node& node) const {
    return node.is("Div") ? operand_beside(&node, "Div", 6) : operand_beside(&node, "Mul", 1.F / 6);
  }

  // x, where `value` is clip(x + 3, 0, 6).
  ValueId under_relu6_of_plus_3(ValueId value) const {
    const Node* clip = made_by(value, "Clip");
    if (clip == nullptr || !parameters_known(rewriter_.call(*clip))) return kAbsent;
    const UnaryFunction bounds = clip->op->unary(rewriter_.call(*clip));
    return bounds.alpha == 0 && bounds.beta == 6 ? operand_beside(made_by(clip->inputs[0], "Add"), "Add", 3) : kAbsent;
  }

  // `value` as a polynomial in `x`.
  std::optional<Cubic> cubic_in(ValueId x, ValueId value, int depth = 6) const {
    if (value == x) return Cubic{0, 1};
    if (const std::optional<float> number = constant_number(rewriter_.graph()[value])) return Cubic{*number};
    const Node* node = rewriter_.producer(value);
    if (depth == 0 || node == nullptr || !is_plain_float(rewriter_.call(*node)) ||
        (!is_arithmetic(*node) && !node->is("Neg"))) {
      return std::nullopt;
    }
    const std::optional<Cubic> a = node->is("Neg") ? Cubic{} : cubic_in(x, node->inputs[0], depth - 1);
    const std::optional<Cubic> b = a ? cubic_in(x, node->inputs.back(), depth - 1) : std::nullopt;
    return a && b ? combine(*node, *a, *b) : std::nullopt;
  }

  // Looks back past the operations with single numbers that only `value` needs.
  Affine peel(ValueId value) const {
    ValueId x = value;
    for (int depth = 0; depth < 3; ++depth) {
      const Node* node = made_by(x, {});
      if (node == nullptr || !is_arithmetic(*node)) break;
      const int side = constant_number(rewriter_.graph()[node->inputs[0]]) ? 1 : 0;
      if (!constant_number(rewriter_.graph()[node->inputs[1 - side]]) || (side == 1 && node->is("Div"))) break;
      x = node->inputs[side];
    }
    const std::optional<Cubic> line = cubic_in(x, value);
    return line ? Affine{x, (*line)[1], (*line)[0]} : Affine{value};
  }

  // What x * gate is, where the gate is a sigmoid, a tanh or an erf of a polynomial in x.
  std::optional<Scaled> smoothly_gated(ValueId x, ValueId gate) const {
    const Affine outer = peel(gate);
    const Node* node = made_by(outer.x, {});
    const std::optional<Cubic> inner = node != nullptr && node->op->unary ? cubic_in(x, node->inputs[0]) : std::nullopt;
    if (!inner || (*inner)[0] != 0 || (*inner)[2] != 0) return std::nullopt;
    const float linear = (*inner)[1];
    const float cubic = (*inner)[3];
    if (node->is("Sigmoid") && outer.offset == 0 && cubic == 0)
      return Scaled{"Swish", {{"alpha", linear}}, outer.scale};
    if (!is_close(linear < 0 ? -outer.scale : outer.scale, outer.offset)) return std::nullopt;
    if (node->is("Erf") && is_close(std::abs(linear), 0.70710678F) && cubic == 0)
      return Scaled{"Gelu", {}, 2 * outer.offset};
    if (node->is("Tanh") && is_close(std::abs(linear), 0.79788456F) && is_close(cubic / linear, 0.044715F)) {
      return Scaled{"Gelu", {{"approximate", "tanh"}}, 2 * outer.offset};
    }
    return std::nullopt;
  }

  // The activation that x * gate is, if any.
  std::string_view gated(ValueId x, ValueId gate) const {
    const Node* node = made_by(gate, {});
    if (node == nullptr) return {};
    if (const Node* softplus = made_by(node->inputs[0], "Softplus");
        node->is("Tanh") && softplus != nullptr && softplus->inputs[0] == x)
      return "Mish";
    if (node->inputs[0] != x) return {};

    const UnaryFunction function = node->is("HardSigmoid") ? node->op->unary(rewriter_.call(*node)) : UnaryFunction{};
    return is_close(function.alpha, 1.F / 6) && function.beta == 0.5F ? "HardSwish" : "";
  }

 private:
  const Rewriter& rewriter_;
};

// Absent where only Pow itself gives the right answer for negative numbers.
ValueId spelled_power(Graph& graph, ValueId x, float exponent) {
  if (exponent == 1) return x;
  if (exponent == 0.5F) return graph.add("Sqrt", {x});
  if (exponent == -0.5F || exponent == -1 || exponent == -2)
    return graph.add("Reciprocal", {spelled_power(graph, x, -exponent)});
  if (exponent == 2 || exponent == 3 || exponent == 4)
    return graph.add("Mul", {spelled_power(graph, x, exponent - 1), x});
  if (!std::isfinite(exponent) || exponent == std::floor(exponent)) return kAbsent;
  return graph.add("Exp", {graph.add("Mul", {graph.add("Log", {x}), graph.add_scalar(exponent)})});
}

}  // namespace

bool recognize_activations(Rewriter& rewriter, const Node& node) {
  if ((!node.is("Mul") && !node.is("Div") && !node.is("Pow")) || !is_plain_float(rewriter.call(node))) return false;
  Graph& graph = rewriter.graph();
  const Matcher matcher(rewriter);
  const auto gives = [&](ValueId value) {  // a constant of one element may have added axes
    return value != kAbsent && rewriter.replace(node.output(), graph.add_reshape(value, graph[node.output()].shape));
  };
  const auto becomes = [&](std::string_view type, ValueIds inputs, Attributes attributes = {}) {
    return gives(graph.add(type, std::move(inputs), std::move(attributes)));
  };
  if (node.is("Pow")) {
    const auto& exponent = graph[node.inputs[1]].constant;
    return exponent && exponent->size() == 1 &&
           gives(spelled_power(graph, node.inputs[0], to_vector<float>(*exponent)[0]));
  }
  const ValueId sixfold = matcher.sixfold_of(node);
  if (const ValueId x = matcher.under_relu6_of_plus_3(sixfold); x != kAbsent)
    return becomes("HardSigmoid", {x}, {{"alpha", 1.F / 6}, {"beta", 0.5F}});
  const Node* product = matcher.made_by(sixfold, "Mul");
  for (int side = 0; side < 2; ++side) {
    if (product != nullptr && matcher.under_relu6_of_plus_3(product->inputs[1 - side]) == product->inputs[side]) {
      return becomes("HardSwish", {product->inputs[side]});
    }
    const std::string_view type = node.is("Mul") ? matcher.gated(node.inputs[side], node.inputs[1 - side]) : "";
    if (!type.empty()) return becomes(type, {node.inputs[side]});
    const Affine factor = matcher.peel(node.inputs[side]);
    if (const auto found = node.is("Mul") && factor.offset == 0
                               ? matcher.smoothly_gated(factor.x, node.inputs[1 - side])
                               : std::nullopt) {
      const ValueId result = graph.add(found->type, {factor.x}, found->attributes);
      const float scale = factor.scale * found->scale;
      return gives(scale == 1 ? result : graph.add("Mul", {result, graph.add_scalar(scale)}));
    }
  }
  return false;
}

}  // namespace tercel::ir
