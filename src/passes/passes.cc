#include "passes/passes.h"

#include "passes/quantization_channels.h"

namespace tercel::ir {

void optimize(Graph& graph) {
  remove_unused(graph);
  settle_shapes(graph);
  widen_float16(graph);
  separate_channel_scales(graph);
  Rewriter::run(graph, {fold_plain_constants, remove_needless_copies, remove_needless_operands, fold_scale_and_offset,
                        recognize_activations, recognize_statistics, fold_quantization});
  Rewriter::run(graph, {fold_constants, remove_needless_copies, settle_mixed_storage});
  Rewriter::run(graph, {fold_constants, fold_scale_and_offset, join_scales_and_offsets, fold_padding,
                        choose_canonical_operators});
  Rewriter::run(graph, {fold_constants, remove_needless_copies, remove_needless_operands});
  move_channels_last(graph);
  // Transpositions and reshapes that have now gone, or are about to, kept some operators apart.
  Rewriter::run(
      graph, {fold_constants, remove_needless_copies, join_transpositions, postpone_reshape, reduce_neighbours_only});
  Rewriter::run(graph,
                {fold_constants, remove_needless_copies, fold_scale_and_offset, join_scales_and_offsets, fold_padding});
}

}  // namespace tercel::ir
