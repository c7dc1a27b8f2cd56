// What the threads of capture and streams share.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/threads.h"
#include "tercel/camera.h"

namespace tercel {

using Moment = Clock::time_point;

inline Moment now() { return Clock::now(); }

inline Moment after(Moment start, Seconds time) {
  constexpr Seconds kForEver{1e9};  // and still no overflow
  return start + std::chrono::duration_cast<Moment::duration>(std::min(time, kForEver));
}

inline Moment deadline_in(std::optional<Seconds> timeout) {
  if (timeout && !(timeout->count() >= 0)) invalid_argument("the timeout is {}; give 0 or more", timeout->count());
  return after(now(), timeout.value_or(Seconds::max()));
}

// The child of a fork has the object, but none of its threads, and may find its mutexes locked.
class HomeProcess {
 public:
  bool left() const { return getpid() != id_; }
  void check(std::string_view what) const {
    if (left()) fail(ErrorKind::kDevice, "this {} was opened before a fork; open it in the process that uses it", what);
  }

 private:
  pid_t id_ = getpid();
};

// Detached. `name` has at most 15 characters.
inline void spawn(const char* name, std::function<void()> body, const std::vector<int>& cpus = {}) {
  if (!start_thread(name, cpus, std::move(body))) fail(ErrorKind::kLimit, "the system has no thread to give");
}

}  // namespace tercel
