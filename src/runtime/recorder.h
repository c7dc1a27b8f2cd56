// Keeps a model's statistics.
#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <optional>

#include "base/threads.h"
#include "tercel/job.h"

namespace tercel::runtime {

// The kind of a tercel::Error, and nothing for another exception.
std::optional<ErrorKind> kind_of(const std::exception_ptr& failure);

// Safe for any number of threads, without a lock.
class Recorder {
 public:
  void note_success(Clock::time_point start, bool batched = false);
  void note_failure(const std::exception_ptr& failure);

  // All but what only the scheduler knows.
  Statistics summary() const;

 private:
  struct Sample {
    std::atomic<Clock::time_point> end;
    std::atomic<Clock::duration> latency;
  };

  std::atomic<std::int64_t> completed_ = 0;
  std::atomic<std::int64_t> batched_ = 0;
  std::atomic<std::int64_t> failed_ = 0;
  std::atomic<std::int64_t> timed_out_ = 0;
  std::atomic<std::int64_t> cancelled_ = 0;
  std::array<Sample, 1024> latest_{};
};

}  // namespace tercel::runtime
