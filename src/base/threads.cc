#include "base/threads.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <system_error>
#include <thread>

namespace tercel {
namespace {

thread_local bool started_by_library = false;

// Odd while the main thread is steered. Its mask, which stands for the process's, must not be read then.
std::atomic<unsigned>& main_thread_steerings() {
  static std::atomic<unsigned> count = [] {
    pthread_atfork(nullptr, nullptr, [] { main_thread_steerings() = 0; });
    return 0U;
  }();
  return count;
}

cpu_set_t process_mask() {
  for (cpu_set_t mask{};; std::this_thread::yield()) {
    const unsigned before = main_thread_steerings();
    sched_getaffinity(getpid(), sizeof(mask), &mask);
    if (before % 2 == 0 && before == main_thread_steerings()) return mask;
  }
}

}  // namespace

bool start_thread(const char* name, const std::vector<int>& cpus, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  // A fault in a thread that blocks its signal kills the process without calling any handler.
  for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = true;
  try {
    std::thread([name, cpus, body = std::move(body)] {
      started_by_library = true;
      pthread_setname_np(pthread_self(), name);
      confine_thread(cpus);  // it has inherited the mask of its starter, which may be pinned
      body();
    }).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

void confine_thread(const std::vector<int>& cpus) {
  cpu_set_t mask = cpus.empty() ? process_mask() : cpu_set_t{};
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof(mask), &mask);
}

bool is_library_thread() { return started_by_library; }

void Event::wait(std::uint32_t seen, Clock::time_point deadline) {
  using std::chrono::nanoseconds;
  const nanoseconds left = std::clamp<nanoseconds>(deadline - Clock::now(), {}, std::chrono::hours(1));
  // The kernel's timespec for this call, which on 32-bit systems need not be the C library's.
  const std::array<long, 2> timeout = {static_cast<long>(left.count() / std::nano::den),
                                       static_cast<long>(left.count() % std::nano::den)};
  ++sleepers_;
  syscall(SYS_futex, &count_, FUTEX_WAIT_PRIVATE, seen, deadline == kNever ? nullptr : timeout.data());
  --sleepers_;
}

void Event::notify() {
  ++count_;
  if (sleepers_ > 0) syscall(SYS_futex, &count_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

Steering::Steering() : thread_(gettid()) {}

void Steering::avoid(const cpu_set_t& cpus) {
  cpu_set_t own{};
  if (own_mask_) {
    own = *own_mask_;
  } else if (sched_getaffinity(thread_, sizeof(own), &own) != 0) {
    return;
  }
  cpu_set_t others;
  CPU_AND(&others, &own, &cpus);
  CPU_XOR(&others, &others, &own);
  if (CPU_COUNT(&others) == 0 || CPU_EQUAL(&others, &own)) return;
  if (!own_mask_ && thread_ == getpid()) ++main_thread_steerings();
  own_mask_ = own;
  sched_setaffinity(thread_, sizeof(others), &others);
}

void Steering::release() {
  if (!own_mask_) return;
  sched_setaffinity(thread_, sizeof(cpu_set_t), &*own_mask_);
  if (thread_ == getpid()) ++main_thread_steerings();
  own_mask_.reset();
}

}  // namespace tercel
