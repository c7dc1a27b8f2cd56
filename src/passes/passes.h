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

// Writes out the branch of each If whose condition is known, and the steps of each Loop whose end is, and works out the
// lengths that depend on constants alone. It needs no static shapes. `optimize` starts with it.
void settle_shapes(Graph& graph);

// The parts of it, each in the file of the name that is given.

// precision.cc
void widen_float16(Graph& graph);

// constants.cc
bool fold_constants(Rewriter& rewriter, const Node& node);
// Leaves dequantized constants, for fold_quantization to find.
bool fold_plain_constants(Rewriter& rewriter, const Node& node);
bool remove_needless_copies(Rewriter& rewriter, const Node& node);
// Broadcasts what an Expand would have, and drops a sum with 0 or a product with 1.
bool remove_needless_operands(Rewriter& rewriter, const Node& node);

// quantization.cc
bool fold_quantization(Rewriter& rewriter, const Node& node);
bool settle_mixed_storage(Rewriter& rewriter, const Node& node);

// linear.cc
bool fold_scale_and_offset(Rewriter& rewriter, const Node& node);
bool fold_padding(Rewriter& rewriter, const Node& node);
// Leaves at most one Mul and one Add of a run of operations with constants.
bool join_scales_and_offsets(Rewriter& rewriter, const Node& node);

// activations.cc
bool recognize_activations(Rewriter& rewriter, const Node& node);

// statistics.cc
bool recognize_statistics(Rewriter& rewriter, const Node& node);

// canonical.cc
bool choose_canonical_operators(Rewriter& rewriter, const Node& node);

// layout.cc
void move_channels_last(Graph& graph);

// views.cc
bool join_transpositions(Rewriter& rewriter, const Node& node);
// Lets elementwise operators follow directly on the product whose result is reshaped for them.
bool postpone_reshape(Rewriter& rewriter, const Node& node);
// Takes a reduction over axes that lie apart in several steps.
bool reduce_neighbours_only(Rewriter& rewriter, const Node& node);

}  // namespace tercel::ir
