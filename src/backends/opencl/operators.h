// Which nodes have kernels, and how each kernel is set up.
#pragma once

#include "backends/opencl/builder.h"
#include "graph/quantization.h"

namespace tercel::opencl {

// refusals.cc: why the node has no kernel; empty if it has. `may_divide` is false where the device's division could
// change the bytes of an integer result.
std::string refusal(const ir::Call& call, bool may_divide);

// The most products of two bytes whose sum is exact as a float, and as an int.
inline constexpr int64_t kLongestFloatSum = (1 << 24) / (255 * 255);
inline constexpr int64_t kLongestIntSum = std::numeric_limits<std::int32_t>::max() / (255 * 255);

// products.cc
std::optional<ir::IntegerProduct> integer_product_of(const ir::Call& call);
void add_convolution(Builder& builder, const Chain& chain);
void add_matmul(Builder& builder, const Chain& chain);

// operators.cc
void set_window(Kernel& kernel, const ir::Call& call);
void add_kernels(Builder& builder, const Chain& chain);

}  // namespace tercel::opencl
