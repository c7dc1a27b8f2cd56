#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/resources.h"
#include "tercel/system.h"

namespace tercel {
namespace {

constexpr int kMaxThreads = 64;  // a job's slots are the bits of one word

// Polls `ready` for about as long as two tiles take. Sleeping and waking cost more than that; idling should not.
template <class Ready>
bool spin_until(const Ready& ready) {
  constexpr auto kPatience = std::chrono::microseconds(250);
  if (ready()) return true;
  for (const auto end = Clock::now() + kPatience; Clock::now() < end;) {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
      asm volatile("yield");
#endif
    }
    sched_yield();  // the thread that is waited for may need this very CPU
  }
  return ready();
}

// Tiles are numbered through all steps. Threads claim them in order, and `released` holds back those of later steps.
struct Job {
  const Work& work;
  const JobOptions& options;
  std::span<const std::uint32_t> ends = work.step_ends();
  alignas(64) std::atomic<std::uint32_t> claimed = 0;
  std::atomic<std::uint32_t> released = ends.front();
  std::atomic<std::uint32_t> finished = 0;
  std::atomic<bool> over = false;
  std::atomic<std::uint64_t> slots = 1;  // in use; the first is the caller's. Written under the pool's mutex.
  std::exception_ptr failure{};          // guarded by the pool's mutex

  bool has_tile() const { return !over && claimed < released; }
  bool has_room() const { return std::popcount(slots.load()) < options.threads; }
};

class Pool {
 public:
  static Pool& instance() {
    // Never destroyed: workers may be asleep in it when the process exits. The child of a fork has none of its threads
    // and may find its mutex locked, so it gets a new pool.
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool(pool->size_, pool->cpus_); });
      return new Pool(usable_cpus(), {});
    }();
    return *pool;
  }

  int size() const { return size_; }

  void configure(int threads, const std::vector<int>& cpus) {
    const std::lock_guard lock(mutex_);
    size_ = std::min(threads, kMaxThreads);
    cpus_ = cpus;
    workers_ = 0;
    ++crew_;
    ++changes_;
    wake_.notify_all();
  }

  void run(Job& job) {
    {
      const std::lock_guard lock(mutex_);
      while (workers_ + 1 < std::min(job.options.threads, size_.load()) && hire()) ++workers_;
      jobs_.push_back(&job);
      ++changes_;
    }
    if (job.released > 1) wake_sleepers();
    const auto can_go_on = [&] { return job.over || job.has_tile(); };
    while (!job.over) {
      if (spin_until(can_go_on)) {
        run_one_tile(job, 0);
      } else {
        std::unique_lock lock(mutex_);
        sleep_until(lock, can_go_on);
      }
    }
    const auto alone = [&] { return job.slots == 1; };
    spin_until(alone);
    std::unique_lock lock(mutex_);
    std::erase(jobs_, &job);
    ++waiting_callers_;
    left_.wait(lock, alone);
    --waiting_callers_;
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  Pool(int size, std::vector<int> cpus) : size_(std::min(size, kMaxThreads)), cpus_(std::move(cpus)) {}

  // False if the system has no thread to give; the job then runs on those that there are.
  bool hire() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    // A fault in a thread that blocks its signal kills the process without calling any handler.
    for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // signals are for the application's threads
    bool hired = true;
    try {
      std::thread([this, crew = crew_] { serve(crew); }).detach();
    } catch (const std::system_error&) {
      hired = false;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return hired;
  }

  void serve(unsigned crew) {
    pthread_setname_np(pthread_self(), "tercel");
    std::unique_lock lock(mutex_);
    if (!cpus_.empty()) {
      cpu_set_t mask{};
      for (const int cpu : cpus_) CPU_SET(cpu, &mask);
      sched_setaffinity(0, sizeof(mask), &mask);
    }
    while (true) {
      Job* job = nullptr;
      sleep_until(lock, [&] { return crew != crew_ || (job = choose()) != nullptr; });
      if (job == nullptr) return;
      const int slot = std::countr_one(job->slots.load());
      job->slots |= std::uint64_t{1} << slot;
      const unsigned seen = changes_;
      lock.unlock();
      const auto must_leave = [&] { return job->over || changes_ != seen; };
      while (spin_until([&] { return must_leave() || job->has_tile(); }) && !must_leave()) run_one_tile(*job, slot);
      const bool ended = job->over;
      lock.lock();
      job->slots &= ~(std::uint64_t{1} << slot);  // from here on, the job may be gone
      if (waiting_callers_ > 0) left_.notify_all();
      if (ended && choose() == nullptr) {  // a caller in a loop comes back within microseconds
        const unsigned now = changes_;
        lock.unlock();
        spin_until([&] { return changes_ != now; });
        lock.lock();
      }
    }
  }

  // The most urgent job that can use a thread, and of equals the oldest.
  Job* choose() const {
    Job* best = nullptr;
    for (Job* job : jobs_) {
      if (job->has_tile() && job->has_room() && (best == nullptr || job->options.priority > best->options.priority)) {
        best = job;
      }
    }
    return best;
  }

  void run_one_tile(Job& job, int slot) {
    std::uint32_t tile = job.claimed;
    if (job.over || tile >= job.released || !job.claimed.compare_exchange_strong(tile, tile + 1)) return;
    const std::size_t step = std::ranges::upper_bound(job.ends, tile) - job.ends.begin();
    try {
      check_deadline(job.options);
      job.work.run_tile(step, tile - (step == 0 ? 0 : job.ends[step - 1]), slot);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!job.failure) job.failure = std::current_exception();
      job.over = true;
      wake_.notify_all();
      return;
    }
    if (++job.finished != job.ends[step]) return;
    const bool last = step + 1 == job.ends.size();
    if (last) {
      job.over = true;
    } else {
      job.released = job.ends[step + 1];
    }
    // A worker always tells the caller, who may be asleep. The caller needs no help with a step of one tile.
    if (slot != 0 || (!last && job.ends[step + 1] - job.ends[step] > 1)) wake_sleepers();
  }

  template <class Ready>
  void sleep_until(std::unique_lock<std::mutex>& lock, const Ready& ready) {
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  void wake_sleepers() {
    if (sleepers_ == 0) return;
    {
      const std::lock_guard lock(mutex_);
    }  // a thread that has just found nothing to do is now really waiting
    wake_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable wake_;  // there may be a tile to run
  std::condition_variable left_;  // a worker has left a job
  std::vector<Job*> jobs_;
  std::atomic<int> size_;
  std::vector<int> cpus_;
  int workers_ = 0;
  int waiting_callers_ = 0;
  unsigned crew_ = 0;  // workers of an earlier configuration retire
  std::atomic<int> sleepers_ = 0;
  std::atomic<unsigned> changes_ = 0;  // tells workers to choose again
};

}  // namespace

void check_deadline(const JobOptions& options) {
  if (options.deadline && Clock::now() >= *options.deadline) {
    fail(ErrorKind::kTimeout, "the run did not end within its timeout; allow more time");
  }
}

void run_on_pool(const Work& work, const JobOptions& options) {
  const std::span<const std::uint32_t> ends = work.step_ends();
  if (options.threads > 1 && !ends.empty() && ends.back() > ends.size()) {
    Job job{work, options};
    Pool::instance().run(job);
    return;
  }
  std::uint32_t first = 0;
  for (std::size_t step = 0; step < ends.size(); first = ends[step++]) {
    for (std::uint32_t tile = 0; tile < ends[step] - first; ++tile) {
      check_deadline(options);
      work.run_tile(step, tile, 0);
    }
  }
}

int thread_count() { return Pool::instance().size(); }

void set_thread_pool(int threads, const std::vector<int>& cpus) {
  if (threads < 0) invalid_argument("the thread count is {}; give a positive number, or 0 for the default", threads);
  for (const int cpu : cpus) {
    if (cpu < 0 || cpu >= CPU_SETSIZE) invalid_argument("there is no CPU number {}", cpu);
  }
  if (threads == 0) threads = cpus.empty() ? usable_cpus() : static_cast<int>(cpus.size());
  Pool::instance().configure(threads, cpus);
}

}  // namespace tercel
