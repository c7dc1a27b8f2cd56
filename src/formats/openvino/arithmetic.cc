// OpenVINO's elementwise layers, reductions and matrix products.
#include "base/math.h"
#include "base/tensor.h"
#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

// The number in a constant of one element that adds no axes to the first input.
std::optional<float> single_number(const Layer& layer, std::size_t index) {
  const ir::Value& value = layer.graph[layer.input(index)];
  if (!value.constant || value.constant->size() != 1 || value.rank() > layer.rank()) return std::nullopt;
  return layer.constant_number(index);
}

ValueIds convert_divide(const Layer& layer) {
  if (is_float(layer.graph[layer.input(0)].dtype) || !layer.flag("m_pythondiv", true)) {
    return layer.finish("Div", layer.inputs);
  }
  return {add_floor_division(layer.graph, layer.input(0), layer.input(1))};
}

ValueIds convert_power(const Layer& layer) {
  const ValueId x = layer.input(0);
  const std::optional<float> exponent = is_float(layer.graph[x].dtype) ? single_number(layer, 1) : std::nullopt;
  if (exponent == -1.F) return layer.finish("Reciprocal", {x});
  if (exponent == -0.5F) return layer.finish("Reciprocal", {layer.graph.add("Sqrt", {x})});
  return layer.finish("Pow", layer.inputs);
}

ValueIds convert_squared_difference(const Layer& layer) {
  const ValueId difference = layer.graph.add("Sub", layer.inputs);
  return layer.finish("Mul", {difference, difference});
}

// A list of slopes runs along the channels, if it fits them.
ValueIds convert_prelu(const Layer& layer) {
  if (const auto slope = single_number(layer, 1))
    return layer.finish("LeakyRelu", {layer.input(0)}, {{"alpha", *slope}});
  ValueId slopes = layer.input(1);
  if (layer.rank(1) == 1 && layer.rank() > 2 &&
      (layer.shape()[1] == layer.shape(1)[0] || layer.shape()[1] == kFreeAxis)) {
    Shape upright(layer.rank() - 1, 1);
    upright[0] = -1;
    slopes = layer.graph.add_reshape(slopes, upright);
  }
  return layer.finish("PRelu", {layer.input(0), slopes});
}

ValueIds convert_clamp(const Layer& layer) {
  const ValueId x = layer.input(0);
  const bool whole = !is_float(layer.graph[x].dtype);
  const float low = layer.number("min");
  const float high = layer.number("max");
  return layer.finish("Clip", {x, add_number_like(layer.graph, x, whole ? std::ceil(low) : low),
                               add_number_like(layer.graph, x, whole ? std::floor(high) : high)});
}

ValueIds convert_round(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  const bool to_even = layer.choice("mode", {{"half_to_even", ""}, {"half_away_from_zero", "away"}}).empty();
  if (to_even || !is_float(graph[x].dtype)) return layer.finish("Round", {x});
  const ValueId raised =
      graph.add("Add", {graph.add("Abs", {x}), add_number_like(graph, x, std::nextafter(0.5F, 0.F))});
  return layer.finish("Mul", {graph.add("Floor", {raised}), graph.add("Sign", {x})});
}

// An activation whose settings are its further inputs.
Converter activation(std::string_view type, const std::vector<const char*>& names) {
  return [=](const Layer& layer) {
    ir::Attributes attributes;
    for (std::size_t i = 0; i < names.size() && i + 1 < layer.inputs.size(); ++i) {
      attributes.set(names[i], layer.constant_number(i + 1));
    }
    return layer.finish(type, {layer.input(0)}, attributes);
  };
}

Converter reduction(std::string_view type) {
  return [type](const Layer& layer) {
    const bool keep = layer.flag("keep_dims");
    if (layer.graph[layer.input(0)].dtype == DType::kBool) {
      return ValueIds{add_logical_reduction(layer.graph, type, layer.input(0), layer.input(1), keep)};
    }
    return layer.finish_as_onnx(type, layer.inputs, {{"keepdims", keep ? 1 : 0}, {"noop_with_empty_axes", 1}});
  };
}

Converter softmax(std::string_view type) {
  return [type](const Layer& layer) { return layer.finish(type, layer.inputs, {{"axis", layer.integer("axis", 1)}}); };
}

ValueIds convert_cumulative_sum(const Layer& layer) {
  const ValueId axis = layer.inputs.size() > 1 ? layer.input(1) : layer.graph.add_constant(make_scalar(int64_t{0}));
  return layer.finish_as_onnx(
      "CumSum", {layer.input(0), axis},
      {{"exclusive", layer.flag("exclusive") ? 1 : 0}, {"reverse", layer.flag("reverse") ? 1 : 0}});
}

ValueIds convert_matmul(const Layer& layer) {
  const ValueId a = layer.flag("transpose_a") ? add_matrix_transpose(layer.graph, layer.input(0)) : layer.input(0);
  return layer.finish("MatMul", {a, layer.input(1)}, {{"transpose_b", layer.flag("transpose_b") ? 1 : 0}});
}

// The inputs are queries, keys, values, and perhaps a mask and a scale.
ValueIds convert_attention(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  if (layer.flag("causal") || layer.inputs.size() > 5) unsupported("causal masks and sinks are not supported");
  ValueId scale = layer.optional_input(4);
  if (scale == kAbsent) {
    const ValueId depth = graph.add("Shape", {layer.input(0)}, {{"start", -1}});
    scale = graph.add("Reciprocal", {graph.add("Sqrt", {add_cast(graph, depth, DType::kFloat32)})});
  }
  const ValueId queries = graph.add("Mul", {layer.input(0), scale});
  ValueId scores = graph.add("MatMul", {queries, layer.input(1)}, {{"transpose_b", 1}});
  if (ValueId mask = layer.optional_input(3); mask != kAbsent && graph[mask].rank() > 0) {
    if (graph[mask].dtype == DType::kBool) {
      mask = graph.add("Where", {mask, graph.add_scalar(0), graph.add_scalar(-kInfinity)});
    }
    scores = graph.add("Add", {scores, mask});
  }
  return layer.finish("MatMul", {graph.add("Softmax", {scores}), layer.input(2)});
}

}  // namespace

void add_arithmetic_converters(Converters& converters) {
  for (const std::string_view name :
       {"Abs",     "Acos",  "Acosh", "Asin", "Asinh", "Atan",    "Atanh", "Cos", "Cosh", "Equal", "Erf", "Exp", "Floor",
        "Greater", "IsNaN", "Less",  "Log",  "Mish",  "Sigmoid", "Sign",  "Sin", "Sinh", "Sqrt",  "Tan", "Tanh"}) {
    converters.emplace(name, direct(name));
  }
  for (const std::string_view name :
       {"ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"}) {
    converters.emplace(name, reduction(name));
  }
  converters.insert({
      {"Ceiling", direct("Ceil")},
      {"Clamp", convert_clamp},
      {"CumSum", convert_cumulative_sum},
      {"Divide", convert_divide},
      {"Einsum",
       [](const Layer& layer) {
         const std::string equation = layer.xml.child("data").attribute("equation").value();
         return layer.finish_as_onnx("Einsum", layer.inputs, {{"equation", equation}});
       }},
      {"Elu", [](const Layer& layer) { return layer.finish("Elu", layer.inputs, {{"alpha", layer.number("alpha")}}); }},
      {"FloorMod",
       [](const Layer& layer) { return ValueIds{add_floor_remainder(layer.graph, layer.input(0), layer.input(1))}; }},
      {"Gelu",
       [](const Layer& layer) {
         return layer.finish(
             "Gelu", layer.inputs,
             {{"approximate", layer.choice("approximation_mode", {{"erf", "none"}, {"tanh", "tanh"}})}});
       }},
      {"GreaterEqual", direct("GreaterOrEqual")},
      {"HSigmoid",
       [](const Layer& layer) {
         return layer.finish("HardSigmoid", layer.inputs, {{"alpha", 1.F / 6}, {"beta", 0.5F}});
       }},
      {"HSwish", direct("HardSwish")},
      {"HardSigmoid", activation("HardSigmoid", {"alpha", "beta"})},
      {"LessEqual", direct("LessOrEqual")},
      {"LogSoftmax", softmax("LogSoftmax")},
      {"LogicalAnd", direct("And")},
      {"LogicalNot", direct("Not")},
      {"LogicalOr", direct("Or")},
      {"LogicalXor", direct("Xor")},
      {"MatMul", convert_matmul},
      {"Maximum", direct("Max")},
      {"Minimum", direct("Min")},
      {"Mod", [](const Layer& layer) { return layer.finish_as_onnx("Mod", layer.inputs, {{"fmod", 1}}); }},
      {"Negative", direct("Neg")},
      {"NotEqual", [](const Layer& layer) { return layer.finish("Not", {layer.graph.add("Equal", layer.inputs)}); }},
      {"PReLU", convert_prelu},
      {"PRelu", convert_prelu},
      {"Power", convert_power},
      {"ReLU", direct("Relu")},
      {"ReduceLogicalAnd", reduction("ReduceMin")},
      {"ReduceLogicalOr", reduction("ReduceMax")},
      {"Relu", direct("Relu")},
      {"Round", convert_round},
      {"ScaledDotProductAttention", convert_attention},
      {"Select", direct("Where")},
      {"Selu", activation("Selu", {"alpha", "gamma"})},
      {"SoftMax", softmax("Softmax")},
      {"SoftPlus", direct("Softplus")},
      {"SoftSign", direct("Softsign")},
      {"Softmax", softmax("Softmax")},
      {"SquaredDifference", convert_squared_difference},
      {"Swish", activation("Swish", {"alpha"})},
  });
}

}  // namespace tercel::openvino
