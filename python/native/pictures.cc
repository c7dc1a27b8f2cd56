// tercel.Image and tercel.Preprocess.
#include <nanobind/stl/array.h>

#include "arrays.h"
#include "model.h"
#include "tasks.h"

namespace tercel::python {
namespace {

// `arrays` is one array, or a tuple with an array for each plane.
Image wrap_arrays(nb::handle arrays, nb::handle format, const PixelEncoding& encoding) {
  // The last crop of it may go on any thread.
  const std::shared_ptr<std::vector<Array>> held(new std::vector<Array>, [](const std::vector<Array>* all) {
    const nb::gil_scoped_acquire gil;
    delete all;
  });
  const auto view_of = [&](nb::handle array) {
    return held->emplace_back(array, false, [] { return "the picture"; }).view();
  };
  if (!nb::isinstance<nb::tuple>(arrays)) return {view_of(arrays), pixel_format_named(to_text(format)), held, encoding};
  std::vector<TensorView> planes;
  for (const nb::handle array : arrays) planes.push_back(view_of(array));
  return Image::from_planes(planes, pixel_format_named(to_text(format)), held, encoding);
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

nb::object prepare_input(const Image& image, const PythonModel& model, nb::handle given, std::size_t input) {
  if (input >= model.model.inputs().size()) {
    throw Error(ErrorKind::kInvalidArgument, "the model has no input " + std::to_string(input));
  }
  const Preprocess preprocess = choose_preprocess(model.model, to_preprocess(given), input);
  return to_python(without_gil(
      [&] { return prepare(image, model.model.inputs()[input], preprocess, model.model.threads()).tensor; }));
}

void bind_image(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Image>(module, "Image", "A picture. One made from an array shares its memory, and never writes to it.")
      .def(
          "__init__",
          [](Image* self, nb::handle array, nb::handle format, nb::handle matrix, bool full_range, int bits) {
            new (self) Image(wrap_arrays(array, format, {yuv_matrix_named(to_text(matrix)), full_range, bits}));
          },
          "array"_a.none(), "format"_a, nb::kw_only(), "matrix"_a = "bt601", "full_range"_a = false, "bits"_a = 16)
      .def_static("open", open_image, "source"_a, "Reads a JPEG, PNG or BMP file, or its bytes, and turns it upright.")
      .def_prop_ro("width", &Image::width)
      .def_prop_ro("height", &Image::height)
      .def_prop_ro("format", [](const Image& image) { return to_python(name_of(image.format())); })
      .def(
          "crop", [](const Image& image, nb::handle box) { return image.crop(to_box(box)); }, "box"_a,
          "The part inside (x0, y0, x1, y1). Nothing is copied.")
      .def(
          "to_numpy",
          [](const Image& image, nb::handle name) {
            const PixelFormat format = pixel_format_named(to_text(name));
            return to_python(without_gil([&] { return image.to_array(format); }));
          },
          "format"_a = "rgb", "A new uint8 array of the pixels.")
      .def(
          "copy", [](const Image& image) { return without_gil([&] { return image.copy(); }); },
          "The same picture in memory of its own, so that the array may be used again.")
      .def(
          "save",
          [](const Image& image, nb::handle file) {
            const std::filesystem::path path = to_path(file);
            without_gil([&] { image.save(path); });
          },
          "path"_a, "Writes a JPEG or PNG file, as the extension says.")
      .def("to_input", prepare_input, "model"_a, "preprocess"_a = nb::none(), "input"_a = 0,
           "The array that the model's input takes for this picture.");
}

}  // namespace

const Image& to_image(nb::handle image) {
  if (!nb::isinstance<Image>(image)) {
    refuse_type("expected a tercel.Image, such as tercel.Image(array, 'rgb') or tercel.Image.open(path)", image);
  }
  return nb::cast<const Image&>(image);
}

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
  if (const nb::object name = preprocess.attr("interpolation"); !name.is_none()) {
    result.interpolation = interpolation_named(to_text(name));
  }
  if (const nb::object name = preprocess.attr("align"); !name.is_none()) result.align = align_named(to_text(name));
  return result;
}

nb::object to_python(const std::optional<Preprocess>& preprocess) {
  if (!preprocess) return nb::none();
  const std::optional<Size>& size = preprocess->size;
  const auto name_or_none = [](const auto& choice) {
    return choice ? nb::object(to_python(name_of(*choice))) : nb::none();
  };
  return from_package("Preprocess")(to_python(name_of(preprocess->color)), preprocess->mean, preprocess->std,
                                    to_python(name_of(preprocess->resize)), preprocess->pad,
                                    size ? nb::object(nb::make_tuple(size->width, size->height)) : nb::none(),
                                    name_or_none(preprocess->interpolation), name_or_none(preprocess->align));
}

void bind_pictures(nb::module_& module) {
  bind_image(module);
  module.def("_check_preprocess", [](nb::handle preprocess) { to_preprocess(preprocess); });
  bind_tasks(module);
  bind_learning(module);
}

}  // namespace tercel::python
