#include "backends/cpu/lowering/lowering.h"

namespace tercel::cpu {

void lower(ir::Graph& graph, const Kernels& kernels) {
  ir::Rewriter::run(graph,
                    {simplify_convolution, separate_max_pool, gather_reduced_axes, transpose_before_dequantizing});
  ir::Rewriter::run(graph, {split_exact_product});
  unify_signedness(graph, kernels.activation);
  ir::Rewriter::run(graph, {work_on_real_numbers});
  tabulate(graph);
}

}  // namespace tercel::cpu
