// Activations whose scale differs from channel to channel. Integer kernels take only one scale.
#pragma once

#include "passes/rewriter.h"

namespace tercel::ir {

// Writes each Quantize and Dequantize with a scale for each channel as a division, a rounding with one scale, and a
// multiplication. The stored integers stay the same, and the convolutions on both sides can absorb the rest.
void separate_channel_scales(Graph& graph);

// A depthwise Conv of such a multiplication takes its factors into the scales of `weights`, a quantized constant,
// and any zero points that differ into its bias.
bool absorb_channel_scales(Rewriter& rewriter, const Node& node, ValueId weights);

// True for a Conv whose channels are a Concat of a few dequantized values, each with a scale of its own.
bool reads_joined_scales(const Rewriter& rewriter, const Node& node);
// Makes such a Conv, with quantized weights, the sum of an integer one for each part.
bool split_joined_scales(Rewriter& rewriter, const Node& node);

}  // namespace tercel::ir
