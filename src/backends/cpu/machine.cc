#include "backends/cpu/machine.h"

#include <unistd.h>

#include "base/thread_pool.h"
#include "tercel/system.h"

namespace tercel {
namespace cpu {

int64_t Machine::tiles_for(double cycles, int64_t most) const {
  // Below this, handing a tile and its data to another core takes longer than doing it.
  constexpr double kLeastSharedCycles = 6'000;
  auto tiles = static_cast<int64_t>(cycles / kTileCycles) + 1;
  const auto helpers = static_cast<int64_t>(std::min<double>(threads, cycles / kLeastSharedCycles));
  if (helpers > 1) tiles = round_up(tiles, helpers);
  return std::max<int64_t>(std::min(tiles, most), 1);
}

Machine describe_machine(const Kernels& kernels, int threads) {
  // Arm systems mostly answer 0.
  const auto size = [](int name, int64_t usual) {
    const int64_t bytes = sysconf(name);
    return bytes > 0 ? std::clamp(bytes, usual / 2, usual * 4) : usual;
  };
  return {kernels, std::max(threads, 1), size(_SC_LEVEL1_DCACHE_SIZE, 32 << 10),
          size(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
}

}  // namespace cpu

Peak measure_peak() {
  const auto best_rate = [](const cpu::MultiplyKernel& kernel) {
    constexpr int kRounds = 20'000;
    double best = 0;
    for (const auto end = Clock::now() + std::chrono::milliseconds(60); kernel.peak != nullptr && Clock::now() < end;) {
      const auto start = Clock::now();
      const double macs = kernel.peak(kRounds);
      best = std::max(best, macs / std::chrono::duration<double, std::nano>(Clock::now() - start).count());
    }
    return best;
  };
  const auto& [floats, pairs, quads, bfloats] = cpu::kernels_for(chosen_isa()).multiplies.front();
  return {best_rate(floats), std::max(best_rate(pairs), best_rate(quads))};
}

}  // namespace tercel
