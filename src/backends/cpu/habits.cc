#include "backends/cpu/habits.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

namespace tercel::cpu {
namespace {

// Arm's CPUs take subnormal numbers at full speed.
class FlushToZero {
 public:
#ifdef __x86_64__
  FlushToZero() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#endif
};

class StepWithHabits final : public Step {
 public:
  StepWithHabits(std::unique_ptr<Step> step, Habits habits, int threads)
      : step_(std::move(step)), flushes_(habits.flushes) {
    tiles_ = step_->tiles();
    scratch_.reserve(step_->scratch_bytes());
    const Partition shares(tiles_, threads);
    for (int64_t share = 0; share < shares.parts() && habits.backwards; ++share) shares_.push_back(shares[share]);
  }

  void run(int64_t tile, const Frame& frame) const override {
    if (!shares_.empty()) {
      const Span& share = *std::ranges::upper_bound(shares_, tile, {}, &Span::end);
      tile = share.end() - 1 - (tile - share.first);
    }
    std::optional<FlushToZero> flush;
    if (flushes_) flush.emplace();
    step_->run(tile, frame);
  }

 private:
  std::unique_ptr<Step> step_;
  bool flushes_;
  std::vector<Span> shares_;
};

}  // namespace

std::unique_ptr<Step> with_habits(std::unique_ptr<Step> step, Habits habits, int threads) {
  if (!habits.backwards && !habits.flushes) return step;
  return std::make_unique<StepWithHabits>(std::move(step), habits, threads);
}

}  // namespace tercel::cpu
