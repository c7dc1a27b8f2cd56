// The frames between a source and its readers, and the count of what became of each.
#pragma once

#include <deque>
#include <exception>

#include "capture/waiting.h"

namespace tercel {

// Sets both of the frame's times.
void stamp(Frame& frame, Moment captured);

class FrameQueue {
 public:
  // Holds `capacity` frames. When it is full, `push` skips the oldest if `lossy`, and else waits.
  void configure(std::size_t capacity, bool lossy);

  enum class Pushed : std::uint8_t { kQueued, kDisplaced, kRefused };
  // Gives the frame its number. An ended queue refuses it.
  Pushed push(Frame frame);
  void count_lost(std::int64_t incomplete, std::int64_t missing);
  void set_connected(bool connected);
  // Readers get the frames that wait, and then `failure` or the end. Only the first call counts.
  void end(const std::exception_ptr& failure = {});
  // Readers get the end now.
  void close();

  // Empty at the deadline, and at the end.
  std::optional<Frame> pop(Moment deadline);
  // Undoes `pop`, for a reader that stops before it has used the frame.
  void put_back(Frame frame);
  // No frame is left, and none will come.
  bool drained() const;
  CameraStats stats() const;

  // For a reader of several queues: `listener` is called after each change, with no lock held.
  void listen(std::function<void()> listener);

 private:
  void announce(std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Frame> frames_;
  std::size_t capacity_ = 1;
  bool lossy_ = false;
  bool ended_ = false;
  bool closed_ = false;
  std::exception_ptr failure_;
  CameraStats stats_;
  std::function<void()> listener_;
};

}  // namespace tercel
