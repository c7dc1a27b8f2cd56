// The GStreamer module.
#include "base/module.h"
#include "capture/modules/gstreamer/pipeline.h"

namespace tercel {
namespace {

class GstreamerDriver final : public VideoDriver {
 public:
  GstreamerDriver() {
    Failure failure;
    if (gst_init_check(nullptr, nullptr, failure.out()) == 0) {
      unsupported("GStreamer cannot start: {}", failure ? failure->message : "it gives no reason");
    }
  }

  std::string version() const override {
    std::array<guint, 4> parts{};
    gst_version(&parts[0], &parts[1], &parts[2], &parts[3]);
    return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
  }

  std::vector<CameraInfo> cameras() const override {
    std::vector<CameraInfo> cameras;
    for (const std::string_view name : {"v4l2deviceprovider", "libcameraprovider"}) {
      const Owned<GstDeviceProvider> provider(gst_device_provider_factory_get_by_name(name.data()));
      GList* devices = provider ? gst_device_provider_get_devices(provider.get()) : nullptr;
      for (const GList* entry = devices; entry != nullptr; entry = entry->next) {
        const Owned<GstDevice> device(GST_DEVICE(entry->data));
        if (gst_device_has_classes(device.get(), "Video/Source") == 0) continue;
        const bool v4l2 = name.starts_with("v4l2");
        char* place = nullptr;
        g_object_get(device.get(), v4l2 ? "device-path" : "name", &place, nullptr);
        cameras.push_back(
            {(v4l2 ? "" : "libcamera://") + taken(place), taken(gst_device_get_display_name(device.get()))});
      }
      g_list_free(devices);
    }
    return cameras;
  }

  std::unique_ptr<Source> open(Connection& connection) const override { return open_reader(connection); }

  std::unique_ptr<Encoder> encoder(const std::string& place, const std::string& container,
                                   double frame_rate) const override {
    return open_encoder(place, container, frame_rate);
  }
};

}  // namespace
}  // namespace tercel

TERCEL_MODULE(tercel::Driver, tercel::GstreamerDriver);
