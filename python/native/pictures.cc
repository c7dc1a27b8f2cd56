// tercel.Image, tercel.Preprocess and the tasks.
#include <nanobind/stl/array.h>

#include "arrays.h"
#include "model.h"

namespace tercel::python {
namespace {

// Labels are for people, so bytes that are not UTF-8 become U+FFFD, which can be printed.
nb::object label_to_python(const std::string& label) {
  return nb::steal(PyUnicode_DecodeUTF8(label.data(), std::ssize(label), "replace"));
}

Image wrap_array(nb::handle object, nb::handle format) {
  // The last crop of it may go on any thread.
  const std::shared_ptr<const Array> array(new Array(object, false, [] { return "the picture"; }),
                                           [](const Array* held) {
                                             const nb::gil_scoped_acquire gil;
                                             delete held;
                                           });
  return {array->view(), pixel_format_named(to_text(format)), array};
}

Image open_image(nb::handle source) {
  if (!nb::isinstance<nb::bytes>(source)) {
    const std::filesystem::path path = to_path(source);
    return without_gil([&] { return Image::open(path); });
  }
  const auto bytes = nb::borrow<nb::bytes>(source);
  const std::span contents(static_cast<const std::byte*>(bytes.data()), bytes.size());
  return without_gil([&] { return Image::decode(contents); });
}

const Image& to_image(nb::handle image) {
  if (!nb::isinstance<Image>(image)) {
    refuse_type("expected a tercel.Image, such as tercel.Image(array, 'rgb') or tercel.Image.open(path)", image);
  }
  return nb::cast<const Image&>(image);
}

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

nb::object prepare_input(const Image& image, const PythonModel& model, nb::handle given, std::size_t input) {
  if (input >= model.model.inputs().size()) {
    throw Error(ErrorKind::kInvalidArgument, "the model has no input " + std::to_string(input));
  }
  const Preprocess preprocess = choose_preprocess(model.model, to_preprocess(given), input);
  return to_python(without_gil([&] { return prepare(image, model.model.inputs()[input], preprocess).tensor; }));
}

nb::list classify(const Classifier& classifier, nb::handle picture) {
  const Image& image = to_image(picture);
  nb::list classes;
  for (const Class& found : without_gil([&] { return classifier(image); })) {
    classes.append(from_package("Class")(found.id, label_to_python(found.label), found.score));
  }
  return classes;
}

void bind_image(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Image>(module, "Image", "A picture. One made from an array shares its memory, and never writes to it.")
      .def(
          "__init__",
          [](Image* self, nb::handle array, nb::handle format) { new (self) Image(wrap_array(array, format)); },
          "array"_a.none(), "format"_a)
      .def_static("open", open_image, "source"_a, "Reads a JPEG, PNG or BMP file, or its bytes, and turns it upright.")
      .def_prop_ro("width", &Image::width)
      .def_prop_ro("height", &Image::height)
      .def_prop_ro("format", [](const Image& image) { return to_python(name_of(image.format())); })
      .def(
          "crop",
          [](const Image& image, std::array<float, 4> box) { return image.crop({box[0], box[1], box[2], box[3]}); },
          "box"_a, "The part inside (x0, y0, x1, y1). Nothing is copied.")
      .def(
          "to_numpy",
          [](const Image& image, nb::handle name) {
            const PixelFormat format = pixel_format_named(to_text(name));
            return to_python(without_gil([&] { return image.to_array(format); }));
          },
          "format"_a = "rgb", "A new uint8 array of the pixels.")
      .def("to_input", prepare_input, "model"_a, "preprocess"_a = nb::none(), "input"_a = 0,
           "The array that the model's input takes for this picture.");
}

}  // namespace

std::optional<Preprocess> to_preprocess(nb::handle preprocess) {
  if (preprocess.is_none()) return std::nullopt;
  if (!nb::isinstance(preprocess, from_package("Preprocess"))) refuse_type("expected a tercel.Preprocess", preprocess);
  Preprocess result{.color = color_named(to_text(preprocess.attr("color"))),
                    .mean = nb::cast<std::array<float, 3>>(preprocess.attr("mean")),
                    .std = nb::cast<std::array<float, 3>>(preprocess.attr("std")),
                    .resize = fit_named(to_text(preprocess.attr("resize"))),
                    .pad = nb::cast<float>(preprocess.attr("pad"))};
  if (const nb::object size = preprocess.attr("size"); !size.is_none()) {
    result.size = {nb::cast<int>(size[0]), nb::cast<int>(size[1])};
  }
  return result;
}

nb::object to_python(const std::optional<Preprocess>& preprocess) {
  if (!preprocess) return nb::none();
  const std::optional<Size>& size = preprocess->size;
  return from_package("Preprocess")(to_python(name_of(preprocess->color)), preprocess->mean, preprocess->std,
                                    to_python(name_of(preprocess->resize)), preprocess->pad,
                                    size ? nb::object(nb::make_tuple(size->width, size->height)) : nb::none());
}

void bind_pictures(nb::module_& module) {
  using namespace nb::literals;
  bind_image(module);
  module.def("_check_preprocess", [](nb::handle preprocess) { to_preprocess(preprocess); });
  module.def(
      "read_labels",
      [](nb::handle path) {
        nb::list labels;
        for (const std::string& label : read_labels(to_path(path))) labels.append(label_to_python(label));
        return labels;
      },
      "path"_a, "Reads a text file with one label a line.");
  nb::class_<Classifier>(module, "Classifier", "Says what a picture shows: call it with an Image.")
      .def(
          "__init__",
          [](Classifier* self, nb::handle model, nb::handle labels, std::optional<int> label_offset, int top,
             nb::handle preprocess) {
            new (self) Classifier(to_model(model), {to_labels(labels), label_offset, top, to_preprocess(preprocess)});
          },
          "model"_a, "labels"_a = nb::none(), "label_offset"_a = nb::none(), "top"_a = 5, "preprocess"_a = nb::none())
      .def_prop_ro("preprocess", [](const Classifier& self) { return to_python(std::optional(self.preprocess())); })
      .def("__call__", classify, "image"_a.none(), "The best classes, best first.");
}

}  // namespace tercel::python
