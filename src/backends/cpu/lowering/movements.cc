// Bytes are cheaper to move than the floats that they stand for.
#include "backends/cpu/lowering/lowering.h"
#include "graph/quantization.h"

namespace tercel::cpu {

bool transpose_before_dequantizing(ir::Rewriter& rewriter, const ir::Node& node) {
  ir::Graph& graph = rewriter.graph();
  const ir::Node* before = node.is("Transpose") ? rewriter.sole_producer(node.inputs[0], "Dequantize") : nullptr;
  if (before == nullptr || !ir::is_8_bit_activation(graph[before->inputs[0]]) ||
      graph[node.output()].dtype != DType::kFloat32)
    return false;
  return rewriter.replace(
      node.output(), graph.add("Dequantize", {graph.add_alike("Transpose", {before->inputs[0]}, node.attributes)}));
}

}  // namespace tercel::cpu
