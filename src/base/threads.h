// Starting threads, putting them to sleep, and keeping them off each other's CPUs.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

namespace tercel {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point kNever = Clock::time_point::max();

// Starts a detached thread that takes no signals but its own faults, and is confined to `cpus`.
// False if the system has no thread to give.
bool start_thread(const char* name, const std::vector<int>& cpus, std::function<void()> body);

// Lets the calling thread run on `cpus`, or if there are none, where the process may.
void confine_thread(const std::vector<int>& cpus);

// True on a thread from `start_thread`.
bool is_library_thread();

// Polls `ready` until it is true, or until `deadline`. Returns its last answer.
template <class Ready>
bool spin_until(const Ready& ready, Clock::time_point deadline) {
  do {
    for (int i = 0; i < 32; ++i) {
      if (ready()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
      asm volatile("yield");
#endif
    }
  } while (Clock::now() < deadline);
  return ready();
}

// For a lock that is held for much less time than a thread takes to sleep and wake.
class BriefMutex {
 public:
  void lock() {
    const auto taken = [&] { return mutex_.try_lock(); };
    if (!taken() && !spin_until(taken, Clock::now() + std::chrono::microseconds(20))) mutex_.lock();
  }
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

// Lets threads sleep until something changes. Unlike a condition variable, it stays sound in the child of a fork.
//
//   const auto seen = event.count();        change();
//   if (!changed()) event.wait(seen);       event.notify();
class Event {
 public:
  std::uint32_t count() const { return count_; }
  // Returns when `count()` is no longer `seen`, or at `deadline`, or sooner.
  void wait(std::uint32_t seen, Clock::time_point deadline = kNever);
  // The same, for a change that is made under `lock`, which is released meanwhile.
  template <class Lock>
  void wait(Lock& lock, Clock::time_point deadline = kNever) {
    const std::uint32_t seen = count();
    lock.unlock();
    wait(seen, deadline);
    lock.lock();
  }
  void notify();

 private:
  std::atomic<std::uint32_t> count_ = 0;
  std::atomic<int> sleepers_ = 0;
};

// The system often wakes a thread on its waker's CPU while another is idle, most of all in a virtual machine, and takes
// many milliseconds to part them. This narrows a thread's affinity mask for a moment, which parts them at once.
class Steering {
 public:
  // For the calling thread.
  Steering();

  // Any thread may call this. It does nothing if no other CPU is left.
  void avoid(const cpu_set_t& cpus);
  // Gives the thread its own mask back.
  void release();

 private:
  pid_t thread_;
  std::optional<cpu_set_t> own_mask_;
};

}  // namespace tercel
