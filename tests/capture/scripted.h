// A source that a test plays by hand, behind the real capture thread.
#pragma once

#include <deque>

#include "capture/capture.h"

namespace tercel {

class ScriptedCamera {
 public:
  explicit ScriptedCamera(CameraOptions options = {}, bool live = true) {
    script_->live = live;
    options.on_event = [script = script_](const CameraEvent& event) {
      script->change([&] { script->events.push_back(event); });
    };
    capture_ = Capture::start("scripted", {}, options, [script = script_](Connection& connection) {
      std::unique_lock lock(script->mutex);
      ++script->attempts;
      script->changed.notify_all();
      script->changed.wait(lock, [&] { return !script->hung; });
      if (!script->plugged) fail(ErrorKind::kNotFound, "it is unplugged");
      script->features = connection.features;
      return std::make_unique<Played>(script);
    });
  }
  ~ScriptedCamera() { hang(false); }

  Capture* operator->() const { return capture_.get(); }

  // Returns when capture has dealt with it.
  void send(Grab grab) const {
    script_->change([&] {
      script_->grabs.push_back(std::move(grab));
      script_->idle = false;
    });
    script_->await([&] { return script_->idle; });
  }
  void send(std::uint64_t id, int width = 4) const {
    auto memory = std::make_shared<std::vector<std::uint8_t>>(width, id % 256);
    send({.status = Grab::Status::kWhole,
          .picture = Pixels{{{memory->data(), width}}, {width, 1}, PixelFormat::kGray, {}, memory},
          .id = id});
  }
  void plug(bool plugged) const {
    script_->change([&] { script_->plugged = plugged; });
  }
  // Makes opening it block, as a driver's call may.
  void hang(bool hung) const {
    script_->change([&] { script_->hung = hung; });
  }
  void await_attempts(int count) const {
    script_->await([&] { return script_->attempts >= count; });
  }
  std::vector<CameraEvent> await_events(std::size_t count) const {
    script_->await([&] { return script_->events.size() >= count; });
    const std::lock_guard lock(script_->mutex);
    return script_->events;
  }
  // As of the last time that it was opened.
  Features features() const {
    const std::lock_guard lock(script_->mutex);
    return script_->features;
  }
  std::optional<Frame> read() const { return capture_->queue().pop(deadline_in({})); }
  CameraStats stats() const { return capture_->queue().stats(); }

 private:
  struct Script {
    void change(const std::function<void()>& edit) {
      const std::lock_guard lock(mutex);
      edit();
      changed.notify_all();
    }
    void await(const std::function<bool()>& ready) {
      std::unique_lock lock(mutex);
      if (!changed.wait_for(lock, Seconds(200), ready)) throw std::runtime_error("capture did not get that far");
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Grab> grabs;
    std::vector<CameraEvent> events;
    Features features;
    int attempts = 0;
    bool live = true;
    bool plugged = true;
    bool hung = false;
    bool idle = false;
  };

  class Played final : public Source {
   public:
    explicit Played(std::shared_ptr<Script> script) : script_(std::move(script)) {}
    Grab grab() override {
      std::unique_lock lock(script_->mutex);
      script_->idle = script_->grabs.empty();
      script_->changed.notify_all();
      script_->changed.wait_for(lock, Seconds(0.005), [&] { return !script_->grabs.empty(); });
      if (!script_->plugged) fail(ErrorKind::kDevice, "the plug was pulled");
      if (script_->grabs.empty()) return {};
      Grab grab = std::move(script_->grabs.front());
      script_->grabs.pop_front();
      return grab;
    }
    bool live() const override { return script_->live; }
    std::optional<double> frame_rate() const override { return {}; }
    std::string remedy() const override { return "mend the cable"; }
    Setting feature(const std::string& name) override { return name; }
    void set_feature(const std::string& /*name*/, const Setting& /*value*/) override {}

   private:
    std::shared_ptr<Script> script_;
  };

  std::shared_ptr<Script> script_ = std::make_shared<Script>();
  std::shared_ptr<Capture> capture_;
};

}  // namespace tercel
