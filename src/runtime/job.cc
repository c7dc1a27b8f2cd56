#include "runtime/job.h"

#include <cxxabi.h>

#include <cmath>

#include "base/log.h"

namespace tercel {
namespace runtime {
namespace {

// Sets the job's outputs to what `body` gives, or its failure to what that throws.
template <class Body>
void attempt(JobState& job, const Body& body) {
  try {
    job.outputs = body();
  } catch (const std::bad_alloc&) {
    job.failure = std::make_exception_ptr(Error(ErrorKind::kLimit, "the job ran out of memory"));
  } catch (...) {
    job.failure = std::current_exception();
  }
}

Clock::time_point check_job(const JobState& job) {
  if (job.must_stop || job.queue->scheduler->closed()) throw cancellation();
  return job.deadline == kNever ? kNever : check_deadline({.deadline = job.deadline});
}

// Ends the jobs that get an answer or must stop, and leaves the rest in `jobs`. The batch has copies of their inputs,
// so one can end while the others go on.
void run_batch(std::vector<JobPointer>& jobs, Scheduler& scheduler) {
  const std::shared_ptr<const ModelState> model = jobs.front()->request->model;
  JobOptions options = model->job;
  options.watch = [&] {
    Clock::time_point next = kNever;
    for (JobPointer& job : jobs) {
      try {
        if (job) next = std::min(next, check_job(*job));
      } catch (const Error&) {
        job->failure = std::current_exception();
        scheduler.end(std::exchange(job, nullptr));
      }
    }
    if (std::ranges::count(jobs, nullptr) == std::ssize(jobs)) throw cancellation();
    return next;
  };
  std::vector<Tensors> results;
  try {
    std::vector<const Tensors*> items;
    for (const JobPointer& job : jobs) items.push_back(&job->request->inputs);
    const Tensors stacked = Batcher::stack(items);
    if (!model->batcher->works(*items[0], options)) return;
    results = model->batcher->run(stacked, static_cast<int>(jobs.size()), options);
  } catch (const std::exception&) {
    return;  // running each alone shows whose failure it was
  }
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const JobPointer job = std::move(jobs[i]);
    if (!job) continue;
    attempt(*job, [&] { return model->engine.deliver(std::move(results[i]), job->request->out); });
    scheduler.end(job, true);
  }
}

// True for a job that had not ended when this process was forked. No thread here will end it.
bool is_inherited(const JobState& job) {
  return job.stage != JobState::Stage::kDone && job.queue->scheduler != &Scheduler::instance();
}

}  // namespace

void run_jobs(std::vector<JobPointer> jobs, Scheduler& scheduler) {
  if (jobs.size() > 1) run_batch(jobs, scheduler);
  for (const JobPointer& job : jobs) {
    if (!job) continue;
    attempt(*job, [&] {
      const Request& request = *job->request;
      JobOptions options = request.model->job;
      options.watch = [&] { return check_job(*job); };
      options.watch();
      return request.model->engine.run(request.inputs, request.out, options);
    });
    scheduler.end(job);
  }
}

void call_back(const Callback& callback, const Job& job) {
  try {
    callback(job);
  } catch (const abi::__forced_unwind&) {
    throw;  // the thread is being ended
  } catch (const std::exception& error) {
    warn(fmt::format("a job's callback threw an exception: {}", error.what()));
  } catch (...) {
    warn("a job's callback threw something that is no std::exception");
  }
}

Error cancellation() { return {ErrorKind::kCancelled, "the job was cancelled"}; }

Clock::time_point time_after(Clock::time_point start, Seconds seconds, std::string_view what) {
  constexpr Seconds kForever = std::chrono::years(100);  // more could overflow the clock
  if (std::isnan(seconds.count()) || seconds.count() < 0) {
    invalid_argument("{} is {}; give a number of seconds that is not negative", what, seconds.count());
  }
  return start + std::chrono::duration_cast<Clock::duration>(std::min(seconds, kForever));
}

}  // namespace runtime

bool Job::done() const { return state_->stage == runtime::JobState::Stage::kDone || runtime::is_inherited(*state_); }

bool Job::running() const {
  return state_->stage == runtime::JobState::Stage::kRunning && !runtime::is_inherited(*state_);
}

bool Job::cancelled() const {
  const std::exception_ptr failure = done() ? exception() : nullptr;
  return failure && runtime::kind_of(failure) == ErrorKind::kCancelled;
}

bool Job::wait(std::optional<Seconds> timeout) const {
  const Clock::time_point deadline = timeout ? runtime::time_after(Clock::now(), *timeout, "the timeout") : kNever;
  for (std::uint32_t seen = state_->ended.count(); !done() && Clock::now() < deadline; seen = state_->ended.count()) {
    state_->ended.wait(seen, deadline);
  }
  return done();
}

std::exception_ptr Job::exception() const {
  wait();
  if (!runtime::is_inherited(*state_)) return state_->failure;
  return std::make_exception_ptr(
      Error(ErrorKind::kCancelled, "the job belongs to the process that this one was forked from; submit it again"));
}

Outputs Job::result() const {
  if (const std::exception_ptr failure = exception()) std::rethrow_exception(failure);
  return *state_->outputs;
}

bool Job::cancel() const {
  if (!done()) state_->queue->scheduler->cancel(state_);
  wait();
  return cancelled();
}

void Job::add_done_callback(std::function<void(const Job&)> callback) const {
  if (done() || !state_->queue->scheduler->add_callback(state_, callback)) runtime::call_back(callback, *this);
}

}  // namespace tercel
