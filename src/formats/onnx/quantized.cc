// ONNX's ways to write a quantized model: QuantizeLinear and DequantizeLinear around float operators (QDQ); operators
// on integers with their scales as inputs (QOperator, much of it in ONNX Runtime's own domain); and dynamic
// quantization.
//
// Constant scales become the quantization of values. Scales that are known only as the model runs are arithmetic.
#include "base/tensor.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/proto.h"

namespace tercel::onnx {
namespace {

// From a scale at input `index` and a zero point after it. `axis` counts only if there are several.
Quantization quantization_at(const NodeContext& node, std::size_t index, int64_t axis = 0, int rank = 1) {
  Quantization quantization{to_vector<float>(node.constant(index)), {0}};
  if (node.has(index + 1)) quantization.zero_point = to_vector<std::int32_t>(node.constant(index + 1));
  if (quantization.zero_point.size() == 1)
    quantization.zero_point.resize(quantization.scale.size(), quantization.zero_point[0]);
  if (quantization.scale.size() == 1 && !quantization.zero_point.empty())
    quantization.scale.resize(quantization.zero_point.size(), quantization.scale[0]);
  if (quantization.per_axis()) quantization.axis = normalize_axis(axis, rank);
  return quantization;
}

// The integers at input `index`, with the scale and zero point that follow them.
Term operand(const NodeContext& node, std::size_t index, int64_t axis = 0) {
  return node.term(
      as_quantized(node.graph, node.stored(index), quantization_at(node, index + 1, axis, node.rank(index))));
}

// A value for the result, whose scale is at input `index`. Without a zero point it has the type `dtype`.
ValueId result(const NodeContext& node, std::size_t index, DType dtype, int64_t axis = 0) {
  if (node.has(index + 1)) dtype = node.graph[node.stored(index + 1)].dtype;
  return node.graph.add_value({.dtype = dtype, .quantization = quantization_at(node, index, axis, node.rank())});
}
ValueId result(const NodeContext& node, std::size_t index) {
  return result(node, index, node.graph[node.stored(0)].dtype);
}

// True if each of these inputs is absent, or a constant of at most one axis.
bool are_plain_constants(const NodeContext& node, std::initializer_list<std::size_t> indices) {
  return std::ranges::all_of(indices, [&](std::size_t i) {
    return !node.has(i) ||
           (node.contents(node.stored(i)) && (node.rank(i) <= 1 || element_count(node.stored(i).value().shape) == 1));
  });
}

// A scale or zero point as float32, shaped to broadcast over `x`. One that is left out is 0.
Term spread(const NodeContext& node, std::size_t index, Term x, int64_t axis, int64_t block = 0) {
  const Term numbers = (node.has(index) ? node.input(index) : node.integer(0)).cast(DType::kFloat32);
  if (element_count(numbers.value().shape) == 1) return numbers.reshape({x.ints({})});
  const int along = normalize_axis(axis, x.rank());
  if (block > 0) return numbers.apply("Gather", {x.length(along).range() / block}, {{"axis", along}});
  return numbers.rank() == 1 ? numbers.along(along, x.rank()) : numbers;
}

// round(steps) + zero_point, saturated.
Term to_integers(const NodeContext& node, Term steps, Term zero_point, DType dtype) {
  const ValueId integers = node.graph.add_value({.dtype = dtype, .quantization = Quantization{{1}, {0}}});
  return node.term(as_plain(node.graph, node.graph.add("Quantize", {steps.apply("Round") + zero_point}, {}, integers)));
}

ValueIds convert_quantize(NodeContext& node) {
  node.attributes.erase("saturate");   // matters only to 8-bit floats
  node.attributes.erase("precision");  // the division is always in float32
  const int64_t code = node.take_integer("output_dtype", 0);
  const DType dtype = node.has(2) ? node.input(2).dtype() : code == 0 ? DType::kUint8 : dtype_from_code(code);
  const int64_t axis = node.take_integer("axis", 1);
  const int64_t block = node.take_integer("block_size", 0);
  const Term x = node.input(0).cast(DType::kFloat32);
  if (block == 0 && are_plain_constants(node, {1, 2})) {
    return {node.graph.add("Quantize", {x}, {{"divide", 1}}, result(node, 1, dtype, axis))};
  }
  const Term steps = x / spread(node, 1, x, axis, block);
  return {to_integers(node, steps, spread(node, 2, x, axis, block), dtype)};
}

ValueIds convert_dequantize(NodeContext& node) {
  const int64_t code = node.take_integer("output_dtype", 0);
  const DType dtype = code == 0 ? node.input(1).dtype() : dtype_from_code(code);
  const int64_t axis = node.take_integer("axis", 1);
  const int64_t block = node.take_integer("block_size", 0);
  if (block == 0 && are_plain_constants(node, {1, 2})) return {operand(node, 0, axis).apply("Dequantize").cast(dtype)};
  const Term x = node.input(0).cast(DType::kFloat32);
  const Term centred = x - spread(node, 2, x, axis, block);
  return {(centred * spread(node, 1, x, axis, block)).cast(dtype)};
}

// QLinearConv and QLinearMatMul.
ValueIds convert_quantized_product(NodeContext& node) {
  const bool convolves = node.type == "QLinearConv";
  const std::string_view type = convolves ? "Conv" : "MatMul";
  if (are_plain_constants(node, {1, 2, 4, 5, 6, 7})) {
    return {node.graph.add(
        type, {operand(node, 0, convolves ? 1 : -2), operand(node, 3, convolves ? 0 : -1), node.optional_input(8)},
        node.take_all(), result(node, 6))};
  }
  Term sums =
      add_integer_product(node, type, node.input(0), node.optional_input(2), node.input(3), node.optional_input(5));
  if (node.has(8)) sums = sums + node.input(8).along(1, sums.rank());
  const Term of_data = spread(node, 1, sums, -2);
  const Term unit = of_data * spread(node, 4, sums, convolves ? 1 : -1);
  const Term multiplier = unit / spread(node, 6, sums, -2);
  const Term steps = as_float(node, sums) * multiplier;
  return {to_integers(node, steps, spread(node, 7, sums, -2), node.input(node.has(7) ? 7 : 0).dtype())};
}

// The integers, the scale and the zero point, for a range that holds 0 and every element.
ValueIds convert_dynamic_quantize(NodeContext& node) {
  const Term x = node.input(0);
  const auto bound = [&](std::string_view reduction, std::string_view with_zero) {
    return x.apply(reduction, {}, {{"keepdims", 0}}).apply(with_zero, {x.number(0)});
  };
  const Term lowest = bound("ReduceMin", "Min");
  const Term range = bound("ReduceMax", "Max") - lowest;
  const Term scale = (range > 0).choose(range / 255, x.number(1));
  const Term zero_point = to_integers(node, (0 - lowest) / scale, x.number(0), DType::kUint8);
  const Term steps = x / scale;
  return {to_integers(node, steps, zero_point.cast(DType::kFloat32), DType::kUint8), scale, zero_point};
}

// ConvInteger and MatMulInteger.
ValueIds convert_integer_product(NodeContext& node) {
  return {add_integer_product(node, node.type == "ConvInteger" ? "Conv" : "MatMul", node.input(0),
                              node.optional_input(2), node.input(1), node.optional_input(3))};
}

// The inputs are both matrices, both scales, both zero points and a bias.
ValueIds convert_scaled_matmul(NodeContext& node) {
  const Term sums =
      add_integer_product(node, "MatMul", node.input(0), node.optional_input(4), node.input(1), node.optional_input(5));
  const Term of_data = spread(node, 2, sums, -2);
  const Term unit = of_data * spread(node, 3, sums, -1);
  const Term product = as_float(node, sums) * unit;
  return {(node.has(6) ? product + node.input(6).cast(DType::kFloat32) : product).cast(node.input(2).dtype())};
}

ValueIds convert_dynamic_matmul(NodeContext& node) {
  const ValueIds data = convert_dynamic_quantize(node);
  node.stored_inputs = {
      data[0], node.stored(1), data[1], node.stored(2), data[2], node.optional_input(3), node.optional_input(4)};
  return convert_scaled_matmul(node);
}

ValueIds convert_quantized_gemm(NodeContext& node) {
  const Term a = operand(node, 0);
  const Term b = operand(node, 3, node.attributes.flag("transB") ? 0 : 1);
  ValueId c = kAbsent;
  if (node.has(6)) {  // in units of the scaled sum
    Quantization unit = quantization_at(node, 4, -1, node.rank(6));
    for (float& scale : unit.scale) scale *= quantization_at(node, 1).scale.at(0) * node.attributes.get("alpha", 1.F);
    std::ranges::fill(unit.zero_point, 0);
    c = as_quantized(node.graph, node.stored(6), unit);
  }
  return {add_gemm(node, a, b, c, node.has(7) ? result(node, 7) : kAbsent)};
}

// QLinearAdd is Add, and so on.
std::string_view plain_type(const NodeContext& node) { return node.type.substr(std::string_view("QLinear").size()); }

ValueIds convert_binary(NodeContext& node) {
  return {node.graph.add(plain_type(node), {operand(node, 0), operand(node, 3)}, {}, result(node, 6))};
}

ValueIds convert_unary(NodeContext& node) {
  return {node.graph.add(plain_type(node), {operand(node, 0)}, node.take_all(), result(node, 3))};
}

ValueIds convert_quantized_global_pool(NodeContext& node) {
  const int first = node.take_integer("channels_last", 0) != 0 ? 1 : 2;
  Ints axes;
  for (int i = 0; i + 2 < node.rank(); ++i) axes.push_back(first + i);
  return {node.graph.add("ReduceMean", {operand(node, 0), node.graph.add_ints(axes)}, {}, result(node, 3))};
}

ValueIds convert_quantized_softmax(NodeContext& node) {
  const ValueId real = add_softmax(node, "Softmax", operand(node, 0), node.take_integer("opset", 13));
  return {node.graph.add("Quantize", {real}, {}, result(node, 3))};
}

ValueIds convert_concat(NodeContext& node) {
  ValueIds parts;
  for (std::size_t i = 2; i < node.stored_inputs.size(); i += 3) parts.push_back(operand(node, i));
  return {node.graph.add("Concat", parts, node.take_all(), result(node, 0, node.graph[node.stored(2)].dtype))};
}

}  // namespace

void add_quantized_converters(Converters& converters) {
  converters.insert({{"DequantizeLinear", convert_dequantize},
                     {"ConvInteger", convert_integer_product},
                     {"DynamicQuantizeLinear", convert_dynamic_quantize},
                     {"MatMulInteger", convert_integer_product},
                     {"QLinearConv", convert_quantized_product},
                     {"QLinearMatMul", convert_quantized_product},
                     {"QuantizeLinear", convert_quantize},
                     {"com.microsoft.DequantizeLinear", convert_dequantize},
                     {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_matmul},
                     {"com.microsoft.MatMulIntegerToFloat", convert_scaled_matmul},
                     {"com.microsoft.QGemm", convert_quantized_gemm},
                     {"com.microsoft.QLinearAdd", convert_binary},
                     {"com.microsoft.QLinearAveragePool", convert_unary},
                     {"com.microsoft.QLinearConcat", convert_concat},
                     {"com.microsoft.QLinearGlobalAveragePool", convert_quantized_global_pool},
                     {"com.microsoft.QLinearLeakyRelu", convert_unary},
                     {"com.microsoft.QLinearMul", convert_binary},
                     {"com.microsoft.QLinearSigmoid", convert_unary},
                     {"com.microsoft.QLinearSoftmax", convert_quantized_softmax},
                     {"com.microsoft.QuantizeLinear", convert_quantize}});
}

}  // namespace tercel::onnx
