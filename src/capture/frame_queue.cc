// A frame is never destroyed under the lock: its owner may be a driver, or may need Python's lock.
#include "capture/frame_queue.h"

namespace tercel {

void stamp(Frame& frame, Moment captured) {
  using std::chrono::nanoseconds;
  frame.monotonic_ns = nanoseconds(captured.time_since_epoch()).count();
  frame.wall_ns = nanoseconds(std::chrono::system_clock::now().time_since_epoch() - (now() - captured)).count();
}

void FrameQueue::configure(std::size_t capacity, bool lossy) {
  const std::lock_guard lock(mutex_);
  capacity_ = capacity;
  lossy_ = lossy;
}

FrameQueue::Pushed FrameQueue::push(Frame frame) {
  std::vector<Frame> displaced;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_ || lossy_ || frames_.size() < capacity_; });
  if (ended_) return Pushed::kRefused;
  frame.number = stats_.delivered + stats_.waiting + stats_.skipped + stats_.incomplete + stats_.missing;
  for (; frames_.size() >= capacity_; frames_.pop_front()) displaced.push_back(std::move(frames_.front()));
  frames_.push_back(std::move(frame));
  stats_.skipped += std::ssize(displaced);
  stats_.waiting = std::ssize(frames_);
  announce(lock);
  return displaced.empty() ? Pushed::kQueued : Pushed::kDisplaced;
}

void FrameQueue::count_lost(std::int64_t incomplete, std::int64_t missing) {
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  stats_.incomplete += incomplete;
  stats_.missing += missing;
}

void FrameQueue::set_connected(bool connected) {
  const std::lock_guard lock(mutex_);
  if (ended_) return;
  if (connected && !stats_.connected) ++stats_.reconnects;
  stats_.connected = connected;
}

void FrameQueue::end(const std::exception_ptr& failure) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  ended_ = true;
  failure_ = failure;
  stats_.connected = false;
  announce(lock);
}

void FrameQueue::close() {
  std::deque<Frame> unread;
  std::exception_ptr unheard;
  std::unique_lock lock(mutex_);
  unread.swap(frames_);
  std::swap(unheard, failure_);
  closed_ = true;
  ended_ = true;
  stats_.connected = false;
  announce(lock);
}

std::optional<Frame> FrameQueue::pop(Moment deadline) {
  std::unique_lock lock(mutex_);
  const auto ready = [&] { return ended_ || !frames_.empty(); };
  if (!ready() && deadline > now()) changed_.wait_until(lock, deadline, ready);
  if (frames_.empty()) {
    if (failure_) std::rethrow_exception(failure_);
    return std::nullopt;
  }
  Frame frame = std::move(frames_.front());
  frames_.pop_front();
  ++stats_.delivered;
  --stats_.waiting;
  changed_.notify_all();
  return frame;
}

void FrameQueue::put_back(Frame frame) {
  std::unique_lock lock(mutex_);
  if (!closed_) frames_.push_front(std::move(frame));
  --stats_.delivered;
  ++stats_.waiting;
  announce(lock);
}

bool FrameQueue::drained() const {
  const std::lock_guard lock(mutex_);
  return ended_ && frames_.empty() && !failure_;
}

CameraStats FrameQueue::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void FrameQueue::listen(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  if (listener && listener_) invalid_argument("a camera feeds one stream at a time; give that stream all the tasks");
  listener_ = std::move(listener);
}

void FrameQueue::announce(std::unique_lock<std::mutex>& lock) {
  const std::function<void()> listener = listener_;
  lock.unlock();
  changed_.notify_all();
  if (listener) listener();
}

}  // namespace tercel
