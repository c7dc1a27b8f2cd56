// Work for the pool's tests, and a way to hold jobs still without a clock.
#pragma once

#include <atomic>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "base/thread_pool.h"
#include "tercel/system.h"

namespace tercel {

class Tiles final : public Work {
 public:
  Tiles(std::vector<std::uint32_t> counts, std::function<void(std::size_t, std::uint32_t, int)> body)
      : ends_(std::move(counts)), body_(std::move(body)) {
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  }
  std::span<const std::uint32_t> step_ends() const override { return ends_; }
  void run_tile(std::size_t step, std::uint32_t tile, int slot) const override { body_(step, tile, slot); }

 private:
  std::vector<std::uint32_t> ends_;
  std::function<void(std::size_t, std::uint32_t, int)> body_;
};

// While it lives, an urgent run has all of the pool's cores.
class Gate {
 public:
  static constexpr int kPriority = 1000;

  Gate() {
    for (int seen = 0; (seen = inside_) < threads_;) inside_.wait(seen);
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open_ = true;
    open_.notify_all();
  }

 private:
  int threads_ = thread_count();
  std::atomic<int> inside_ = 0;
  std::atomic<bool> open_ = false;
  std::jthread caller_{[this] {
    const auto hold = [this](std::size_t, std::uint32_t, int) {
      ++inside_;
      inside_.notify_all();
      open_.wait(false);
    };
    run_on_pool(Tiles({threads_ + 1U}, hold), {.threads = threads_, .priority = kPriority});
  }};
};

}  // namespace tercel
