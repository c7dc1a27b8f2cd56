// Reductions along axes that are not neighbours. Like the reference, this moves those axes to the end.
#include "backends/cpu/lowering/lowering.h"
#include "graph/operators/reduction.h"

namespace tercel::cpu {

bool gather_reduced_axes(ir::Rewriter& rewriter, const ir::Node& node) {
  const ir::Call call = rewriter.call(node);
  const bool keeps_shape = node.is("Normalize");
  if ((!keeps_shape && !node.type().starts_with("Reduce")) || !ir::parameters_known(call)) return false;
  const Ints axes = ir::reduced_axes(call);
  const auto& quantization = call.output().quantization;
  if (ir::split_at(call.shape(), axes) || (quantization && quantization->per_axis())) return false;
  ir::Graph& graph = rewriter.graph();
  const Ints order = ir::with_axes_last(call.rank(), axes);
  const Ints last = permute(inverse(order), axes);
  const ir::ValueId result =
      rewriter.add_copy(node, {graph.add_transpose(node.inputs[0], order), graph.add_ints(last)})[0];
  return rewriter.replace(node.output(), keeps_shape ? graph.add_transpose(result, inverse(order))
                                                     : graph.add_reshape(result, call.output().shape));
}

}  // namespace tercel::cpu
