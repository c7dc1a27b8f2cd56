// Large pooling windows, as in spatial pyramid pooling.
#include "backends/cpu/lowering/lowering.h"
#include "graph/operators/window.h"

namespace tercel::cpu {

bool separate_max_pool(ir::Rewriter& rewriter, const ir::Node& node) {
  const ir::Call call = rewriter.call(node);
  if (!node.is("MaxPool") || call.rank() != 4 || node.outputs.size() > 1 || !ir::stored_alike(call)) return false;
  const ir::Window window = ir::window_of(call);
  if (window[0].kernel * window[1].kernel <= window[0].stride * (window[1].kernel + 2) + window[0].kernel + 2)
    return false;
  ir::ValueId result = node.inputs[0];
  for (const int axis : {1, 0}) {
    const auto along = [&](int64_t number, int64_t neutral) {
      return axis == 0 ? Ints{number, neutral} : Ints{neutral, number};
    };
    Ints pads(4);
    pads[axis] = window[axis].pad_before;
    pads[axis + 2] = window[axis].pad_after;
    const bool ceil_mode = window[axis].source(window[axis].output - 1, window[axis].kernel - 1) >=
                           window[axis].input + window[axis].pad_after;
    result = rewriter.graph().add_alike("MaxPool", {result},
                                        {{"channels_last", 1},
                                         {"kernel_shape", along(window[axis].kernel, 1)},
                                         {"strides", along(window[axis].stride, 1)},
                                         {"dilations", along(window[axis].dilation, 1)},
                                         {"pads", pads},
                                         {"ceil_mode", ceil_mode ? 1 : 0}});
  }
  return rewriter.replace(node.output(), result);
}

}  // namespace tercel::cpu
