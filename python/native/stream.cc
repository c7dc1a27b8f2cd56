// What tercel.stream and tercel.Cascade are made of; see tercel/_stream.py.
#include "tercel/stream.h"

#include "camera.h"
#include "tasks.h"

namespace tercel::python {
namespace {

using PythonStream = Threaded<AnyStream>;
using Stage = std::variant<Task, Cascade>;
using Answer = std::variant<Result, std::vector<Crop>>;

// As (detection, [results]).
nb::object crops_to_python(const std::vector<Crop>& crops) {
  nb::list list;
  for (const Crop& crop : crops) {
    nb::list results;
    for (const Result& result : crop.results) results.append(to_python(result));
    list.append(nb::make_tuple(to_python(Result(std::vector{crop.detection}))[0], results));
  }
  return list;
}

std::vector<Stage> to_stages(const nb::list& tasks) {
  std::vector<Stage> stages;
  for (const nb::handle task : tasks) {
    stages.push_back(nb::isinstance<Cascade>(task) ? Stage(nb::cast<const Cascade&>(task))
                                                   : nb::cast<const Task&>(task));
  }
  return stages;
}

void open_stream(PythonStream* self, const nb::list& sources, const nb::list& tasks, std::optional<int> depth) {
  std::vector<Camera> cameras;
  for (const nb::handle camera : sources) cameras.push_back(nb::cast<const PythonCamera&>(camera).value);
  const auto work = [stages = to_stages(tasks)](const Image& image) {
    std::vector<Answer> answers;
    for (const Stage& stage : stages)
      answers.push_back(std::visit([&](const auto& task) { return Answer(task(image)); }, stage));
    return answers;
  };
  new (self) PythonStream(without_gil([&] { return AnyStream(cameras, work, {depth}); }));
}

nb::object next_in_stream(const PythonStream& self, std::optional<double> timeout) {
  auto item = wait_in_slices(timeout, [&](Seconds slice) { return self.value.next(slice); });
  if (!item) return nb::none();
  nb::list answers;
  for (const Answer& answer : std::any_cast<const std::vector<Answer>&>(item->result)) {
    const auto* result = std::get_if<Result>(&answer);
    answers.append(result != nullptr ? to_python(*result) : crops_to_python(std::get<std::vector<Crop>>(answer)));
  }
  return nb::make_tuple(frame_to_python(std::move(item->frame)), answers);
}

}  // namespace

void bind_stream(nb::module_& module) {
  using namespace nb::literals;
  using Self = const PythonStream&;
  nb::class_<Cascade>(module, "_Cascade")
      .def(nb::init<Task, std::vector<Task>>())
      .def(
          "_run",
          [](const Cascade& self, nb::handle picture) {
            const Image& image = to_image(picture);
            return crops_to_python(without_gil([&] { return self(image); }));
          },
          "image"_a.none());
  module.def("_warm_up", [](const nb::list& tasks) {
    for (const Stage& stage : to_stages(tasks))
      without_gil([&] { std::visit([](const auto& task) { warm_up(task); }, stage); });
  });
  nb::class_<PythonStream>(module, "_Stream")
      .def("__init__", open_stream, "cameras"_a, "tasks"_a, "depth"_a.none())
      .def("next", next_in_stream, "timeout"_a.none())
      .def(
          "push",
          [](Self self, nb::handle picture) {
            const Image& image = to_image(picture);
            return without_gil([&] { return self.value.push(image); });
          },
          "image"_a.none())
      .def("finish", [](Self self) { without_gil([&] { self.value.finish(); }); })
      .def("close", [](Self self) { without_gil([&] { self.value.close(); }); });
}

}  // namespace tercel::python
