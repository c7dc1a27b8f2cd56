// The one thread pool of the process.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "base/threads.h"

namespace tercel {

struct JobOptions {
  int threads = 1;   // the most that may work on the job at once, the caller included
  int priority = 0;  // between tiles, the cores go to the jobs with the highest
  std::optional<Clock::time_point> deadline;
  // Jobs for the same model get no more than `threads` in all. One for no model, such as converting a picture, may
  // serve something urgent, so its own thread is never held back.
  const void* model = nullptr;
  // Called on the calling thread between tiles, and throws to end the job. A job that has to wait for more urgent ones
  // calls it again at the time that it returns, and after `rouse_waiting_jobs`.
  std::function<Clock::time_point()> watch;
};

// Throws a timeout if the deadline has passed, or whatever `watch` throws. Returns when to call it again at the latest.
Clock::time_point check_deadline(const JobOptions& options);

// A list of steps, each made of independent tiles. A step starts when all tiles before it are done.
class Work {
 public:
  // For each step, the number of tiles in it and in the steps before it. No step is empty.
  virtual std::span<const std::uint32_t> step_ends() const = 0;
  // `slot` is below JobOptions::threads, and no two threads have the same one at a time. As far as the load allows,
  // slot 0 gets the first tiles of each step, in order, slot 1 the next, and so on.
  virtual void run_tile(std::size_t step, std::uint32_t tile, int slot) const = 0;

 protected:
  ~Work() = default;
};

// Runs `work` on the calling thread and on the pool. When it returns or throws, no thread is in `work` any more.
// Throws the first exception of a tile or of `check_deadline`.
void run_on_pool(const Work& work, const JobOptions& options);

void rouse_waiting_jobs();

// Clears cores for a job that a sleeping thread is about to bring, which would otherwise first wait for the system to
// take one from a less urgent thread. That lasts until such a job comes, or is no longer expected.
void expect_job(const JobOptions& options);
void expect_no_job_above(int priority);

// The CPUs that `set_thread_pool` has given.
std::vector<int> pool_cpus();

}  // namespace tercel
