// Elementwise functions and reductions that are composed from others.
#include <limits>

#include "base/tensor.h"
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

constexpr double kInfinite = std::numeric_limits<double>::infinity();

Term root(Term x) { return x.apply("Sqrt"); }
Term magnitude(Term x) { return x.apply("Abs"); }

// The formulas keep their precision near zero, where the textbook ones cancel.
Term hyperbolic_sine(Term x) { return (x.apply("Expm1") - x.apply("Neg").apply("Expm1")) * 0.5; }
Term hyperbolic_cosine(Term x) { return (x.apply("Exp") + x.apply("Neg").apply("Exp")) * 0.5; }
Term inverse_hyperbolic_sine(Term x) {
  const Term size = magnitude(x);
  const Term inverse = size.apply("Reciprocal");
  return x.apply("Sign") * (size + size / (inverse + root(inverse * inverse + 1))).apply("Log1p");
}
Term inverse_hyperbolic_cosine(Term x) { return (x - 1 + root(x - 1) * root(x + 1)).apply("Log1p"); }

Converter function_of_one(Term (*function)(Term)) {
  return in_float32([function](NodeContext& node) { return ValueIds{function(node.input(0))}; });
}

ValueIds convert_celu(NodeContext& node) {
  const float alpha = node.take("alpha", 1.F);
  return {(node.input(0) / alpha).apply("Elu") * alpha};
}

ValueIds convert_shrink(NodeContext& node) {
  const Term x = node.input(0);
  return {(magnitude(x) > node.take("lambd", 0.5F)).choose(x - x.apply("Sign") * node.take("bias", 0.F), x.number(0))};
}

ValueIds convert_thresholded_relu(NodeContext& node) {
  const Term x = node.input(0);
  return {(x > node.take("alpha", 1.F)).choose(x, x.number(0))};
}

ValueIds convert_is_infinite(NodeContext& node) {
  const Term x = node.input(0);
  const auto is = [&](std::string_view wanted, double infinity) {
    return equal(x, x.number(node.take_flag(wanted, true) ? infinity : std::nan("")));
  };
  const Term positive = is("detect_positive", kInfinite);
  return {positive.apply("Or", {is("detect_negative", -kInfinite)})};
}

ValueIds convert_bitwise_not(NodeContext& node) {
  return {node.input(0).apply("Xor", {node.integer(-1).cast(node.input(0).dtype())})};
}

ValueIds convert_gated_unit(NodeContext& node) {
  return {node.input(0).apply(node.type == "SwiGLU" ? "Swish" : "Gelu", {}, node.take_all()) * node.input(1)};
}

ValueIds convert_biased_gelu(NodeContext& node) {
  const Term x = node.has(1) ? node.input(0) + node.input(1) : node.input(0);
  return {x.apply("Gelu", {}, {{"approximate", node.type == "FastGelu" ? "tanh" : "none"}})};
}

ValueIds convert_quick_gelu(NodeContext& node) {
  return {node.input(0).apply("Swish", {}, {{"alpha", node.take("alpha", 1.702F)}})};
}

ValueIds convert_variadic(NodeContext& node) {
  const bool sums = node.type == "Sum" || node.type == "Mean";
  Term result = node.input(0);
  for (std::size_t i = 1; i < node.stored_inputs.size(); ++i)
    result = result.apply(sums ? "Add" : node.type, {node.input(i)});
  return {node.type == "Mean" ? result / node.stored_inputs.size() : result};
}

// In training mode, only a seed can make the result the same on every run.
ValueIds convert_dropout(NodeContext& node) {
  node.attributes.erase("ratio");
  const Term x = node.input(0);
  const std::optional<Tensor> training = node.has(2) ? node.contents(node.input(2)) : make_scalar(false);
  if (training && to_vector<int>(*training) == std::vector{0}) {
    node.attributes.erase("seed");
    if (node.outputs_read == 1) return {node.stored(0)};
    return {x, x.number(1).cast(node.opset < 10 ? x.dtype() : DType::kBool).apply("Expand", {x.lengths()})};
  }
  if (!node.attributes.has("seed")) unsupported("it is in training mode; export the model in evaluation mode");
  const Term ratio = node.input(2).choose(node.has(1) ? node.input(1).cast(x.dtype()) : x.number(0.5), x.number(0));
  const Term kept = x.apply("SeededNoise", {}, node.take_all()) >= ratio.cast(DType::kFloat64);
  return {kept.choose(x / (1 - ratio), x.number(0)), kept};
}

// after(the sum of before(x)).
Converter sum_between(Term (*before)(Term), std::string_view after) {
  return in_float32([=](NodeContext& node) {
    node.move_to_input("axes", 1);
    const Term sum = before(node.input(0)).apply("ReduceSum", {node.optional_input(1)}, node.take_all());
    if (after.empty()) return ValueIds{sum};
    return ValueIds{is_float(sum.dtype()) ? sum.apply(after)
                                          : sum.cast(DType::kFloat64).apply(after).cast(sum.dtype())};
  });
}

ValueIds convert_log_sum_exp(NodeContext& node) {
  node.move_to_input("axes", 1);
  const Term x = node.input(0);
  const ValueId axes = node.optional_input(1);
  const ir::Attributes attributes = node.take_all();
  const Term greatest =
      x.apply("ReduceMax", {axes}, {{"noop_with_empty_axes", attributes.integer("noop_with_empty_axes", 0)}});
  const Term shift = (magnitude(greatest) < kInfinite).choose(greatest, x.number(0));
  return {(x - shift).apply("Exp").apply("ReduceSum", {axes}, attributes).apply("Log") +
          shift.apply("ReduceMax", {axes}, attributes)};
}

ValueIds convert_softmax(NodeContext& node) { return {add_softmax(node, node.type, node.input(0), node.opset)}; }

// Older opsets take all axes from `axis` on as one.
template <class AlongAxis>
Term over_softmax_axes(NodeContext& node, Term x, int64_t opset, const AlongAxis& along_axis) {
  const int axis = node.take_axis(opset < 13 ? 1 : -1);
  if (opset >= 13 || axis == x.rank() - 1) return along_axis(x, axis);
  return along_axis(x.apply("Flatten", {}, {{"axis", axis}}), 1).reshape({x.lengths()});
}

ValueIds convert_hardmax(NodeContext& node) {
  return {over_softmax_axes(node, node.input(0), node.opset, [](Term x, int axis) {
    return equal(x.apply("ArgMax", {}, {{"axis", axis}}), x.positions(axis)).cast(x.dtype());
  })};
}

ValueIds convert_loss(NodeContext& node) {
  const Term scores =
      node.type == "SoftmaxCrossEntropyLoss" ? node.input(0).apply("LogSoftmax", {}, {{"axis", 1}}) : node.input(0);
  const Term labels = node.input(1).cast(DType::kInt64);
  const Term ignored = equal(labels, node.integer(node.take_integer("ignore_index", -kMaxElements)));
  const Term classes = ignored.choose(labels.number(0), labels);
  const Term zero = scores.number(0);
  const Term weights = ignored.choose(zero, node.has(2) ? node.input(2).apply("Gather", {classes}) : scores.number(1));
  const Term picked = scores.apply("GatherElements", {classes.unsqueeze({1})}, {{"axis", 1}}).squeeze({1});
  const Term losses = ignored.choose(zero, picked.apply("Neg") * weights);
  const auto total = [](Term x) { return x.apply("ReduceSum", {}, {{"keepdims", 0}}); };
  const int reduction = node.take_choice("reduction", {"mean", "sum", "none"});
  return {reduction == 0 ? total(losses) / total(weights) : reduction == 1 ? total(losses) : losses, scores};
}

}  // namespace

ValueId add_softmax(NodeContext& node, std::string_view type, Term input, int64_t opset) {
  return over_softmax_axes(node, input, opset, [&](Term x, int axis) { return x.apply(type, {}, {{"axis", axis}}); });
}

void add_arithmetic_converters(Converters& converters) {
  const auto square = [](Term x) { return x * x; };
  converters.insert({
      {"Acos", function_of_one([](Term x) { return root((1 - x) / (1 + x)).apply("Atan") * 2; })},
      {"Acosh", function_of_one(inverse_hyperbolic_cosine)},
      {"Asin", function_of_one([](Term x) { return (x / root((1 - x) * (1 + x))).apply("Atan"); })},
      {"Asinh", function_of_one(inverse_hyperbolic_sine)},
      {"Atanh", function_of_one([](Term x) { return (x.apply("Log1p") - x.apply("Neg").apply("Log1p")) * 0.5; })},
      {"BitwiseNot", convert_bitwise_not},
      {"Celu", in_float32(convert_celu)},
      {"Cosh", function_of_one(hyperbolic_cosine)},
      {"Dropout", convert_dropout},
      {"GeGLU", convert_gated_unit},
      {"Hardmax", convert_hardmax},
      {"IsInf", convert_is_infinite},
      {"LogSoftmax", convert_softmax},
      {"Max", convert_variadic},
      {"Mean", convert_variadic},
      {"Min", convert_variadic},
      {"NegativeLogLikelihoodLoss", convert_loss},
      {"ReduceL1", sum_between(magnitude, {})},
      {"ReduceL2", sum_between(square, "Sqrt")},
      {"ReduceLogSum", sum_between([](Term x) { return x; }, "Log")},
      {"ReduceLogSumExp", convert_log_sum_exp},
      {"ReduceSumSquare", sum_between(square, {})},
      {"Shrink", in_float32(convert_shrink)},
      {"Sinh", function_of_one(hyperbolic_sine)},
      {"Softmax", convert_softmax},
      {"SoftmaxCrossEntropyLoss", convert_loss},
      {"Softsign", function_of_one([](Term x) { return x / (magnitude(x) + 1); })},
      {"Sum", convert_variadic},
      {"SwiGLU", convert_gated_unit},
      {"Tan", function_of_one([](Term x) { return x.apply("Sin") / x.apply("Cos"); })},
      {"ThresholdedRelu", in_float32(convert_thresholded_relu)},
      {"com.microsoft.BiasGelu", convert_biased_gelu},
      {"com.microsoft.FastGelu", convert_biased_gelu},
      {"com.microsoft.QuickGelu", convert_quick_gelu},
  });
}

}  // namespace tercel::onnx
