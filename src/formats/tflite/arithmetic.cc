// TFLite's elementwise operators, reductions and normalizations.
#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

Converter direct(std::string_view type) {
  return [type](const NodeContext& node) { return node.finish(type, node.inputs); };
}

Converter composed(ValueId (*add)(ir::Graph&, ValueId, ValueId)) {
  return [add](const NodeContext& node) { return node.finish(add(node.graph, node.input(0), node.input(1))); };
}

Converter with_activation(std::string_view type, const schema::OneByte* (schema::Operator::*options_of)() const) {
  return [=](const NodeContext& node) {
    const schema::OneByte* options = (node.op.*options_of)();
    return node.finish(type, node.inputs, {}, options != nullptr ? options->value() : 0);
  };
}

Converter clip(float low, float high) {
  return [=](const NodeContext& node) {
    return node.finish("Clip", {node.input(0), node.graph.add_scalar(low), node.graph.add_scalar(high)});
  };
}

// TFLite lets an axis be listed twice.
ValueId distinct_axes(const NodeContext& node) {
  Ints axes = node.constant_ints(1);
  for (int64_t& axis : axes) axis = normalize_axis(axis, rank_of(node.shape()));
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return node.graph.add_ints(axes);
}

Converter reduction(std::string_view type) {
  return [type](const NodeContext& node) {
    const schema::Flags* options = node.op.options_as_Reducer();
    const bool keep = options != nullptr && options->first();
    if (node.graph[node.input(0)].dtype == DType::kBool) {
      return ValueIds{add_logical_reduction(node.graph, type, node.input(0), distinct_axes(node), keep)};
    }
    return node.finish(type, {node.input(0), distinct_axes(node)},
                       {{"keepdims", keep ? 1 : 0}, {"noop_with_empty_axes", 1}});
  };
}

ValueIds convert_sum_of_inputs(const NodeContext& node) {
  ValueId sum = node.input(0);
  for (std::size_t i = 1; i < node.inputs.size(); ++i) sum = node.graph.add("Add", {sum, node.input(i)});
  return node.finish(sum);
}

ValueIds convert_cumulative_sum(const NodeContext& node) {
  const schema::Flags* options = node.op.options_as_Cumsum();
  return node.finish("CumSum", node.inputs,
                     {{"exclusive", options != nullptr && options->first() ? 1 : 0},
                      {"reverse", options != nullptr && options->second() ? 1 : 0}});
}

ValueIds convert_not_equal(const NodeContext& node) {
  return node.finish("Not", {node.graph.add("Equal", node.inputs)});
}

// A condition of one axis chooses whole rows.
ValueIds convert_select(const NodeContext& node) {
  ValueId condition = node.input(0);
  for (int axis = 1; node.shape(0).size() == 1 && axis < rank_of(node.shape(1)); ++axis) {
    condition = node.graph.add("Unsqueeze", {condition, node.graph.add_ints({axis})});
  }
  return node.finish("Where", {condition, node.input(1), node.input(2)});
}

// Rounds to a grid from `min` to `max`, shifted so that zero is on it.
ValueIds convert_fake_quantization(const NodeContext& node) {
  const auto& options = required(node.op.options_as_FakeQuant());
  if (options.bits() < 2 || options.bits() > 16 || !(options.min() < options.max()))
    invalid_model("its range is empty");
  if (options.narrow_range()) unsupported("a narrow range is not supported");
  const auto steps = static_cast<float>((1 << options.bits()) - 1);
  const float scale = (options.max() - options.min()) / steps;
  const float zero = std::round(std::clamp(-options.min() / scale, 0.F, steps));
  ir::Graph& graph = node.graph;
  const ValueId whole = graph.add("Round", {graph.add("Div", {node.input(0), graph.add_scalar(scale)})});
  return node.finish("Mul", {graph.add("Clip", {whole, graph.add_scalar(-zero), graph.add_scalar(steps - zero)}),
                             graph.add_scalar(scale)});
}

Converter arg_extreme(std::string_view type) {
  return [type](const NodeContext& node) {
    return node.finish(node.graph.add(type, {node.input(0)}, {{"axis", node.constant_integer(1)}, {"keepdims", 0}}));
  };
}

ValueIds convert_storage(const NodeContext& node) { return node.finish(node.input(0)); }

ValueIds convert_cast(const NodeContext& node) {
  const ir::Value& wanted = node.graph[node.output()];
  const ValueId plain = add_cast(node.graph, as_plain(node.graph, node.input(0)), wanted.dtype);
  return {wanted.quantization ? as_quantized(node.graph, plain, *wanted.quantization) : plain};
}

ValueIds convert_softmax(const NodeContext& node) {
  const float beta = required(node.op.options_as_Softmax()).value();
  return node.finish("Softmax",
                     {beta == 1 ? node.input(0) : node.graph.add("Mul", {node.input(0), node.graph.add_scalar(beta)})});
}

ValueIds convert_leaky_relu(const NodeContext& node) {
  return node.finish("LeakyRelu", node.inputs, {{"alpha", required(node.op.options_as_LeakyRelu()).value()}});
}

ValueIds convert_gelu(const NodeContext& node) {
  const schema::Flags* options = node.op.options_as_Gelu();
  return node.finish("Gelu", node.inputs, {{"approximate", options != nullptr && options->first() ? "tanh" : "none"}});
}

ValueIds convert_square(const NodeContext& node) {
  const ValueId x = node.inputs.size() == 2 ? node.graph.add("Sub", node.inputs) : node.input(0);
  return node.finish("Mul", {x, x});
}

ValueIds convert_reciprocal_root(const NodeContext& node) {
  return node.finish("Reciprocal", {node.graph.add("Sqrt", node.inputs)});
}

ValueIds convert_l2_normalization(const NodeContext& node) {
  const schema::OneByte* options = node.op.options_as_L2Norm();
  return node.finish(add_l2_normalization(node.graph, node.input(0), {-1}, 1e-6F),
                     options != nullptr ? options->value() : 0);
}

ValueIds convert_response_normalization(const NodeContext& node) {
  const auto& options = required(node.op.options_as_ResponseNorm());
  return node.finish(add_response_normalization(node.graph, node.input(0), -1, int64_t{2} * options.radius() + 1,
                                                options.bias(), options.alpha(), options.beta()));
}

}  // namespace

void add_arithmetic_converters(Converters& converters) {
  converters.insert({{"ABS", direct("Abs")},
                     {"ADD", with_activation("Add", &schema::Operator::options_as_Add)},
                     {"ADD_N", convert_sum_of_inputs},
                     {"ARG_MAX", arg_extreme("ArgMax")},
                     {"ARG_MIN", arg_extreme("ArgMin")},
                     {"CAST", convert_cast},
                     {"CEIL", direct("Ceil")},
                     {"COS", direct("Cos")},
                     {"CUMSUM", convert_cumulative_sum},
                     {"DENSIFY", convert_storage},
                     {"DEQUANTIZE", convert_storage},
                     {"DIV", with_activation("Div", &schema::Operator::options_as_Div)},
                     {"ELU", direct("Elu")},
                     {"EQUAL", direct("Equal")},
                     {"EXP", direct("Exp")},
                     {"FAKE_QUANT", convert_fake_quantization},
                     {"FLOOR", direct("Floor")},
                     {"FLOOR_DIV", composed(add_floor_division)},
                     {"FLOOR_MOD", composed(add_floor_remainder)},
                     {"GELU", convert_gelu},
                     {"GREATER", direct("Greater")},
                     {"GREATER_EQUAL", direct("GreaterOrEqual")},
                     {"HARD_SWISH", direct("HardSwish")},
                     {"L2_NORMALIZATION", convert_l2_normalization},
                     {"LEAKY_RELU", convert_leaky_relu},
                     {"LESS", direct("Less")},
                     {"LESS_EQUAL", direct("LessOrEqual")},
                     {"LOCAL_RESPONSE_NORMALIZATION", convert_response_normalization},
                     {"LOG", direct("Log")},
                     {"LOGICAL_AND", direct("And")},
                     {"LOGICAL_NOT", direct("Not")},
                     {"LOGICAL_OR", direct("Or")},
                     {"LOGISTIC", direct("Sigmoid")},
                     {"LOG_SOFTMAX", direct("LogSoftmax")},
                     {"MAXIMUM", direct("Max")},
                     {"MEAN", reduction("ReduceMean")},
                     {"MINIMUM", direct("Min")},
                     {"MUL", with_activation("Mul", &schema::Operator::options_as_Mul)},
                     {"NEG", direct("Neg")},
                     {"NOT_EQUAL", convert_not_equal},
                     {"POW", direct("Pow")},
                     {"PRELU", direct("PRelu")},
                     {"QUANTIZE", convert_storage},
                     {"RANGE", direct("Range")},
                     {"REDUCE_ALL", reduction("ReduceMin")},
                     {"REDUCE_ANY", reduction("ReduceMax")},
                     {"REDUCE_MAX", reduction("ReduceMax")},
                     {"REDUCE_MIN", reduction("ReduceMin")},
                     {"REDUCE_PROD", reduction("ReduceProd")},
                     {"RELU", direct("Relu")},
                     {"RELU6", clip(0, 6)},
                     {"RELU_0_TO_1", clip(0, 1)},
                     {"RELU_N1_TO_1", clip(-1, 1)},
                     {"ROUND", direct("Round")},
                     {"RSQRT", convert_reciprocal_root},
                     {"SELECT", convert_select},
                     {"SELECT_V2", direct("Where")},
                     {"SIGN", direct("Sign")},
                     {"SIN", direct("Sin")},
                     {"SOFTMAX", convert_softmax},
                     {"SQRT", direct("Sqrt")},
                     {"SQUARE", convert_square},
                     {"SQUARED_DIFFERENCE", convert_square},
                     {"SUB", with_activation("Sub", &schema::Operator::options_as_Sub)},
                     {"SUM", reduction("ReduceSum")},
                     {"TANH", direct("Tanh")}});
}

}  // namespace tercel::tflite
