// tercel.Task and its kinds.
#include "tasks.h"

#include <nanobind/stl/array.h>

#include "model.h"

namespace tercel::python {
namespace {

Model to_model(nb::handle model) {
  return nb::isinstance<PythonModel>(model) ? nb::cast<const PythonModel&>(model).model : load_source(model, {});
}

std::vector<std::string> to_labels(nb::handle labels) {
  if (labels.is_none()) return {};
  if (is_path(labels)) return read_labels(to_path(labels));
  if (!nb::hasattr(labels, "__iter__") || PyDict_Check(labels.ptr())) {
    refuse_type("labels are a path or a list of strings", labels);
  }
  std::vector<std::string> texts;
  for (const nb::handle label : labels) texts.push_back(to_text(label));
  return texts;
}

nb::object call_task(const Task& task, nb::handle picture, nb::handle box, nb::handle landmarks) {
  const Image& image = to_image(picture);
  const Region region = to_region(box, landmarks);
  return to_python(without_gil([&] { return task(image, region); }));
}

template <class Kind>
void bind_kind(nb::module_& module, const char* name, const char* help) {
  using namespace nb::literals;
  nb::class_<Kind, Task>(module, name, help)
      .def(
          "__init__",
          [](Kind* self, nb::handle source, const nb::args& positional, const nb::kwargs& named) {
            const TaskOptions options = to_task_options(positional, named);
            const Model model = to_model(source);
            without_gil([&] { new (self) Kind(model, options); });
          },
          "model"_a, "args"_a, "options"_a);
}

}  // namespace

TaskOptions to_task_options(const nb::args& positional, const nb::kwargs& named) {
  const nb::object given = from_arguments("task_options")(*positional, **named);
  TaskOptions options{.decoder = to_text(given["decoder"]),
                      .preprocess = to_preprocess(given["preprocess"]),
                      .labels = to_labels(given["labels"])};
  const auto take = [&]<class Field>(const char* name, Field& field) {
    if (!nb::try_cast(nb::object(given[name]), field))
      refuse_type(std::string(name) + " has the wrong type or size", given[name]);
  };
  take("label_offset", options.label_offset);
  take("threshold", options.threshold);
  take("iou", options.iou);
  take("classes", options.classes);
  take("class_labels", options.class_labels);
  take("max_results", options.max_results);
  take("max_results_per_class", options.max_results_per_class);
  take("anchors", options.anchors);
  take("priors", options.priors);
  take("box_scales", options.box_scales);
  return options;
}

void bind_tasks(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "read_labels",
      [](nb::handle path) {
        nb::list labels;
        for (const std::string& label : read_labels(to_path(path))) labels.append(label_to_python(label));
        return labels;
      },
      "path"_a, "Reads a text file with one label a line.");
  nb::class_<Task>(module, "Task",
                   "A model with its preprocessing and decoding: call it with an Image. Its kind is `task`, or what "
                   "the model shows.")
      .def(
          "__init__",
          [](Task* self, nb::handle source, nb::handle task, const nb::args& positional, const nb::kwargs& named) {
            const auto kind = task.is_none() ? std::nullopt : std::optional(task_named(to_text(task)));
            const TaskOptions options = to_task_options(positional, named);
            const Model model = to_model(source);
            without_gil([&] { new (self) Task(model, kind, options); });
          },
          "model"_a, "task"_a = nb::none(), "args"_a, "options"_a)
      .def_prop_ro("kind", [](const Task& self) { return to_python(name_of(self.kind())); })
      .def_prop_ro(
          "decoder",
          [](const Task& self) { return self.decoder().empty() ? nb::none() : nb::object(to_python(self.decoder())); })
      .def_prop_ro("preprocess", [](const Task& self) { return to_python(std::optional(self.preprocess())); })
      .def("__call__", call_task, "image"_a.none(), "box"_a = nb::none(), "landmarks"_a = nb::none(),
           "The answer for the picture, or for its part inside `box`. An embedder aligns a face by its five "
           "`landmarks`.");
  nb::class_<Classifier, Task>(module, "Classifier", "Says what a picture shows: a list of Class, best first.")
      .def(
          "__init__",
          [](Classifier* self, nb::handle model, nb::handle labels, std::optional<int> label_offset,
             std::optional<int> top, nb::handle preprocess) {
            new (self) Classifier(to_model(model), {to_labels(labels), label_offset, top, to_preprocess(preprocess)});
          },
          "model"_a, "labels"_a = nb::none(), "label_offset"_a = nb::none(), "top"_a = nb::none(),
          "preprocess"_a = nb::none());
  bind_kind<Detector>(module, "Detector", "Finds objects or faces: a list of Detection, best first.");
  bind_kind<PoseEstimator>(module, "PoseEstimator", "Finds people's skeletons: a list of Pose, best first.");
  bind_kind<Segmenter>(module, "Segmenter", "Gives each pixel a class: a Segmentation.");
  bind_kind<Embedder>(module, "Embedder", "Describes a picture or a face: a float32 array of length 1.");
  module.def(
      "draw",
      [](nb::handle picture, const nb::args& given) {
        const Image& image = to_image(picture);
        std::vector<Result> results;
        for (const nb::handle result : given) results.push_back(to_result(result));
        return without_gil([&] { return draw(image, results); });
      },
      "image"_a.none(), "results"_a, "A new Image with what tasks returned drawn on it.");
}

}  // namespace tercel::python
