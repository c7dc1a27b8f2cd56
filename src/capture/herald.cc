#include "capture/herald.h"

#include <thread>

#include "base/log.h"

namespace tercel {

struct Herald::State {
  struct Entry {
    Moment moment;
    CameraEvent event;
    std::function<void()> action;
  };

  void serve(const std::function<void(const CameraEvent&)>& handler) {
    std::unique_lock lock(mutex);
    thread = std::this_thread::get_id();
    while (!stopping || !entries.empty()) {
      if (!entries.empty()) {
        const Entry& entry = entries.front();  // stays in its place, and tells `flush` that it is not yet heard
        lock.unlock();
        deliver(handler, entry.event);
        if (entry.action) entry.action();
        lock.lock();
        entries.pop_front();
        changed.notify_all();
      } else if (!alarm) {
        changed.wait(lock);
      } else if (const Moment moment = alarm->moment; now() < moment) {
        changed.wait_until(lock, moment);
      } else {
        entries.push_back(*std::exchange(alarm, std::nullopt));
        rang = true;
      }
    }
  }

  static void deliver(const std::function<void(const CameraEvent&)>& handler, const CameraEvent& event) {
    try {
      if (handler) return handler(event);
      warn(event.kind == EventKind::kDamaged ? event.message : fmt::format("{}: {}", event.source, event.message));
    } catch (const std::exception& error) {
      warn(fmt::format("{}: on_event failed: {}", event.source, error.what()));
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<Entry> entries;
  std::optional<Entry> alarm;
  bool rang = false;
  bool stopping = false;
  bool stopped = false;
  std::thread::id thread;
};

Herald::Herald(std::function<void(const CameraEvent&)> handler) : state_(std::make_shared<State>()) {
  spawn("tercel events", [state = state_, handler = std::move(handler)]() mutable {
    state->serve(handler);
    handler = nullptr;
    const std::lock_guard lock(state->mutex);
    state->stopped = true;
    state->changed.notify_all();
  });
}

void Herald::post(CameraEvent event) {
  constexpr std::size_t kMostUnheard = 10'000;  // if the handler never returns
  const std::lock_guard lock(state_->mutex);
  if (state_->stopping || state_->entries.size() >= kMostUnheard) return;
  state_->entries.push_back({now(), std::move(event)});
  state_->changed.notify_all();
}

void Herald::flush(Seconds patience) {
  std::unique_lock lock(state_->mutex);
  if (state_->entries.empty()) return;
  state_->changed.wait_until(lock, after(state_->entries.front().moment, patience),
                             [&] { return state_->entries.empty(); });
}

void Herald::set_alarm(Moment moment, CameraEvent event, std::function<void()> action) {
  const std::lock_guard lock(state_->mutex);
  state_->alarm = {moment, std::move(event), std::move(action)};
  state_->changed.notify_all();
}

bool Herald::clear_alarm() {
  const std::lock_guard lock(state_->mutex);
  state_->alarm.reset();
  return !state_->rang;
}

void Herald::stop() {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  state_->changed.notify_all();
  if (std::this_thread::get_id() != state_->thread) state_->changed.wait(lock, [&] { return state_->stopped; });
}

}  // namespace tercel
