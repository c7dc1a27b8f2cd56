// Brings a camera's events to their handler on a thread of its own, so that no handler can hold up capture. It also
// keeps an alarm, which the capture thread cannot: that may be stuck in a driver.
#pragma once

#include <deque>

#include "capture/waiting.h"

namespace tercel {

class Herald {
 public:
  explicit Herald(std::function<void(const CameraEvent&)> handler);
  ~Herald() { stop(); }

  void post(CameraEvent event);
  // Waits until the events so far have been heard, but no longer than `patience` after the oldest was posted.
  void flush(Seconds patience);
  // At `moment`, posts `event` and then calls `action`. There is one alarm.
  void set_alarm(Moment moment, CameraEvent event, std::function<void()> action);
  // False if it has gone off.
  bool clear_alarm();
  // Delivers what was posted. Afterwards the handler is not running, unless it is the caller.
  void stop();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tercel
