// Integer products that no kernel takes as they are, built exactly from products that one does.
#include "backends/cpu/lowering/lowering.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

// These exist only between here and steps/chain.cc, which has a kernel for each.
const ir::Operator& private_operator(std::size_t index) {
  static const auto* const kOperators =
      new std::array<ir::Operator, 3>{{{.name = "LowByte", .kind = ir::Kind::kStored},
                                       {.name = "HighByte", .kind = ir::Kind::kStored},
                                       {.name = "JoinSums", .kind = ir::Kind::kStored}}};
  return kOperators->at(index);
}

ir::ValueId add_private(ir::Graph& graph, std::size_t index, ir::ValueIds inputs, DType dtype,
                        std::optional<Quantization> quantization = {}) {
  const ir::ValueId output = graph.add_value(
      {.typed = true, .dtype = dtype, .shape = graph[inputs[0]].shape, .quantization = std::move(quantization)});
  graph.nodes.push_back({&private_operator(index), graph.origin, std::move(inputs), {output}});
  return output;
}

// The same stored numbers, with a scale of 1.
ir::Value in_units(const ir::Value& value) {
  return {.dtype = value.dtype, .quantization = Quantization{{1}, value.quantization.value().zero_point}};
}

// Takes float(sum) the rest of the way, as graph/quantization.h lays down.
bool finish_sums(ir::Rewriter& rewriter, const ir::Node& node, ir::ValueId sums,
                 const std::vector<float>& multipliers) {
  ir::Graph& graph = rewriter.graph();
  const ir::ValueId scaled = graph.add("Mul", {sums, graph.add_constant(make_tensor(multipliers))});
  if (!graph[node.output()].quantization) return rewriter.replace(node.output(), scaled);
  const ir::ValueId rounded = graph.add("Quantize", {scaled}, {}, graph.add_value(in_units(graph[node.output()])));
  return rewriter.replace(node.output(), graph.add("Reinterpret", {rounded}, {}, graph.add_value_like(node.output())));
}

// A 16-bit number is 256 times one byte plus another, and so is its sum of products.
bool convolve_bytes_apart(ir::Rewriter& rewriter, const ir::Node& node) {
  constexpr int64_t kLongestSum = 16'384;  // with these, both sums and their join stay inside 32 bits
  constexpr int64_t kLargestBias = int64_t{1} << 37;
  ir::Graph& graph = rewriter.graph();
  const ir::Call call = rewriter.call(node);
  const ir::Value& weights = call.value(1);
  if (call.rank() != 4 || !weights.constant || !is_8_bit(weights.dtype) || (call.has(2) && !call.value(2).constant) ||
      element_count(weights.shape, 1, 4) > kLongestSum)
    return false;
  const std::optional<ir::IntegerProduct> product = ir::integer_product(call, 0, weights.shape[0]);
  if (!product || std::ranges::any_of(product->bias, [&](int64_t bias) { return std::abs(bias) > kLargestBias; }))
    return false;

  ir::ValueIds sums;
  for (const int shift : {0, 8}) {
    const DType dtype = shift == 8 && call.value(0).dtype == DType::kInt16 ? DType::kInt8 : DType::kUint8;
    const auto part_of = [&](int64_t number) {
      return static_cast<std::int32_t>(shift == 0 ? number & 0xFF : number >> 8);
    };
    const ir::ValueId bytes =
        add_private(graph, shift / 8, {node.inputs[0]}, dtype,
                    Quantization{{1}, {part_of(call.value(0).quantization.value().zero_point[0])}});
    std::vector<std::int32_t> bias;
    for (const int64_t number : product->bias) bias.push_back(part_of(number));
    sums.push_back(graph.add_value({.typed = true, .dtype = DType::kInt32, .shape = call.output().shape}));
    graph.nodes.push_back({node.op,
                           node.name,
                           {bytes, node.inputs[1], graph.add_constant(make_tensor(bias))},
                           {sums.back()},
                           node.attributes});
  }
  return finish_sums(rewriter, node, add_private(graph, 2, sums, DType::kFloat32), product->multiplier);
}

// Floats hold whole numbers below 2^24 exactly, so they can sum a stretch of products of bytes in any order.
bool multiply_in_floats(ir::Rewriter& rewriter, const ir::Node& node) {
  constexpr int64_t kStretch = 258;
  constexpr int64_t kLongestSum = 128 * kStretch;
  ir::Graph& graph = rewriter.graph();
  const ir::Call call = rewriter.call(node);
  const int64_t depth = call.shape().back();
  if (call.has(2) || call.rank(0) < 2 || call.rank(1) < 2 || depth == 0 || depth > kLongestSum ||
      !ir::is_8_bit_activation(call.value(0)) || !ir::is_8_bit_activation(call.value(1)))
    return false;
  const std::optional<ir::IntegerProduct> product = ir::integer_product(call, -1, 1);
  if (!product) return false;

  const auto centred = [&](ir::ValueId id) {
    const ir::Value units = in_units(graph[id]);
    if (graph[id].constant) return graph.add_constant(ir::real_numbers(graph[id].constant.value(), units));
    return graph.add("Dequantize", {graph.add("Reinterpret", {id}, {}, graph.add_value(units))});
  };
  const ir::ValueIds operands = {centred(node.inputs[0]), centred(node.inputs[1])};
  const bool in_stretches = depth > kStretch;
  ir::ValueId total = ir::kAbsent;
  for (int64_t first = 0; first < depth; first += kStretch) {
    const auto stretch_of = [&](ir::ValueId id, int64_t axis) {
      return in_stretches ? graph.add("Slice", {id, graph.add_ints({first}), graph.add_ints({first + kStretch}),
                                                graph.add_ints({axis})})
                          : id;
    };
    ir::ValueId sums = graph.add(
        "MatMul", {stretch_of(operands[0], -1), stretch_of(operands[1], node.attributes.flag("transpose_b") ? -1 : -2)},
        node.attributes);
    graph.nodes.back().attributes.set(kExactAttribute, 1);
    if (in_stretches) sums = graph.add("Cast", {sums}, {{"to", "int32"}});
    total = first == 0 ? sums : graph.add("Add", {total, sums});
  }
  return finish_sums(rewriter, node, in_stretches ? graph.add("Cast", {total}, {{"to", "float32"}}) : total,
                     product->multiplier);
}

}  // namespace

bool split_exact_product(ir::Rewriter& rewriter, const ir::Node& node) {
  if (!node.op->macs || element_count(rewriter.call(node).output().shape) == 0) return false;
  if (node.is("Conv"))
    return ir::is_16_bit_activation(rewriter.call(node).value(0)) && convolve_bytes_apart(rewriter, node);
  return node.is("MatMul") && multiply_in_floats(rewriter, node);
}

}  // namespace tercel::cpu
