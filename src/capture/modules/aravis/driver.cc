// The Aravis module: GigE Vision and USB3 Vision cameras.
#include <atomic>
#include <mutex>
#include <thread>

#include "base/module.h"
#include "capture/modules/aravis/acquisition.h"

namespace tercel {
namespace {

Owned<ArvCamera> open_camera(const std::string& id) {
  Failure failure;
  Owned<ArvCamera> camera;
  if (id == "Fake_1") {  // Aravis's camera in this process, which needs no search
    const Owned<ArvDevice> device(arv_fake_device_new("1", failure.out()));
    if (device) camera.reset(arv_camera_new_with_device(device.get(), failure.out()));
  } else {
    camera.reset(arv_camera_new(id.c_str(), failure.out()));
  }
  if (failure.is(ARV_DEVICE_ERROR, ARV_DEVICE_ERROR_NOT_FOUND) || (!failure && !camera)) {
    fail(ErrorKind::kNotFound, "no such camera answers; `tercel devices` lists those that do");
  }
  check(failure, "cannot be opened");
  ArvDevice* device = arv_camera_get_device(camera.get());
  if (ARV_IS_GV_DEVICE(device) && arv_gv_device_is_controller(ARV_GV_DEVICE(device)) == 0) {
    fail(ErrorKind::kDevice, "another program controls this camera; close that, and wait a few seconds");
  }
  return camera;
}

class GenicamSource final : public Source {
 public:
  explicit GenicamSource(Connection connection)
      : camera_(open_camera(connection.address.place)),
        transfer_(camera_.get(), connection.options),
        check_range_(connection.options.truth("check_range").value_or(true)) {
    connection.options.refuse_rest();
    arv_camera_stop_acquisition(camera_.get(), nullptr);  // a program that died may have left it running
    arv_camera_set_acquisition_mode(camera_.get(), ARV_ACQUISITION_MODE_CONTINUOUS, nullptr);
    for (const auto& [name, value] : connection.features) {
      write_feature(camera_.get(), name, value, check_range_);
      if (auto note = difference(camera_.get(), name, value)) advice_.push_back(std::move(*note));
    }
    read_timing();
    acquisition_.emplace(camera_.get(), transfer_);
    if (!acquisition_->advice().empty()) advice_.push_back(acquisition_->advice());
    // The signal comes on Aravis's thread, which may outlast this object.
    using Flag = std::shared_ptr<std::atomic<bool>>;
    const auto on_lost = +[](ArvDevice*, Flag* lost) { **lost = true; };
    g_signal_connect_data(
        arv_camera_get_device(camera_.get()), "control-lost", G_CALLBACK(on_lost), new Flag(lost_),
        [](void* lost, GClosure*) { delete static_cast<Flag*>(lost); }, GConnectFlags{});
  }

  Grab grab() override {
    while (restarting_) std::this_thread::sleep_for(std::chrono::milliseconds(1));  // a mutex alone is not fair
    const std::lock_guard lock(stream_mutex_);
    if (*lost_) fail(ErrorKind::kDevice, "the camera no longer answers, or has been restarted");
    if (!acquisition_) fail(ErrorKind::kDevice, "the camera did not start again after a feature was set");
    return acquisition_->grab();
  }

  bool live() const override { return true; }
  bool triggered() const override { return triggered_; }
  std::optional<double> frame_rate() const override {
    const double rate = rate_;
    return rate > 0 ? std::optional(rate) : std::nullopt;
  }
  std::vector<std::string> advice() const override { return advice_; }

  std::string remedy() const override {
    const std::lock_guard lock(stream_mutex_);
    if (acquisition_ && !acquisition_->advice().empty()) return acquisition_->advice();
    if (arv_camera_is_gv_device(camera_.get()) != 0) {
      return "check the cable and the switch, lower the frame rate, or space the packets with the option packet_delay";
    }
    return arv_camera_is_uv_device(camera_.get()) != 0
               ? "use a short cable and a USB 3 port of the camera's own, or lower DeviceLinkThroughputLimit"
               : "";
  }

  Setting feature(const std::string& name) override {
    const std::lock_guard lock(feature_mutex_);
    return read_feature(camera_.get(), name);
  }

  void set_feature(const std::string& name, const Setting& value) override {
    const std::lock_guard lock(feature_mutex_);
    if (needs_stop(camera_.get(), name)) {
      set_while_stopped(name, value);
    } else {
      write_feature(camera_.get(), name, value, check_range_);
    }
    read_timing();
  }

  void execute(const std::string& command) override {
    const std::lock_guard lock(feature_mutex_);
    run_command(camera_.get(), command);
  }

 private:
  // A value that cannot be streamed is taken back.
  void set_while_stopped(const std::string& name, const Setting& value) {
    const Setting before = read_feature(camera_.get(), name);
    restarting_ = true;
    const std::lock_guard lock(stream_mutex_);
    restarting_ = false;
    acquisition_.reset();
    try {
      write_feature(camera_.get(), name, value, check_range_);
      acquisition_.emplace(camera_.get(), transfer_);
    } catch (const Error&) {
      arv_gc_feature_node_set_value_from_string(find_feature(camera_.get(), name), text_of(before).c_str(), nullptr);
      acquisition_.emplace(camera_.get(), transfer_);
      throw;
    }
  }

  void read_timing() {
    ArvCamera* camera = camera_.get();
    const char* mode = arv_camera_get_string(camera, "TriggerMode", nullptr);
    triggered_ = mode != nullptr && std::string_view(mode) == "On";
    double rate =
        arv_camera_is_frame_rate_available(camera, nullptr) != 0 ? arv_camera_get_frame_rate(camera, nullptr) : 0;
    if (arv_camera_is_exposure_time_available(camera, nullptr) != 0) {
      const double microseconds = arv_camera_get_exposure_time(camera, nullptr);
      if (microseconds > 0) rate = std::min(rate, 1e6 / microseconds);
    }
    rate_ = rate;
  }

  const Owned<ArvCamera> camera_;
  const Transfer transfer_;
  const bool check_range_;
  std::vector<std::string> advice_;
  const std::shared_ptr<std::atomic<bool>> lost_ = std::make_shared<std::atomic<bool>>();
  std::atomic<bool> triggered_ = false;
  std::atomic<double> rate_ = 0;
  std::atomic<bool> restarting_ = false;
  std::mutex feature_mutex_;
  mutable std::mutex stream_mutex_;
  std::optional<Acquisition> acquisition_;
};

class AravisDriver final : public Driver {
 public:
  std::string version() const override {
    return fmt::format("{}.{}.{}", arv_get_major_version(), arv_get_minor_version(), arv_get_micro_version());
  }

  std::vector<CameraInfo> cameras() const override {
    const auto text = [](const char* given) { return given == nullptr ? "" : given; };
    const std::lock_guard lock(list_mutex_);
    arv_update_device_list();
    std::vector<CameraInfo> cameras;
    for (unsigned i = 0; i < arv_get_n_devices(); ++i) {
      cameras.push_back({fmt::format("{}{}", kScheme, text(arv_get_device_id(i))),
                         fmt::format("{} {} ({}, {})", text(arv_get_device_vendor(i)), text(arv_get_device_model(i)),
                                     text(arv_get_device_protocol(i)), text(arv_get_device_address(i)))});
    }
    return cameras;
  }

  std::unique_ptr<Source> open(Connection& connection) const override {
    if (connection.address.place.empty()) {
      const std::vector<CameraInfo> found = cameras();
      if (found.empty())
        fail(ErrorKind::kNotFound, "no GigE Vision or USB3 Vision camera answers; check its power and its cable");
      connection.address.place = found[0].source.substr(kScheme.size());
    }
    return std::make_unique<GenicamSource>(connection);
  }

 private:
  static constexpr std::string_view kScheme = "aravis://";
  mutable std::mutex list_mutex_;  // Aravis has one list for the process
};

}  // namespace
}  // namespace tercel

TERCEL_MODULE(tercel::Driver, tercel::AravisDriver);
