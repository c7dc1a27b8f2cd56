// Camera, and the names of its values.
#include "tercel/camera.h"

#include "capture/address.h"
#include "capture/capture.h"
#include "capture/drivers.h"

namespace tercel {

std::string name_of(Strategy strategy) {
  return strategy.keep == 0 ? "all" : strategy.keep == 1 ? "latest" : fmt::format("latest:{}", strategy.keep);
}

Strategy strategy_named(std::string_view name) {
  constexpr std::string_view kSeveral = "latest:";
  if (name == "all") return Strategy::all();
  if (name == "latest") return Strategy::latest();
  if (!name.starts_with(kSeveral)) invalid_argument("the strategy is '{}'; give latest, latest:N or all", name);
  return Strategy::latest(count_of("the N of latest:N", std::string(name.substr(kSeveral.size())), 1, 100'000));
}

std::string_view name_of(EventKind kind) {
  constexpr std::array kNames = {"lost", "reconnected", "gave_up", "dropped", "damaged", "advice"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Camera::Camera(const std::string& source, const CameraOptions& options) {
  const Address address = in_context([&] { return without_passwords(source); }, [&] { return parse_address(source); });
  capture_ = Capture::start(source, address, options, open_source);
}

std::optional<Frame> Camera::read(std::optional<Seconds> timeout) const {
  FrameQueue& queue = capture_->queue();
  if (std::optional<Frame> frame = queue.pop(deadline_in(timeout))) return frame;
  if (queue.drained()) return std::nullopt;
  fail(ErrorKind::kTimeout, "{}: no frame came within the timeout; {}", source(),
       queue.stats().connected ? "allow more time" : "the camera is lost, and is being reconnected");
}

const std::string& Camera::source() const { return capture_->name(); }
Strategy Camera::strategy() const { return capture_->strategy(); }
CameraStats Camera::stats() const { return capture_->queue().stats(); }
std::optional<double> Camera::frame_rate() const { return capture_->frame_rate(); }
Setting Camera::feature(const std::string& name) const { return capture_->feature(name); }
Setting Camera::set_feature(const std::string& name, const Setting& value) const {
  return capture_->set_feature(name, value);
}
void Camera::execute(const std::string& command) const { capture_->execute(command); }
void Camera::close() const { capture_->close(); }

}  // namespace tercel
