// What a Job is, and the queue that it waits in.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/model_state.h"

namespace tercel::runtime {

class Scheduler;
using JobPointer = std::shared_ptr<JobState>;
using Callback = std::function<void(const Job&)>;

// All that a job holds until it ends.
struct Request {
  std::shared_ptr<const ModelState> model;
  Tensors inputs;
  std::map<std::string, MutableTensorView> buffers;
  OutputBuffers out;  // points into `buffers`
};

struct JobState {
  // Whoever takes a job out of kQueued, under the scheduler's mutex, has to end it, and alone touches its request.
  enum class Stage : std::uint8_t { kQueued, kRunning, kEnding, kDone };

  std::atomic<Stage> stage = Stage::kQueued;
  std::atomic<bool> must_stop = false;
  Event ended;

  Clock::time_point submitted;
  Clock::time_point due;  // when it stops waiting for others to fill its batch
  Clock::time_point deadline = kNever;
  std::unique_ptr<Request> request;
  std::shared_ptr<JobQueue> queue;
  std::vector<Callback> callbacks;  // guarded by the scheduler's mutex

  // One of these two is set before the stage is kDone.
  std::optional<Outputs> outputs;
  std::exception_ptr failure;
};

// One model's jobs. What changes is guarded by the scheduler's mutex.
struct JobQueue {
  Scheduler* scheduler;  // in the child of a fork, that may be the parent's
  JobOptions options;
  std::size_t capacity;
  std::shared_ptr<Recorder> recorder;

  std::deque<JobPointer> waiting;
  Event room;
  int running = 0;           // jobs
  int runners = 0;           // threads, each with one job or one batch
  Clock::duration served{};  // compared with that of other models, for fair turns

  std::deque<std::pair<JobPointer, Callback>> calls;  // that are yet to be made
  Event call_added;
  bool has_caller = false;
};

}  // namespace tercel::runtime
