// The caller's buffers: understood, or refused.
#pragma once

#include <span>

#include "tercel/tensor.h"

namespace tercel::runtime {

// A dense, aligned tensor of the input's type and rank. It points to the caller's memory if that is so already.
Tensor accept_input(const TensorView& view, const TensorInfo& input);

// Refuses a buffer that does not fit `output`, whose shape is the one that this run gives.
void check_output(const MutableTensorView& view, const TensorInfo& output);

// Refuses buffers of which any two elements share memory. `views` has one entry for each output, perhaps null.
void check_distinct(std::span<const MutableTensorView* const> views, std::span<const TensorInfo> outputs);

// True if a plan may write straight to the buffer while it reads `inputs`.
bool can_write_directly(const MutableTensorView& view, std::span<const Tensor> inputs);

// A tensor over memory that belongs to `owner`, or else to the caller.
Tensor borrow(const void* data, DType dtype, Shape shape, const std::shared_ptr<const void>& owner);

void copy_out(const Tensor& result, const MutableTensorView& view);

}  // namespace tercel::runtime
