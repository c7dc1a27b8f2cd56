// uint8 and int8 differ by 128 in each number and in the zero point, so one can stand for the other exactly.
#include "backends/cpu/lowering/lowering.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

ir::Value with_other_sign(ir::Value value) {
  const bool to_signed = value.dtype == DType::kUint8;
  value.dtype = to_signed ? DType::kInt8 : DType::kUint8;
  value.quantization.value().zero_point[0] += to_signed ? -128 : 128;
  value.derived.reset();
  if (value.constant) {
    Tensor flipped(value.dtype, value.shape);
    std::transform(bytes_of(*value.constant), bytes_of(*value.constant) + flipped.size(), bytes_of(flipped),
                   [](byte stored) { return stored ^ byte { 0x80 }; });
    value.constant = flipped;
  }
  return value;
}

}  // namespace

void unify_signedness(ir::Graph& graph, DType activation) {
  ByteTable flip{};
  for (std::size_t i = 0; i < flip.size(); ++i) flip[i] = static_cast<std::uint8_t>(i ^ 0x80);

  // A value of the wrong sign gets a twin. Either is made from the other where it is needed; the rest falls away.
  ir::ValueIds twins(graph.values.size(), ir::kAbsent);
  const auto twin_of = [&](ir::ValueId id) {
    if (id == ir::kAbsent || !ir::is_8_bit_activation(graph[id]) || graph[id].dtype == activation) return id;
    if (twins[id] == ir::kAbsent) twins[id] = graph.add_value(with_other_sign(graph[id]));
    return twins[id];
  };
  const auto convert = [&](const std::string& name, ir::ValueId from, ir::ValueId to) {
    if (from != to) graph.nodes.push_back(look_up_node(name, from, to, flip));
  };

  std::deque<ir::Node> nodes = std::exchange(graph.nodes, {});
  for (const ir::Port& port : graph.inputs) convert(port.name, port.value, twin_of(port.value));
  for (ir::Node& node : nodes) {
    const ir::ValueIds outputs = node.outputs;
    const bool sees_bytes = node.is("Reinterpret") || node.is("LowByte") || node.is("HighByte");
    for (std::size_t i = 0; i < node.inputs.size() && !sees_bytes; ++i) {
      const bool is_weight = node.op->macs && i > 0 && node.inputs[i] != ir::kAbsent && graph[node.inputs[i]].constant;
      if (!is_weight) node.inputs[i] = twin_of(node.inputs[i]);
    }
    if (!sees_bytes) std::ranges::transform(outputs, node.outputs.begin(), twin_of);
    const ir::Node& added = graph.nodes.emplace_back(std::move(node));
    for (std::size_t i = 0; i < outputs.size(); ++i)
      convert(added.name, added.outputs[i], sees_bytes ? twin_of(outputs[i]) : outputs[i]);
  }
  ir::remove_unused(graph);
}

}  // namespace tercel::cpu
