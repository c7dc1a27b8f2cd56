// A few threads, the lanes, each take a frame from the cameras in turn and do all the work on it. So one frame's
// preparation and decoding overlap another's inference, with nothing to hand over between stages.
#include "tercel/stream.h"

#include <algorithm>
#include <deque>

#include "base/log.h"
#include "base/thread_pool.h"
#include "capture/capture.h"

namespace tercel {

class AnyStream::Lanes : public std::enable_shared_from_this<Lanes> {
 public:
  Lanes(std::vector<Camera> cameras, Work work, int depth)
      : cameras_(std::move(cameras)), work_(std::move(work)), depth_(depth) {
    for (const Camera& camera : cameras_) inlets_.push_back({&camera.capture_->queue(), camera.strategy().keep > 0});
    if (cameras_.empty()) inlets_.push_back({&pushed_, false});
  }

  void start() {
    const auto wake = [self = weak_from_this()] {
      const auto lanes = self.lock();
      if (!lanes) return;
      const std::lock_guard lock(lanes->mutex_);
      lanes->startable_.notify_one();
    };
    for (; listening_ < inlets_.size(); ++listening_) inlets_[listening_].queue->listen(wake);
    for (std::size_t i = 0; i < depth_; ++i) {
      const std::lock_guard lock(mutex_);
      spawn("tercel stream", [self = shared_from_this()] { self->serve(); }, pool_cpus());
      ++running_;
    }
  }

  std::optional<Item> next(std::optional<Seconds> timeout) {
    home_.check("stream");
    std::unique_lock lock(mutex_);
    const auto ready = [&] { return closed_ || (slots_.empty() ? drained() : slots_.front().done); };
    if (!finished_.wait_until(lock, deadline_in(timeout), ready)) {
      fail(ErrorKind::kTimeout, "no result came within the timeout; allow more time");
    }
    if (closed_) return std::nullopt;
    if (slots_.empty()) {
      if (failure_) std::rethrow_exception(std::exchange(failure_, {}));
      return std::nullopt;
    }
    Slot slot = std::move(slots_.front());
    slots_.pop_front();
    lock.unlock();
    startable_.notify_one();
    if (slot.failure) std::rethrow_exception(slot.failure);
    return std::move(slot.item);
  }

  FrameQueue& pushed() {
    home_.check("stream");
    if (!cameras_.empty()) invalid_argument("this stream has cameras; make one without them to push pictures");
    return pushed_;
  }

  void close() {
    if (home_.left()) return;
    pushed_.close();
    const std::lock_guard one_at_a_time(close_mutex_);
    std::unique_lock lock(mutex_);
    closed_ = true;
    startable_.notify_all();
    finished_.notify_all();
    finished_.wait(lock, [&] { return running_ == 0; });
    std::deque<Slot> unused = std::exchange(slots_, {});
    lock.unlock();
    for (; listening_ > 0; --listening_) inlets_[listening_ - 1].queue->listen({});
    for (; !unused.empty(); unused.pop_back()) {
      Item& item = unused.back().item;
      inlets_[item.camera].queue->put_back(std::move(item.frame));
    }
    // Here, and not on whichever thread lets go of this object last.
    work_ = {};
    for (Camera& camera : cameras_) camera.capture_.reset();
  }

 private:
  struct Inlet {
    FrameQueue* queue;
    bool wants_fresh;  // its strategy is `latest`
    bool ended = false;
  };
  struct Slot {
    Item item;
    std::exception_ptr failure;
    bool done = false;
  };

  void serve() {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      Slot* slot = take(lock);
      if (slot == nullptr) continue;
      lock.unlock();
      startable_.notify_one();  // there may be more
      try {
        slot->item.result = work_(slot->item.frame.image);
      } catch (...) {
        slot->failure = std::current_exception();
      }
      lock.lock();
      slot->done = true;
      if (slot == &slots_.front()) finished_.notify_all();
    }
    --running_;
    finished_.notify_all();
  }

  // Puts a frame of the next inlet that has one in a slot. Otherwise it waits for a change, and returns null.
  Slot* take(std::unique_lock<std::mutex>& lock) {
    // While a result waits for its reader, a fresh frame would only grow stale behind it.
    const bool reader_behind = !slots_.empty() && slots_.front().done;
    for (std::size_t i = 0; i < inlets_.size() && slots_.size() < 2 * depth_; ++i) {
      const std::size_t index = (turn_ + i) % inlets_.size();
      Inlet& inlet = inlets_[index];
      if (inlet.ended || (inlet.wants_fresh && reader_behind)) continue;
      try {
        if (std::optional<Frame> frame = inlet.queue->pop({})) {
          turn_ = index + 1;
          return &slots_.emplace_back(Slot{{.frame = std::move(*frame), .camera = index}});
        }
        inlet.ended = inlet.queue->drained();
      } catch (const Error& error) {
        inlet.ended = true;
        if (!failure_) failure_ = std::current_exception();
        if (!drained()) {  // the others may go on for days
          lock.unlock();
          warn(error.what());
          lock.lock();
          return nullptr;
        }
      }
      if (inlet.ended) finished_.notify_all();
    }
    startable_.wait(lock);
    return nullptr;
  }

  bool drained() const {
    return std::ranges::all_of(inlets_, [](const Inlet& inlet) { return inlet.ended; });
  }

  std::vector<Camera> cameras_;
  Work work_;
  const std::size_t depth_;
  const HomeProcess home_;
  FrameQueue pushed_;
  std::mutex close_mutex_;
  std::size_t listening_ = 0;  // so many inlets have this stream's listener

  std::mutex mutex_;                   // for the rest
  std::condition_variable startable_;  // there may be a frame, and room for it
  std::condition_variable finished_;   // the oldest slot is done, an inlet has ended, or a lane has
  std::vector<Inlet> inlets_;
  std::size_t turn_ = 0;
  std::deque<Slot> slots_;  // in the order in which their frames were taken
  std::exception_ptr failure_;
  int running_ = 0;
  bool closed_ = false;
};

AnyStream::AnyStream(std::vector<Camera> cameras, Work work, const StreamOptions& options) {
  const int depth = count_of("depth", std::int64_t{options.depth.value_or(2)}, 1, 64);
  const auto lanes = std::make_shared<Lanes>(std::move(cameras), std::move(work), depth);
  lanes_ = {lanes.get(), [lanes](Lanes*) { lanes->close(); }};
  lanes_->start();
}

std::optional<AnyStream::Item> AnyStream::next(std::optional<Seconds> timeout) const { return lanes_->next(timeout); }

bool AnyStream::push(const Image& image) const {
  FrameQueue& queue = lanes_->pushed();
  const Moment captured = now();
  Frame frame{.image = image.copy()};
  stamp(frame, captured);
  return queue.push(std::move(frame)) != FrameQueue::Pushed::kRefused;
}

void AnyStream::finish() const { lanes_->pushed().end(); }

void AnyStream::close() const { lanes_->close(); }

}  // namespace tercel
