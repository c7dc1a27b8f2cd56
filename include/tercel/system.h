#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "tercel/error.h"

namespace tercel {

/// Such as "0.1.0".
TERCEL_API std::string_view version();

/// The instruction set in use: "portable", "sse4", "avx2", "avx_vnni", "avx512", "avx512_vnni" or "neon_dot".
/// It is the best that the CPU has, unless the environment variable `TERCEL_ISA` names a lower one.
TERCEL_API std::string_view isa();

/// What one core can multiply and add with `isa()`, in billions a second.
struct Peak {
  double fp32 = 0;
  double int8 = 0;
};
/// Takes about a fifth of a second.
TERCEL_API Peak measure_peak();

/// The most threads that one run can use, the caller's included. By default: the CPUs in the affinity mask, or the
/// cgroup's quota if that is smaller.
TERCEL_API int thread_count();

/// Sets `thread_count()` (0: the default), and the CPUs that the pool's workers may use (empty: those inherited).
/// Models loaded afterwards can use the new count.
TERCEL_API void set_thread_pool(int threads, const std::vector<int>& cpus = {});

/// Sends warnings to `handler`, which may be called from any thread. An empty one sends them to standard error again.
TERCEL_API void set_log_handler(std::function<void(std::string_view)> handler);

}  // namespace tercel
