// Decides which queued job starts next, and gives it a thread. The pool then shares the cores among those that run.
#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "runtime/job_state.h"

namespace tercel::runtime {

// How often a call that blocks calls RunOptions::poll.
inline constexpr std::chrono::milliseconds kPollInterval{100};

class Scheduler {
 public:
  // The child of a fork gets a new one, which knows nothing of the parent's jobs.
  static Scheduler& instance();

  // Queues a job that has a request and its times. Waits for room.
  void submit(const JobPointer& job, const std::function<void()>& poll);
  // Ends a job that waits, and tells one that runs to stop.
  void cancel(const JobPointer& job);
  // False if the job has ended, and then `callback` is left as it is.
  bool add_callback(const JobPointer& job, Callback& callback);
  void count_jobs(const ModelState& model, Statistics& statistics);

  // For whoever has taken the job from its queue, once its outputs or its failure are set.
  void end(const JobPointer& job, bool batched = false);
  // True once the process is exiting.
  bool closed() const { return closed_; }

 private:
  using Lock = std::unique_lock<BriefMutex>;
  struct Runner {
    Event wake;
    bool idle = false;
  };

  Scheduler() = default;

  const std::shared_ptr<JobQueue>& queue_of(const ModelState& model);
  void start_threads(const JobState& job);
  void add_to_queue(const JobPointer& job);
  void forget_if_idle(const JobQueue& queue);
  void end_unstarted(const JobPointer& job, ErrorKind kind);

  JobQueue* next_queue() const;
  bool hire_runner();
  void call_runner_and_unlock(Lock& lock);
  void serve(Runner& self);
  void keep_time();
  void make_calls(JobQueue& queue, Clock::duration patience);
  void close();

  BriefMutex mutex_;
  std::vector<std::shared_ptr<JobQueue>> busy_;  // those with a job that waits or runs
  std::list<Runner> runners_;
  bool runner_called_ = false;  // and it has not looked at the queues yet
  Event runner_finished_;
  bool has_timer_ = false;
  Clock::time_point alarm_ = kNever;
  Event alarm_moved_;
  std::atomic<bool> closed_ = false;
};

}  // namespace tercel::runtime
