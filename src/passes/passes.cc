#include "passes/passes.h"

#include "passes/quantization_channels.h"

namespace tercel::ir {

void optimize(Graph& graph) {
  remove_unused(graph);
  widen_float16(graph);
  separate_channel_scales(graph);
  Rewriter::run(graph, {fold_plain_constants, remove_needless_copies, fold_scale_and_offset, recognize_activations,
                        fold_quantization});
  Rewriter::run(graph, {fold_constants, remove_needless_copies, settle_mixed_storage});
  Rewriter::run(graph, {fold_constants, fold_scale_and_offset, fold_padding, choose_canonical_operators});
  Rewriter::run(graph, {fold_constants});
  move_channels_last(graph);
  Rewriter::run(graph, {fold_constants, remove_needless_copies});
}

}  // namespace tercel::ir
