// Finds activation functions that exporters have spelled out.
#include "passes/passes.h"

namespace tercel::ir {
namespace {

bool is_close(float a, float b) { return std::abs(a - b) <= 2e-6F * std::abs(b); }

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

  // The activation that x * gate is, if any.
  std::string_view gated(ValueId x, ValueId gate) const {
    const Node* node = made_by(gate, {});
    if (node == nullptr) return {};
    if (const Node* softplus = made_by(node->inputs[0], "Softplus");
        node->is("Tanh") && softplus != nullptr && softplus->inputs[0] == x)
      return "Mish";
    if (node->inputs[0] != x) return {};
    if (node->is("Sigmoid")) return "Swish";
    const UnaryFunction function = node->is("HardSigmoid") ? node->op->unary(rewriter_.call(*node)) : UnaryFunction{};
    return is_close(function.alpha, 1.F / 6) && function.beta == 0.5F ? "HardSwish" : "";
  }

 private:
  const Rewriter& rewriter_;
};

}  // namespace

bool recognize_activations(Rewriter& rewriter, const Node& node) {
  if ((!node.is("Mul") && !node.is("Div") && !node.is("Pow")) || !is_plain_float(rewriter.call(node))) return false;
  Graph& graph = rewriter.graph();
  const Matcher matcher(rewriter);
  const auto becomes = [&](std::string_view type, ValueIds inputs, Attributes attributes = {}) {
    const Shape& shape = graph[node.output()].shape;  // a constant of one element may have added axes
    return rewriter.replace(node.output(),
                            graph.add_reshape(graph.add(type, std::move(inputs), std::move(attributes)), shape));
  };
  if (node.is("Pow")) {
    const std::optional<float> exponent = constant_number(graph[node.inputs[1]]);
    return (exponent == 2.F && becomes("Mul", {node.inputs[0], node.inputs[0]})) ||
           (exponent == 0.5F && becomes("Sqrt", {node.inputs[0]}));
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
  }
  return false;
}

}  // namespace tercel::ir
