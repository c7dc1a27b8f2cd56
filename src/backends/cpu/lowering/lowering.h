// Rewrites a graph in terms of what the kernels can do. No result changes by a bit, but for the order of float sums.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "passes/rewriter.h"

namespace tercel::cpu {

void lower(ir::Graph& graph, const Kernels& kernels);

// The parts of it, in order.

// convolutions.cc: ConvTranspose, and depthwise convolutions with several outputs for each input, become plain ones.
bool simplify_convolution(ir::Rewriter& rewriter, const ir::Node& node);

// pools.cc: the maximum of a large window is that of its rows' maxima.
bool separate_max_pool(ir::Rewriter& rewriter, const ir::Node& node);

// reductions.cc: the axes of a reduction become neighbours.
bool gather_reduced_axes(ir::Rewriter& rewriter, const ir::Node& node);

// movements.cc
bool transpose_before_dequantizing(ir::Rewriter& rewriter, const ir::Node& node);

// exact_products.cc: a Conv of 16-bit activations becomes two of bytes, whose outputs are their bare int32 sums, and a
// MatMul of two 8-bit activations becomes one of floats. This attribute marks that such floats are whole numbers.
bool split_exact_product(ir::Rewriter& rewriter, const ir::Node& node);
inline constexpr std::string_view kExactAttribute = "exact";

// signedness.cc: 8-bit activations get the type that the dot product takes.
void unify_signedness(ir::Graph& graph, DType activation);

// real_numbers.cc: operators that have no kernel for quantized values get a Dequantize before and a Quantize behind.
bool work_on_real_numbers(ir::Rewriter& rewriter, const ir::Node& node);

// tables.cc: whatever is an elementwise function from one byte to another becomes a table.
void tabulate(ir::Graph& graph);

using ByteTable = std::array<std::uint8_t, 256>;
// A node that looks each byte of `input` up in `table`.
ir::Node look_up_node(std::string name, ir::ValueId input, ir::ValueId output, const ByteTable& table);
// Empty for any other node.
std::optional<ByteTable> table_of(const ir::Node& node);

}  // namespace tercel::cpu
