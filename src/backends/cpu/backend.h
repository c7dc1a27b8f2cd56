// device="cpu": vectorized kernels on the shared thread pool.
#pragma once

#include "backends/backend.h"
#include "simd/isa.h"

namespace tercel::cpu {

// The CPU must have the instruction set.
std::unique_ptr<Backend> make_backend(const BackendOptions& options, Isa isa = chosen_isa());

}  // namespace tercel::cpu
