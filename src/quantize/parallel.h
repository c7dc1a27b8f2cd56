// A loop on the thread pool.
#pragma once

#include <functional>

#include "base/thread_pool.h"

namespace tercel::quantizer {

// Calls `body(i)` for each i below `count`. Models that it runs must be loaded for one thread.
inline void parallel_for(std::size_t count, int threads, const std::function<void(std::size_t)>& body) {
  class Loop final : public Work {
   public:
    Loop(std::uint32_t count, const std::function<void(std::size_t)>& body) : count_(count), body_(body) {}
    std::span<const std::uint32_t> step_ends() const override { return {&count_, 1}; }
    void run_tile(std::size_t /*step*/, std::uint32_t tile, int /*slot*/) const override { body_(tile); }

   private:
    std::uint32_t count_;
    const std::function<void(std::size_t)>& body_;
  };
  if (count > 0) run_on_pool(Loop(static_cast<std::uint32_t>(count), body), {.threads = threads});
}

}  // namespace tercel::quantizer
