// The reference reads real numbers, computes in float and rounds the result. This spells those three out.
#include "backends/cpu/lowering/lowering.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

bool picks_nearest(const ir::Call& call) {
  return call.node().is("Resize") && call.attributes().get<std::string>("mode", "nearest") == "nearest";
}

// A float constant or a float value that holds what `id` stands for.
ir::ValueId dequantized(ir::Graph& graph, ir::ValueId id) {
  if (id == ir::kAbsent || !graph[id].quantization) return id;
  const std::optional<Tensor>& constant = graph[id].constant;
  return constant ? graph.add_constant(ir::real_numbers(*constant, graph[id])) : graph.add("Dequantize", {id});
}

}  // namespace

bool work_on_real_numbers(ir::Rewriter& rewriter, const ir::Node& node) {
  ir::Graph& graph = rewriter.graph();
  const ir::Call call = rewriter.call(node);
  const auto quantized = [&](ir::ValueId id) { return id != ir::kAbsent && graph[id].quantization; };
  const auto in_bytes = [&](ir::ValueId id) { return ir::is_8_bit_activation(graph[id]); };
  const bool computes = node.op->kind == ir::Kind::kGeneral || node.op->kind == ir::Kind::kElementwise ||
                        (node.is("MaxPool") && ir::is_16_bit_activation(call.value(0)));
  // Reductions and normalizations read bytes themselves, and rounding changes no number's rank.
  const bool can_read_bytes =
      node.type().starts_with("Reduce") || node.is("ArgMax") || node.is("ArgMin") || node.is("Normalize");
  if (const ir::Node* before = can_read_bytes ? rewriter.producer(node.inputs[0]) : nullptr;
      before != nullptr && before->is("Dequantize") && in_bytes(before->inputs[0]) && call.dtype() == DType::kFloat32 &&
      !quantized(node.output())) {
    ir::ValueIds inputs = node.inputs;
    inputs[0] = before->inputs[0];
    return rewriter.replace_all(node, rewriter.add_copy(node, inputs));
  }
  if (!computes || (std::ranges::none_of(node.inputs, quantized) && std::ranges::none_of(node.outputs, quantized)))
    return false;
  if (node.is("Dequantize") ||
      (node.is("Quantize") && (!quantized(node.inputs[0]) || (in_bytes(node.inputs[0]) && in_bytes(node.output()))))) {
    return false;
  }
  if (node.op->binary && std::ranges::all_of(node.inputs, in_bytes) && in_bytes(node.output())) return false;
  if (picks_nearest(call) && in_bytes(node.inputs[0]) && in_bytes(node.output())) {
    if (ir::stored_alike(call)) return false;
    ir::ValueIds inputs = node.inputs;
    inputs[0] = graph.add("Quantize", {inputs[0]}, {}, graph.add_value_like(node.output()));
    return rewriter.replace_all(node, rewriter.add_copy(node, inputs));
  }

  const bool reads_bytes = can_read_bytes && in_bytes(node.inputs[0]);
  if (reads_bytes && !quantized(node.output())) return false;
  ir::ValueIds inputs = node.inputs;
  for (std::size_t i = reads_bytes ? 1 : 0; i < inputs.size(); ++i) inputs[i] = dequantized(graph, inputs[i]);
  if (node.is("Quantize")) return rewriter.replace_all(node, rewriter.add_copy(node, inputs));
  ir::ValueIds outputs = rewriter.add_copy(node, inputs, graph.add_value({}));
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (quantized(node.outputs[i]))
      outputs[i] = graph.add("Quantize", {outputs[i]}, {}, graph.add_value_like(node.outputs[i]));
  }
  return rewriter.replace_all(node, outputs);
}

}  // namespace tercel::cpu
