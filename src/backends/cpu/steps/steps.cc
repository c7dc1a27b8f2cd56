#include "backends/cpu/steps/steps.h"

#include "backends/cpu/lowering/lowering.h"

namespace tercel::cpu {

// The reference step takes any strides, so it does no harm to name a node that its maker will turn down.
Strides accepted_strides(const ir::Call& call) {
  const ir::Node& node = call.node();
  if (node.is("MatMul")) return Strides::kAny;
  const bool pitched = node.op->unary || node.op->binary || table_of(node) || node.is("Conv") || node.is("MaxPool") ||
                       node.is("AveragePool") || node.is("Resize") || node.is("Concat") || node.is("Split") ||
                       node.is("Slice") || node.is("Pad") || node.is("Transpose");
  return pitched ? Strides::kPitch : Strides::kDense;
}

}  // namespace tercel::cpu
