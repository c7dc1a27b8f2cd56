// The one thread pool of the process.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

namespace tercel {

using Clock = std::chrono::steady_clock;

struct JobOptions {
  int threads = 1;   // the most that may work on the job at once, the caller included
  int priority = 0;  // between tiles, workers go to the job with the highest
  std::optional<Clock::time_point> deadline;
};

// Throws a timeout if the deadline has passed.
void check_deadline(const JobOptions& options);

// A list of steps, each made of independent tiles. A step starts when all tiles before it are done.
class Work {
 public:
  // For each step, the number of tiles in it and in the steps before it. No step is empty.
  virtual std::span<const std::uint32_t> step_ends() const = 0;
  // `slot` is below JobOptions::threads, and no two threads have the same one at a time.
  virtual void run_tile(std::size_t step, std::uint32_t tile, int slot) const = 0;

 protected:
  ~Work() = default;
};

// Runs `work` on the calling thread and on the pool. When it returns or throws, no thread is in `work` any more.
// Throws the first exception of a tile, or a timeout if tiles remain at the deadline.
void run_on_pool(const Work& work, const JobOptions& options);

}  // namespace tercel
