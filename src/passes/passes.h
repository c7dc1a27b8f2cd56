// From a graph as read to the simpler graph that every backend starts from.
#pragma once

#include "passes/rewriter.h"

namespace tercel::ir {

// Needs static shapes and no opaque nodes. Afterwards:
//   - float16 is only at inputs and outputs, and no node has only constant inputs;
//   - quantized operators read and write quantized values directly, and selections are stored alike;
//   - window operators have channels last and, unless they had three, two spatial axes;
//   - a MatMul with a constant matrix is a Conv.
// Inputs and outputs keep their order, types and shapes, but an output may now be a constant, an input or another
// output.
void optimize(Graph& graph);

// The parts of it, each in the file of the name that is given.

// precision.cc
void widen_float16(Graph& graph);

// constants.cc
bool fold_constants(Rewriter& rewriter, const Node& node);
// Leaves dequantized constants, for fold_quantization to find.
bool fold_plain_constants(Rewriter& rewriter, const Node& node);
bool remove_needless_copies(Rewriter& rewriter, const Node& node);

// quantization.cc
bool fold_quantization(Rewriter& rewriter, const Node& node);
bool settle_mixed_storage(Rewriter& rewriter, const Node& node);

// linear.cc
bool fold_scale_and_offset(Rewriter& rewriter, const Node& node);
bool fold_padding(Rewriter& rewriter, const Node& node);

// activations.cc
bool recognize_activations(Rewriter& rewriter, const Node& node);

// canonical.cc
bool choose_canonical_operators(Rewriter& rewriter, const Node& node);

// layout.cc
void move_channels_last(Graph& graph);

}  // namespace tercel::ir
