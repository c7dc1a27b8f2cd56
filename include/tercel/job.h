#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/tensor.h"

namespace tercel {
namespace runtime {
struct JobState;
}

using Seconds = std::chrono::duration<double>;

/// The results of one run, in the model's order. A later run never changes them.
/// One that was written straight to a buffer in `RunOptions::out` points to that buffer.
class TERCEL_API Outputs {
 public:
  Outputs(std::shared_ptr<const std::vector<TensorInfo>> infos, std::vector<Tensor> tensors)
      : infos_(std::move(infos)), tensors_(std::move(tensors)) {}

  std::size_t size() const { return tensors_.size(); }
  const std::string& name(std::size_t position) const;
  const Tensor& operator[](std::size_t position) const;
  const Tensor& operator[](std::string_view name) const;
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

 private:
  std::shared_ptr<const std::vector<TensorInfo>> infos_;
  std::vector<Tensor> tensors_;
};

/// A run that `Model::submit` has queued. Copies share it, and any thread may use one.
///
/// A job ends exactly once: with its outputs, with an error, by its timeout, or cancelled. From then on it touches none
/// of its buffers. Dropping a job, or its model, does not cancel it.
class TERCEL_API Job {
 public:
  explicit Job(std::shared_ptr<runtime::JobState> state) : state_(std::move(state)) {}

  /// Waits for the end, and gives the outputs or throws the job's error.
  Outputs result() const;
  /// Waits for the end, but no longer than `timeout`. Returns `done()`. The job goes on either way.
  bool wait(std::optional<Seconds> timeout = {}) const;
  /// Waits for the end, and gives what `result` would throw, or null.
  std::exception_ptr exception() const;

  /// Ends the job with `ErrorKind::kCancelled`, unless it gets to another end first. Returns `cancelled()`. A job that
  /// is running stops after its current tiles, which this waits for: on return, the buffers are the caller's again.
  bool cancel() const;

  bool done() const;
  bool running() const;
  bool cancelled() const;

  /// Calls `callback` once, when the job has ended in whatever way; at once and on this thread if it has already.
  /// A model's callbacks run one after another, on a thread that does nothing else. They may wait for jobs and submit
  /// more. An exception from one is logged as a warning.
  void add_done_callback(std::function<void(const Job&)> callback) const;

 private:
  std::shared_ptr<runtime::JobState> state_;
};

/// What a model has done since it was loaded, by `run` and by `submit`.
struct Statistics {
  std::int64_t completed = 0;
  std::int64_t failed = 0;
  std::int64_t timed_out = 0;
  std::int64_t cancelled = 0;
  std::int64_t batched = 0;  ///< Those of `completed` that ran in a batch with others.
  int queued = 0;            ///< Jobs that wait for their turn now.
  int running = 0;           ///< Jobs that are under way now.

  /// Completed a second: of the last 1,024, those that ended in the last 5 seconds, since the first of them began.
  double rate = 0;
  /// From the call to the end, the time in the queue included, of the last 1,024 that completed.
  struct {
    Seconds mean{}, p50{}, p90{}, p99{}, max{};
  } latency;
};

}  // namespace tercel
