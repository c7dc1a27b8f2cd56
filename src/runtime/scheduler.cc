// Three kinds of thread, each started when first needed, and asleep when idle:
//
//   runners   take a job or a batch and lead its run. As many as the pool has threads may be at work at one priority
//             and above, so an urgent job never waits for a less urgent one to end
//   a timer   ends the jobs whose time runs out in a queue, and starts batches that have waited long enough
//   callers   one for each model that has callbacks, so that a slow one holds up no job and no other model
#include "runtime/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "runtime/job.h"
#include "tercel/system.h"

namespace tercel::runtime {
namespace {

using Stage = JobState::Stage;

thread_local bool inside_callback = false;

bool has_room(const JobQueue& queue) {
  // Callbacks that fall behind hold results, so they count too; but not for one that submits, and would wait for
  // itself.
  constexpr std::size_t kMostCalls = 256;
  return queue.waiting.size() < queue.capacity &&
         (inside_callback || queue.calls.size() < std::max(queue.capacity, kMostCalls));
}

int largest_batch(const JobQueue& queue) {
  const ModelState& model = *queue.waiting.front()->request->model;
  return model.batches() ? std::min(model.options.max_batch, static_cast<int>(queue.capacity)) : 1;
}

bool is_ready(const JobQueue& queue) {
  if (queue.waiting.empty() || queue.runners >= queue.options.threads) return false;
  if (std::ssize(queue.waiting) >= largest_batch(queue)) return true;
  return std::ranges::any_of(queue.waiting, [now = Clock::now()](const JobPointer& job) { return job->due <= now; });
}

// The first job, and those behind it that can share its batch.
std::vector<JobPointer> take_jobs(JobQueue& queue) {
  const int most = largest_batch(queue);
  const Tensors& first = queue.waiting.front()->request->inputs;
  std::vector<JobPointer> jobs;
  for (const JobPointer& job : queue.waiting) {
    if (std::ranges::equal(job->request->inputs, first, {}, &Tensor::shape, &Tensor::shape)) jobs.push_back(job);
    if (std::ssize(jobs) == most) break;
  }
  jobs.resize(batch_size(static_cast<int>(jobs.size()), most));
  for (const JobPointer& job : jobs) {
    job->stage = Stage::kRunning;
    queue.waiting.erase(std::ranges::find(queue.waiting, job));
  }
  queue.running += static_cast<int>(jobs.size());
  return jobs;
}

}  // namespace

Scheduler& Scheduler::instance() {
  // Never destroyed, since its threads sleep in it when the process exits.
  static Scheduler* scheduler = [] {
    pthread_atfork(nullptr, nullptr, [] { scheduler = new Scheduler; });
    static_cast<void>(std::atexit([] { scheduler->close(); }));
    return new Scheduler;
  }();
  return *scheduler;
}

const std::shared_ptr<JobQueue>& Scheduler::queue_of(const ModelState& model) {
  if (!model.queue || model.queue->scheduler != this) {
    constexpr int kUsualCapacity = 64;
    const LoadOptions& options = model.options;
    model.queue = std::make_shared<JobQueue>();
    model.queue->scheduler = this;
    model.queue->options = model.job;
    model.queue->capacity = options.max_queue > 0 ? options.max_queue : std::max(kUsualCapacity, 2 * options.max_batch);
    model.queue->recorder = model.recorder;
  }
  return model.queue;
}

void Scheduler::submit(const JobPointer& job, const std::function<void()>& poll) {
  Lock lock(mutex_);
  job->queue = queue_of(*job->request->model);
  Clock::time_point next_poll = poll ? job->submitted + kPollInterval : kNever;
  while (!has_room(*job->queue) && !closed_ && Clock::now() < job->deadline) {
    job->queue->room.wait(lock, std::min(job->deadline, next_poll));
    if (Clock::now() < next_poll) continue;
    lock.unlock();
    poll();
    next_poll = Clock::now() + kPollInterval;
    lock.lock();
  }
  if (closed_ || !has_room(*job->queue)) {
    lock.unlock();
    end_unstarted(job, closed_ ? ErrorKind::kCancelled : ErrorKind::kTimeout);
    return;
  }
  start_threads(*job);
  add_to_queue(job);
  call_runner_and_unlock(lock);
}

// Further runners are welcome, but a job can do without them.
void Scheduler::start_threads(const JobState& job) {
  const bool needs_timer = job.deadline != kNever || job.due > job.submitted;
  if (needs_timer && !has_timer_) has_timer_ = start_thread("tercel-timer", pool_cpus(), [this] { keep_time(); });
  if ((needs_timer && !has_timer_) || (runners_.empty() && !hire_runner())) {
    fail(ErrorKind::kLimit, "the system has no thread for the job; raise the limit on processes, or call run instead");
  }
}

void Scheduler::add_to_queue(const JobPointer& job) {
  JobQueue& queue = *job->queue;
  if (queue.waiting.empty() && queue.runners == 0) {
    // A model that has been idle has neither saved up turns nor owes any.
    std::optional<Clock::duration> least;
    for (const auto& other : busy_) {
      if (other->options.priority == queue.options.priority)
        least = std::min(least.value_or(other->served), other->served);
    }
    queue.served = least.value_or(Clock::duration());
    busy_.push_back(job->queue);
  }
  queue.waiting.push_back(job);
  const Clock::time_point alarm = job->due > job->submitted ? job->due : job->deadline;
  if (alarm < alarm_) {
    alarm_ = alarm;
    alarm_moved_.notify();
  }
}

void Scheduler::forget_if_idle(const JobQueue& queue) {
  if (!queue.waiting.empty() || queue.runners > 0) return;
  std::erase_if(busy_, [&](const auto& other) { return other.get() == &queue; });
}

void Scheduler::cancel(const JobPointer& job) {
  Lock lock(mutex_);
  if (job->stage == Stage::kQueued) {
    job->stage = Stage::kEnding;
    std::erase(job->queue->waiting, job);
    forget_if_idle(*job->queue);
    lock.unlock();
    end_unstarted(job, ErrorKind::kCancelled);
  } else if (job->stage == Stage::kRunning) {
    job->must_stop = true;
    lock.unlock();
    rouse_waiting_jobs();
  }
}

void Scheduler::end_unstarted(const JobPointer& job, ErrorKind kind) {
  job->failure = std::make_exception_ptr(
      kind == ErrorKind::kTimeout
          ? Error(kind, "the job's timeout passed before its turn came; allow more time, or submit fewer jobs")
          : cancellation());
  job->queue->room.notify();
  end(job);
}

void Scheduler::end(const JobPointer& job, bool batched) {
  JobQueue& queue = *job->queue;
  job->request.reset();  // which runs the application's deleters, and so comes outside the lock
  if (job->failure) {
    queue.recorder->note_failure(job->failure);
  } else {
    queue.recorder->note_success(job->submitted, batched);
  }
  Lock lock(mutex_);
  if (job->stage.exchange(Stage::kDone) == Stage::kRunning) --queue.running;
  const bool has_calls = !job->callbacks.empty();
  for (Callback& callback : std::exchange(job->callbacks, {})) queue.calls.emplace_back(job, std::move(callback));
  const bool needs_caller = has_calls && !std::exchange(queue.has_caller, true);
  lock.unlock();
  job->ended.notify();
  if (has_calls) queue.call_added.notify();
  const auto serve_calls = [this, shared = job->queue] { make_calls(*shared, std::chrono::seconds(1)); };
  if (needs_caller && !start_thread("tercel-callback", pool_cpus(), serve_calls)) make_calls(queue, {});
}

bool Scheduler::add_callback(const JobPointer& job, Callback& callback) {
  const Lock lock(mutex_);
  if (job->stage == Stage::kDone) return false;
  job->callbacks.push_back(std::move(callback));
  return true;
}

// Returns when there has been no call to make for `patience`, or when the process exits.
void Scheduler::make_calls(JobQueue& queue, Clock::duration patience) {
  const bool was_inside = std::exchange(inside_callback, true);
  Lock lock(mutex_);
  for (Clock::time_point give_up = Clock::now() + patience;
       !closed_ && (!queue.calls.empty() || Clock::now() < give_up);) {
    if (queue.calls.empty()) {
      queue.call_added.wait(lock, give_up);
      continue;
    }
    auto call = std::move(queue.calls.front());
    queue.calls.pop_front();
    const bool may_submit = has_room(queue);
    lock.unlock();
    if (may_submit) queue.room.notify();
    call_back(call.second, Job(std::move(call.first)));
    call = {};
    give_up = Clock::now() + patience;
    lock.lock();
  }
  queue.has_caller = false;
  inside_callback = was_inside;
}

void Scheduler::count_jobs(const ModelState& model, Statistics& statistics) {
  const Lock lock(mutex_);
  const JobQueue& queue = *queue_of(model);
  statistics.queued = static_cast<int>(queue.waiting.size());
  statistics.running = queue.running;
}

// Of those that may start a job: the most urgent, then the one with the fewest runners, then the least served.
JobQueue* Scheduler::next_queue() const {
  const auto rank = [](const JobQueue& queue) {
    return std::tuple(-std::int64_t{queue.options.priority}, queue.runners, queue.served);
  };
  JobQueue* best = nullptr;
  for (const auto& queue : busy_) {
    if ((best == nullptr || rank(*queue) < rank(*best)) && is_ready(*queue)) best = queue.get();
  }
  if (best == nullptr) return nullptr;
  int ahead = 0;
  for (const auto& queue : busy_) ahead += queue->options.priority >= best->options.priority ? queue->runners : 0;
  return ahead < thread_count() ? best : nullptr;
}

bool Scheduler::hire_runner() {
  Runner& runner = runners_.emplace_back();
  runner_called_ = start_thread("tercel-runner", pool_cpus(), [this, &runner] { serve(runner); });
  if (!runner_called_) runners_.pop_back();
  return runner_called_;
}

// One is called at a time, and chooses its job only when it is awake. It then calls the next.
void Scheduler::call_runner_and_unlock(Lock& lock) {
  Runner* called = nullptr;
  if (const JobQueue* queue = next_queue()) {
    const auto idle = std::ranges::find_if(runners_, &Runner::idle);
    if (!runner_called_ && idle != runners_.end()) {
      called = &*idle;
      called->idle = false;
      runner_called_ = true;
    }
    if (runner_called_ || hire_runner()) expect_job(queue->options);
  }
  lock.unlock();
  if (called != nullptr) called->wake.notify();
}

void Scheduler::serve(Runner& self) {
  std::vector<int> cpus = pool_cpus();
  Lock lock(mutex_);
  while (true) {
    runner_called_ = false;
    while (JobQueue* next = next_queue()) {
      expect_no_job_above(next->options.priority);  // it may have been cancelled, or too small for the pool
      std::vector<JobPointer> jobs = take_jobs(*next);
      const std::shared_ptr<JobQueue> queue = jobs.front()->queue;
      ++queue->runners;
      call_runner_and_unlock(lock);
      queue->room.notify();
      if (std::vector<int> now = pool_cpus(); now != cpus) confine_thread(cpus = std::move(now));
      const Clock::time_point start = Clock::now();
      run_jobs(std::move(jobs), *this);
      lock.lock();
      queue->served += Clock::now() - start;
      --queue->runners;
      forget_if_idle(*queue);
      runner_finished_.notify();
    }
    expect_no_job_above(std::numeric_limits<int>::min());
    self.idle = true;
    while (self.idle) self.wake.wait(lock);
  }
}

void Scheduler::keep_time() {
  Lock lock(mutex_);
  while (true) {
    const std::uint32_t seen = alarm_moved_.count();
    const Clock::time_point now = Clock::now();
    std::vector<JobPointer> late;
    Clock::time_point alarm = kNever;
    for (const auto& queue : busy_) {
      std::erase_if(queue->waiting, [&](const JobPointer& job) {
        if (job->deadline <= now) {
          job->stage = Stage::kEnding;
          late.push_back(job);
          return true;
        }
        alarm = std::min(alarm, job->due > now ? job->due : job->deadline);
        return false;
      });
    }
    for (const JobPointer& job : late) forget_if_idle(*job->queue);
    alarm_ = alarm;
    call_runner_and_unlock(lock);
    for (const JobPointer& job : std::exchange(late, {})) end_unstarted(job, ErrorKind::kTimeout);
    alarm_moved_.wait(seen, alarm);
    lock.lock();
  }
}

// No job may run, and no callback start, while the program's static objects are destroyed.
void Scheduler::close() {
  Lock lock(mutex_);
  closed_ = true;
  for (const auto& queue : busy_) queue->room.notify();
  rouse_waiting_jobs();
  while (std::ranges::any_of(busy_, [](const auto& queue) { return queue->runners > 0; })) runner_finished_.wait(lock);
}

}  // namespace tercel::runtime
