// Each run is led by the thread that brought it, and has a quota of threads. Quotas change only when a run comes or
// goes, and threads read them between tiles: a worker beyond the quota leaves, and a leader whose quota is 0 sleeps.
#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <bitset>
#include <exception>
#include <list>

#include "base/error.h"
#include "base/resources.h"
#include "base/tile_board.h"
#include "tercel/system.h"

namespace tercel {
namespace {

using std::chrono::microseconds;

constexpr int kMaxThreads = 64;  // a run's slots are the bits of one word
// How long a thread polls for the end of a step: about two tiles. Sleeping and waking would cost more.
constexpr microseconds kPatience{250};
// A caller in a loop is back within this time, so its core is not handed on sooner.
constexpr microseconds kBriefPause{150};

// A run that a tile or a watch starts stays on its thread, since it could wait for ever for the run around it.
thread_local bool inside_run = false;

struct Run {
  Run(const Work& work, const JobOptions& options, int slots)
      : work(work), options(options), board(work.step_ends(), slots) {}

  const Work& work;
  const JobOptions& options;
  TileBoard board;

  // Read between tiles, and seldom written.
  std::atomic<int> quota = 0;
  std::atomic<std::uint64_t> occupied = 1;            // slots; the first is the leader's
  std::atomic<Clock::time_point> review_at = kNever;  // when the leader is to ask for a larger quota
  std::atomic<bool> failed = false;
  std::atomic<bool> leader_waits = false;  // for the end of a step
  Event wake;                              // of the leader

  // Guarded by the pool's mutex.
  int share = 0;  // the next quota
  int cpu = -1;
  Steering* parked = nullptr;
  std::exception_ptr failure;

  int seated_workers() const { return std::popcount(occupied & within_quota() & ~std::uint64_t{1}); }
  std::uint64_t vacancies() const { return ~occupied & within_quota(); }
  std::uint64_t within_quota() const { return quota == kMaxThreads ? ~std::uint64_t{} : (1ULL << quota) - 1; }
  bool wants(int slot) const { return slot < quota && !failed; }

  // Runs tiles of `step` until none is left to take, or `slot` is no longer wanted, which gives false.
  template <class Before>
  bool take_tiles(std::size_t step, int slot, const Before& before_tile) {
    for (int i = 0; i < board.slots(); ++i) {
      const int other = (slot + i) % board.slots();
      const bool from_back = i > 0 && (occupied >> other & 1) != 0;
      std::uint32_t done = 0;
      bool wanted = true;
      for (std::optional<std::uint32_t> tile; (wanted = wants(slot)) && (tile = board.take(step, other, from_back));) {
        before_tile();
        work.run_tile(step, *tile, slot);
        ++done;
      }
      if (done > 0 && board.finish(step, done)) {
        if (leader_waits) wake.notify();
        return true;
      }
      if (!wanted) return false;
    }
    return true;
  }
};

struct Worker {
  Event wake;
  Steering* steering = nullptr;
  std::atomic<bool> steerable = false;  // not while it starts, or steers itself
  std::atomic<int> cpu = -1;
  bool asleep = false;
  bool retired = false;
};

// Cores that less urgent runs may not have, though no run has them now.
struct Reservation {
  int priority;
  int threads;
  Clock::time_point until;
};

// Guesses whether another run will follow at once, from what followed the same last few pauses before.
class Rhythm {
 public:
  void note(bool brief) {
    followed_[history_] = brief;
    history_ = (2 * history_ + (brief ? 1 : 0)) % followed_.size();
  }
  bool next_is_brief() const { return followed_[history_]; }

 private:
  std::bitset<16> followed_;
  std::size_t history_ = 0;
};

// Moves the calling thread off these CPUs.
void step_aside(const cpu_set_t& taken) {
  Steering steering;
  steering.avoid(taken);
  steering.release();
}

class Pool {
  using Lock = std::unique_lock<BriefMutex>;

 public:
  static Pool& instance() {
    // Never destroyed: workers may be asleep in it when the process exits. The child of a fork has none of its threads
    // and may find its mutex locked, so it gets a new pool.
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool(pool->chosen_size_, pool->cpus_); });
      return new Pool(0, {});
    }();
    return *pool;
  }

  // The default is found on first use: a child may first change its affinity mask.
  int size() {
    if (int unset = 0; size_ == 0) size_.compare_exchange_strong(unset, std::min(usable_cpus(), kMaxThreads));
    return size_;
  }

  std::vector<int> cpus() {
    const Lock lock(mutex_);
    return cpus_;
  }

  void configure(int threads, const std::vector<int>& cpus) {
    const Lock lock(mutex_);
    size_ = chosen_size_ = std::min(threads, kMaxThreads);
    cpus_ = cpus;
    for (Worker& worker : workers_) {
      worker.retired = true;
      worker.wake.notify();
    }
  }

  void run(Run& run) {
    enter(run);
    std::exception_ptr failure;
    inside_run = true;
    try {
      lead(run);
    } catch (...) {
      failure = std::current_exception();
      run.failed = true;
    }
    inside_run = false;
    leave(run);
    if (failure || run.failure) std::rethrow_exception(failure ? failure : run.failure);
  }

  void rouse() {
    const Lock lock(mutex_);
    for (Run* run : runs_) run->wake.notify();
  }

  void expect(const JobOptions& options) {
    const Lock lock(mutex_);
    if (reserve(options, kNever)) divide_cores(false);
  }

  void expect_none_above(int priority) {
    const Lock lock(mutex_);
    if (!reserved_ || reserved_->until != kNever || reserved_->priority <= priority) return;
    reserved_.reset();
    divide_cores(false);
  }

 private:
  Pool(int size, std::vector<int> cpus) : chosen_size_(size), size_(size), cpus_(std::move(cpus)) {}

  // What leaders do.

  void enter(Run& run) {
    Lock lock(mutex_);
    const auto is_less_urgent = [&](const Run* other) { return other->options.priority < run.options.priority; };
    if (run.board.slots() > 1) rhythm_.note(runs_.empty() && Clock::now() - last_end_ < kBriefPause);
    runs_.insert(std::ranges::find_if(runs_, is_less_urgent), &run);
    if (reserved_ && run.options.priority >= reserved_->priority) reserved_.reset();
    run.cpu = sched_getcpu();
    divide_cores(true);
    if (runs_.size() > 1) find_own_cpu(run, lock);
  }

  void lead(Run& run) {
    TileBoard& board = run.board;
    for (std::size_t step = 0; (step = board.current_step(step)) < board.steps() && !run.failed;) {
      const auto before_tile = [&] {
        check_deadline(run.options);
        const Clock::time_point review_at = run.review_at;
        if (review_at != kNever && std::cmp_greater(board.tiles_in(step), run.quota.load()) &&
            Clock::now() >= review_at) {
          const Lock lock(mutex_);
          run.cpu = sched_getcpu();
          divide_cores(true);
        }
      };
      if (!run.take_tiles(step, 0, before_tile)) {
        park(run);
        continue;
      }
      const auto is_over = [&] { return board.current_step(step) != step || run.failed; };
      if (is_over() || spin_until(is_over, Clock::now() + kPatience)) continue;
      run.leader_waits = true;
      sleep_until(run.wake, is_over);
      run.leader_waits = false;
    }
  }

  // Sleeps while more urgent runs have all the cores.
  void park(Run& run) {
    const std::uint32_t seen = run.wake.count();
    Clock::time_point next_check = check_deadline(run.options);
    Steering steering;
    Lock lock(mutex_);
    if (reserved_ && Clock::now() >= reserved_->until) divide_cores(false);
    if (run.quota > 0 || run.failed) return;
    if (reserved_) next_check = std::min(next_check, reserved_->until);
    run.parked = &steering;
    run.cpu = -1;
    lock.unlock();
    run.wake.wait(seen, next_check);
    lock.lock();
    run.parked = nullptr;
    steering.release();
    run.cpu = sched_getcpu();
    find_own_cpu(run, lock);
  }

  // Where the application's threads run is left to the application.
  void find_own_cpu(Run& run, Lock& lock) {
    if (!is_library_thread() || run.quota == 0) return;
    const cpu_set_t taken = leaders_cpus(&run);
    if (!CPU_ISSET(run.cpu, &taken)) return;
    run.cpu = -1;
    lock.unlock();
    step_aside(taken);
    lock.lock();
    run.cpu = sched_getcpu();
  }

  void leave(Run& run) {
    const auto wait_for_workers = [&] {
      const auto is_alone = [&] { return run.occupied == 1; };
      if (!is_alone() && !spin_until(is_alone, Clock::now() + kPatience)) sleep_until(worker_left_, is_alone);
    };
    wait_for_workers();  // before their cores go to other runs, which would keep them from leaving
    {
      const Lock lock(mutex_);
      std::erase(runs_, &run);
      last_end_ = Clock::now();
      // Whoever waits for a queued job has yet to be woken, and would find the cores taken.
      if (is_library_thread() && !reserved_ && reserve(run.options, last_end_ + kBriefPause)) {
        for (Run* other : runs_) wake_leader(*other);  // to set its alarm
      }
      divide_cores(false);
    }
    wait_for_workers();  // one may have come late
  }

  template <class Ready>
  static void sleep_until(Event& event, const Ready& ready) {
    for (std::uint32_t seen = event.count(); !ready(); seen = event.count()) event.wait(seen);
  }

  // Who gets the cores. All of this is under the mutex.

  // False if there is no less urgent run to keep the cores from.
  bool reserve(const JobOptions& options, Clock::time_point until) {
    if (runs_.empty() || runs_.back()->options.priority >= options.priority) return false;
    reserved_ = {options.priority, options.threads, until};
    return true;
  }

  // Without `grow`, no run gets more workers than it has; each asks for them after a brief pause.
  void divide_cores(bool grow) {
    if (runs_.empty()) return;
    int free = size();
    if (reserved_ && Clock::now() >= reserved_->until) reserved_.reset();
    int held_back = reserved_ ? reserved_->threads : 0;
    for (auto first = runs_.begin(); first != runs_.end();) {
      const int priority = (*first)->options.priority;
      const auto last = std::find_if(first, runs_.end(), [&](Run* run) { return run->options.priority != priority; });
      if (reserved_ && priority < reserved_->priority) free -= std::exchange(held_back, 0);
      free = divide_among_equals({first, last}, free, grow);
      first = last;
    }
    const Clock::time_point review_at = grow ? kNever : Clock::now() + kBriefPause;
    for (Run* run : runs_) {
      run->review_at = run->share < run->board.slots() ? review_at : kNever;
      if (run->quota.exchange(run->share) == 0 && run->share > 0) wake_leader(*run);
    }
    if (grow) find_workers();
  }

  // Runs side by side waste nothing at the ends of steps, so each gets one core before any gets two. The most urgent
  // never wait for each other: their threads are the application's, and the system shares the cores among them.
  // Returns the cores that are left.
  int divide_among_equals(std::span<Run* const> runs, int free, bool grow) {
    const bool most_urgent = free == size();
    for (Run* run : runs) {
      run->share = most_urgent || free > 0 || run->options.model == nullptr ? 1 : 0;
      free -= run->share;
    }
    const auto can_use_more = [&](const Run& run) {
      int held = 0;
      for (const Run* other : runs) {
        if (other == &run || (run.options.model != nullptr && other->options.model == run.options.model)) {
          held += other->share;
        }
      }
      return run.share < (grow ? run.board.slots() : run.quota.load()) && held < run.options.threads;
    };
    for (int before = 0; free > 0 && std::exchange(before, free) != free;) {
      for (Run* run : runs) {
        if (free == 0 || !can_use_more(*run)) continue;
        ++run->share;
        --free;
      }
    }
    return free;
  }

  cpu_set_t leaders_cpus(const Run* except = nullptr) const {
    cpu_set_t cpus{};
    for (const Run* run : runs_) {
      if (run != except && run->quota > 0) CPU_SET(run->cpu, &cpus);
    }
    return cpus;
  }

  void wake_leader(Run& run) {
    if (run.parked == nullptr) return;
    cpu_set_t taken = leaders_cpus();
    CPU_SET(sched_getcpu(), &taken);
    run.parked->avoid(taken);
    run.wake.notify();
  }

  void find_workers() {
    int wanted = 0;
    for (const Run* run : runs_) wanted += run->seated_workers() + std::popcount(run->vacancies());
    if (wanted == 0) return;
    ++openings_;
    const cpu_set_t taken = leaders_cpus();
    int hired = 0;
    for (Worker& worker : workers_) {
      if (worker.retired) continue;
      ++hired;
      if (worker.asleep) continue;
      --wanted;
      // Where runs compete, threads are moved too often for the CPU that a worker last saw to be trusted.
      if (!worker.steerable || (runs_.size() == 1 && !CPU_ISSET(worker.cpu.load(), &taken))) continue;
      worker.cpu = -1;
      worker.steering->avoid(taken);
    }
    for (Worker& worker : workers_) {
      if (wanted <= 0 || worker.retired || !worker.asleep) continue;
      --wanted;
      worker.asleep = false;
      worker.steering->avoid(taken);
      worker.wake.notify();
    }
    // If the system has no thread to give, runs make do with those that there are.
    for (; wanted > 0 && hired + 1 < size(); --wanted, ++hired) {
      const auto worker = workers_.emplace(workers_.end());
      if (!start_thread("tercel", cpus_, [this, worker] { serve(worker); })) workers_.erase(worker);
    }
  }

  // What workers do.

  void serve(std::list<Worker>::iterator self) {
    Steering steering;
    inside_run = true;
    Lock lock(mutex_);
    self->steering = &steering;
    self->steerable = true;
    for (bool has_worked = false; !self->retired;) {
      steering.release();
      const auto vacant = std::ranges::find_if(runs_, [](const Run* run) { return run->vacancies() != 0; });
      if (vacant != runs_.end()) {
        join(**vacant, *self, lock);
        has_worked = true;
      } else if (std::exchange(has_worked, false) && rhythm_.next_is_brief() && has_idle_core()) {
        const unsigned seen = openings_;
        lock.unlock();
        spin_until([&] { return openings_ != seen; }, Clock::now() + kBriefPause);
        lock.lock();
      } else {
        self->asleep = true;
        self->cpu = -1;
        while (self->asleep && !self->retired) self->wake.wait(lock);
      }
    }
    workers_.erase(self);
    find_workers();
  }

  // True if there is a core to poll on, besides those that runs want and one for the caller who is to come back.
  bool has_idle_core() {
    int wanted = 1;
    for (const Run* run : runs_) wanted += run->board.is_done() ? 0 : run->board.slots();
    return wanted < size();
  }

  void join(Run& run, Worker& self, Lock& lock) {
    cpu_set_t taken = leaders_cpus();
    self.cpu = -1;
    for (const Worker& other : workers_) CPU_SET(other.cpu.load(), &taken);
    const int slot = std::countr_zero(run.vacancies());
    run.occupied |= std::uint64_t{1} << slot;
    const bool must_move = CPU_ISSET(sched_getcpu(), &taken);
    self.steerable = !must_move;
    lock.unlock();
    if (must_move) step_aside(taken);
    self.steerable = true;
    std::exception_ptr failure;
    try {
      help(run, slot, self);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) {
      if (!run.failure) run.failure = failure;
      run.failed = true;
      run.wake.notify();
    }
    // Neither this worker nor another comes back, unless the leader asks at a step that has a tile for it.
    if (slot < run.quota) {
      run.quota = slot;
      run.review_at = Clock::time_point();
    }
    run.occupied &= ~(std::uint64_t{1} << slot);  // from here on, the run may be gone
    worker_left_.notify();
  }

  // Works until the run is over or has no place for `slot`, or has long had no tile for it.
  static void help(Run& run, int slot, Worker& self) {
    const TileBoard& board = run.board;
    Clock::time_point give_up = Clock::now() + kPatience;
    for (std::size_t step = 0; (step = board.current_step(step)) < board.steps() && run.wants(slot);) {
      if (const int cpu = sched_getcpu(); cpu != self.cpu) self.cpu = cpu;
      if (board.has_range(step, slot)) {
        run.take_tiles(step, slot, [] {});
        give_up = Clock::now() + kPatience;
      }
      if (!spin_until([&] { return board.current_step(step) != step || !run.wants(slot); }, give_up)) return;
    }
  }

  BriefMutex mutex_;
  std::vector<Run*> runs_;  // the most urgent first, and of equals the oldest
  std::list<Worker> workers_;
  int chosen_size_;  // 0: the default
  std::atomic<int> size_;
  std::vector<int> cpus_;
  std::optional<Reservation> reserved_;
  Clock::time_point last_end_;
  Rhythm rhythm_;
  Event worker_left_;
  alignas(kAlignment) std::atomic<unsigned> openings_ = 0;  // counts calls for workers
};

}  // namespace

Clock::time_point check_deadline(const JobOptions& options) {
  if (options.deadline && Clock::now() >= *options.deadline) {
    fail(ErrorKind::kTimeout, "the run did not end within its timeout; allow more time");
  }
  return std::min(options.deadline.value_or(kNever), options.watch ? options.watch() : kNever);
}

void run_on_pool(const Work& work, const JobOptions& options) {
  const std::span<const std::uint32_t> ends = work.step_ends();
  if (ends.empty()) return;
  if (ends.back() > 1 && !inside_run) {
    check_deadline(options);
    Pool& pool = Pool::instance();
    Run run(work, options, ends.back() > ends.size() ? std::clamp(options.threads, 1, pool.size()) : 1);
    pool.run(run);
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

void rouse_waiting_jobs() { Pool::instance().rouse(); }
void expect_job(const JobOptions& options) { Pool::instance().expect(options); }
void expect_no_job_above(int priority) { Pool::instance().expect_none_above(priority); }
std::vector<int> pool_cpus() { return Pool::instance().cpus(); }

int thread_count() { return Pool::instance().size(); }

void set_thread_pool(int threads, const std::vector<int>& cpus) {
  if (threads < 0) invalid_argument("the thread count is {}; give a positive number, or 0 for the default", threads);
  for (const int cpu : cpus) {
    if (cpu < 0 || cpu >= CPU_SETSIZE) invalid_argument("there is no CPU number {}", cpu);
  }
  Pool::instance().configure(threads == 0 ? static_cast<int>(cpus.size()) : threads, cpus);
}

}  // namespace tercel
