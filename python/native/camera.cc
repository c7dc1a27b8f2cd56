// What tercel.Camera, tercel.VideoWriter and tercel.devices are made of; see tercel/_camera.py.
#include "camera.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include "tasks.h"
#include "tercel/devices.h"

namespace tercel::python {
namespace {

nb::object from_camera_types(const char* name) { return nb::module_::import_("tercel._camera_types").attr(name); }

std::optional<Seconds> optional_seconds(std::optional<double> seconds) {
  return seconds ? std::optional(Seconds(*seconds)) : std::nullopt;
}

using PythonVideo = Threaded<VideoWriter>;

nb::object setting_to_python(const Setting& value) {
  const auto* text = std::get_if<std::string>(&value);
  return text != nullptr ? nb::object(to_python(std::string_view(*text))) : nb::cast(value);
}

std::function<void(const CameraEvent&)> to_event_handler(nb::handle function) {
  if (function.is_none()) return {};
  if (PyCallable_Check(function.ptr()) == 0) refuse_type("on_event is a function of one event", function);
  const std::shared_ptr<PyObject> held(function.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [held](const CameraEvent& event) {
    const nb::gil_scoped_acquire gil;
    const nb::handle handler(held.get());
    try {
      handler(from_camera_types("CameraEvent")(to_python(name_of(event.kind)),
                                               to_python(std::string_view(event.source)),
                                               to_python(std::string_view(event.message))));
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(handler);
    }
  };
}

void open_camera(PythonCamera* self, nb::handle source, const std::optional<std::string>& strategy, Features features,
                 std::map<std::string, Setting> transfer, nb::handle on_event, std::optional<double> give_up_after) {
  const std::string name = to_text(source);
  const CameraOptions options{.strategy = strategy ? std::optional(strategy_named(*strategy)) : std::nullopt,
                              .features = std::move(features),
                              .options = std::move(transfer),
                              .on_event = to_event_handler(on_event),
                              .give_up_after = optional_seconds(give_up_after)};
  new (self) PythonCamera(without_gil([&] { return Camera(name, options); }));
}

void bind_camera_class(nb::module_& module) {
  using namespace nb::literals;
  using Self = const PythonCamera&;
  nb::class_<PythonCamera>(module, "_Camera")
      .def("__init__", open_camera, "source"_a, "strategy"_a.none(), "features"_a, "options"_a, "on_event"_a.none(),
           "give_up_after"_a.none())
      .def(
          "read",
          [](Self self, std::optional<double> timeout) {
            std::optional<Frame> frame = wait_in_slices(timeout, [&](Seconds slice) { return self.value.read(slice); });
            return frame ? frame_to_python(std::move(*frame)) : nb::none();
          },
          "timeout"_a = nb::none(), "The next frame, or None once the source has ended or is closed.")
      .def_prop_ro("source", [](Self self) { return to_python(std::string_view(self.value.source())); })
      .def_prop_ro("strategy", [](Self self) { return name_of(self.value.strategy()); })
      .def_prop_ro("frame_rate", [](Self self) { return self.value.frame_rate(); })
      .def_prop_ro("stats",
                   [](Self self) {
                     const CameraStats stats = self.value.stats();
                     return from_camera_types("CameraStats")(stats.delivered, stats.waiting, stats.skipped,
                                                             stats.incomplete, stats.missing, stats.reconnects,
                                                             stats.connected);
                   })
      .def(
          "feature",
          [](Self self, const std::string& name) {
            return setting_to_python(without_gil([&] { return self.value.feature(name); }));
          },
          "name"_a, "Asks the camera for the value of a feature.")
      .def("_set_feature",
           [](Self self, const std::string& name, const Setting& value) {
             return setting_to_python(without_gil([&] { return self.value.set_feature(name, value); }));
           })
      .def(
          "execute", [](Self self, const std::string& command) { without_gil([&] { self.value.execute(command); }); },
          "command"_a, "Runs a command such as TriggerSoftware.")
      .def("close", [](Self self) { without_gil([&] { self.value.close(); }); }, "Stops capture.");
}

void bind_video_writer(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PythonVideo>(module, "_VideoWriter")
      .def("__init__",
           [](PythonVideo* self, nb::handle destination, double frame_rate) {
             const std::string name = to_text(destination);
             new (self) PythonVideo(without_gil([&] { return VideoWriter(name, frame_rate); }));
           })
      .def(
          "write",
          [](PythonVideo& self, nb::handle picture, std::optional<double> position) {
            const Image& image = to_image(picture);
            without_gil([&] { self.value.write(image, position); });
          },
          "image"_a.none(), "position"_a = nb::none(),
          "Shows the image from `position` seconds on; by default, one frame after the last.")
      .def("close", [](PythonVideo& self) { without_gil([&] { self.value.close(); }); }, "Finishes the video.");
}

nb::object find_devices(bool cameras) {
  const auto text = [](const std::string& given) {
    return given.empty() ? nb::none() : nb::object(to_python(std::string_view(given)));
  };
  nb::list libraries;
  for (const auto& [name, version, problem] : without_gil(optional_libraries)) {
    libraries.append(from_camera_types("LibraryInfo")(name, text(version), text(problem)));
  }
  nb::list found;
  for (const auto& [source, name] : cameras ? without_gil(list_cameras) : std::vector<CameraInfo>()) {
    found.append(from_camera_types("CameraInfo")(text(source), text(name)));
  }
  const CpuInfo cpu = cpu_info();
  return from_camera_types("Devices")(from_camera_types("CpuInfo")(text(cpu.name), cpu.architecture, cpu.isa, cpu.cores,
                                                                   cpu.usable_cores, cpu.memory_bytes),
                                      libraries, found);
}

}  // namespace

nb::object frame_to_python(Frame frame) {
  const nb::object file =
      frame.file.empty() ? nb::none() : nb::object(to_python(std::string_view(frame.file.native())));
  return from_camera_types("Frame")(std::move(frame.image), frame.number, frame.monotonic_ns, frame.wall_ns,
                                    to_python(std::string_view(frame.source)), file, frame.position);
}

void bind_camera(nb::module_& module) {
  using namespace nb::literals;
  bind_camera_class(module);
  bind_stream(module);
  bind_video_writer(module);
  module.def("devices", find_devices, "cameras"_a = true,
             "The CPU, the optional libraries and the cameras. To find those, it broadcasts on every network.");
}

}  // namespace tercel::python
