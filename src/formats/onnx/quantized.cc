// ONNX's two ways to write a quantized model: QuantizeLinear and DequantizeLinear around float operators (QDQ), and
// operators on integers with their scales as inputs (QOperator, much of it in ONNX Runtime's own domain).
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
ValueId operand(const NodeContext& node, std::size_t index, int64_t axis = 0) {
  return as_quantized(node.graph, node.stored(index), quantization_at(node, index + 1, axis, node.rank(index)));
}

// A value for the result, whose scale is at input `index`. Without a zero point it has the type `dtype`.
ValueId result(const NodeContext& node, std::size_t index, DType dtype, int64_t axis = 0) {
  if (node.has(index + 1)) dtype = node.graph[node.stored(index + 1)].dtype;
  return node.graph.add_value({.dtype = dtype, .quantization = quantization_at(node, index, axis, node.rank())});
}
ValueId result(const NodeContext& node, std::size_t index) {
  return result(node, index, node.graph[node.stored(0)].dtype);
}

void refuse_blocks(NodeContext& node) {
  if (node.take_integer("block_size", 0) != 0) unsupported("quantization in blocks is not supported");
}

ValueIds convert_quantize(NodeContext& node) {
  refuse_blocks(node);
  node.attributes.erase("saturate");  // matters only to 8-bit floats
  const int64_t code = node.take_integer("output_dtype", 0);
  const ValueId output =
      result(node, 1, code == 0 ? DType::kUint8 : dtype_from_code(code), node.take_integer("axis", 1));
  return {node.graph.add("Quantize", {node.input(0)}, {{"divide", 1}}, output)};
}

ValueIds convert_dequantize(NodeContext& node) {
  refuse_blocks(node);
  const int64_t code = node.take_integer("output_dtype", 0);
  const ValueId real = node.graph.add("Dequantize", {operand(node, 0, node.take_integer("axis", 1))});
  return {add_cast(node.graph, real, code == 0 ? node.graph[node.stored(1)].dtype : dtype_from_code(code))};
}

ValueIds convert_convolution(NodeContext& node) {
  return {node.graph.add("Conv", {operand(node, 0), operand(node, 3), node.optional_input(8)}, node.take_all(),
                         result(node, 6))};
}

ValueIds convert_matmul(NodeContext& node) {
  return {node.graph.add("MatMul", {operand(node, 0, -2), operand(node, 3, -1)}, {}, result(node, 6))};
}

ValueIds convert_quantized_gemm(NodeContext& node) {
  const ValueId a = operand(node, 0);
  const ValueId b = operand(node, 3, node.attributes.flag("transB") ? 0 : 1);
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
                     {"QLinearConv", convert_convolution},
                     {"QLinearMatMul", convert_matmul},
                     {"QuantizeLinear", convert_quantize},
                     {"com.microsoft.DequantizeLinear", convert_dequantize},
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
