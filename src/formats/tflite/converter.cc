#include "formats/tflite/converter.h"

#include "base/tensor.h"
#include "graph/operator.h"

namespace tercel::tflite {
namespace {

// In the order of their codes.
constexpr std::string_view kBuiltinNames =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR "
    "FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC "
    "LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH "
    "SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE "
    "BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM "
    "ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE "
    "TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK "
    "LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL "
    "FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL "
    "REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND "
    "HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS "
    "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE "
    "ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU "
    "DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT ";
constexpr int kLastStableHlo = 209;
constexpr int kComposite = 206;

ValueId add_activation(ir::Graph& graph, ValueId value, int activation) {
  const auto clip = [&](double low, double high) {
    return graph.add_alike("Clip", {value, add_number_like(graph, value, low), add_number_like(graph, value, high)});
  };
  switch (activation) {
    case 0: return value;
    case 1: return graph.add_alike("Relu", {value});
    case 2: return clip(-1, 1);
    case 3: return clip(0, 6);
    default: unsupported("the fused activation {} is not supported", activation);
  }
}

}  // namespace

ValueId NodeContext::input(std::size_t index) const {
  if (optional_input(index) == kAbsent) invalid_model("input {} is missing", index);
  return inputs[index];
}

Ints NodeContext::constant_ints(std::size_t index) const {
  return known_ints(graph, input(index), fmt::format("input {}", index));
}

int64_t NodeContext::constant_integer(std::size_t index) const {
  const Ints numbers = constant_ints(index);
  if (numbers.size() != 1) invalid_model("input {} must be one number", index);
  return numbers[0];
}

ValueId NodeContext::output(std::size_t index) const {
  if (index >= declared_outputs.size()) invalid_model("output {} is missing", index);
  return graph.add_value(
      {.dtype = declared_outputs[index].dtype, .quantization = declared_outputs[index].quantization});
}

ValueIds NodeContext::finish(std::string_view type, ValueIds operands, ir::Attributes attributes,
                             int activation) const {
  return {add_activation(graph, graph.add(type, std::move(operands), std::move(attributes), output()), activation)};
}

ValueIds NodeContext::finish(ValueId value, int activation) const {
  const ir::Value& wanted = graph[output()];
  if (wanted.quantization && !same_storage(graph[value], wanted)) return finish("Quantize", {value}, {}, activation);
  if (!wanted.quantization)
    value = add_cast(graph, graph[value].quantization ? graph.add("Dequantize", {value}) : value, wanted.dtype);
  return {add_activation(graph, value, activation)};
}

ValueIds NodeContext::finish_moved(ValueId value) const {
  const ir::Value& wanted = graph[output()];
  if (!wanted.quantization || !graph[value].quantization || wanted.dtype != graph[value].dtype) return {value};
  return {as_quantized(graph, value, *wanted.quantization)};
}

ValueIds NodeContext::finish_all(std::string_view type, ValueIds operands, ir::Attributes attributes) const {
  ir::Node node{.op = &ir::operator_named(type), .inputs = std::move(operands), .attributes = std::move(attributes)};
  for (std::size_t i = 0; i < declared_outputs.size(); ++i) node.outputs.push_back(output(i));
  return graph.add_node(std::move(node)).outputs;
}

std::string operator_name(const schema::OperatorCode& code) {
  const int number = std::max<int>(code.small_builtin_code(), code.builtin_code());
  if (number == kComposite) return "STABLEHLO_COMPOSITE";
  std::string_view names = kBuiltinNames;
  for (int i = 0; i < number && !names.empty(); ++i) names.remove_prefix(names.find(' ') + 1);
  if (number < 0 || names.empty()) {
    return fmt::format("{} operator {}", number > 0 && number <= kLastStableHlo ? "StableHLO" : "builtin", number);
  }
  return std::string(names.starts_with("CUSTOM ") ? bytes_in(code.custom_code()) : names.substr(0, names.find(' ')));
}

const Converters& all_converters() {
  static const auto* const kConverters = [] {
    auto* converters = new Converters;
    for (const auto add :
         {add_layer_converters, add_arithmetic_converters, add_shaping_converters, add_indexing_converters,
          add_detection_converters, add_mediapipe_converters, add_recurrent_converters, add_control_converters}) {
      add(*converters);
    }
    return converters;
  }();
  return *kConverters;
}

}  // namespace tercel::tflite
