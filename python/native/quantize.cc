// tercel.quantize, tercel.apply_script and tercel.compare.
#include <nanobind/stl/array.h>

#include "arrays.h"
#include "tercel/quantize.h"

namespace tercel::python {
namespace {

// What the caller gave as samples. It lives, and dies, with the GIL.
class SampleSource {
 public:
  SampleSource(nb::handle given, const Graph& graph) {
    const nb::object pair = nb::module_::import_("tercel._samples").attr("iterate")(given, graph.inputs().size());
    iterator_ = pair[0];
    count_ = nb::cast<std::size_t>(pair[1]);
  }

  Samples samples() {
    return {[this] { return next(); }, count_};
  }

 private:
  std::optional<Sample> next() {
    const nb::gil_scoped_acquire gil;
    arrays_.clear();
    const nb::object item = nb::steal(PyIter_Next(iterator_.ptr()));
    if (PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!item) return std::nullopt;
    Sample sample;
    for (const nb::handle name : item[0]) sample.names.push_back(to_text(name));
    for (const nb::handle input : item[1]) {
      if (nb::isinstance<Image>(input)) {
        sample.inputs.emplace_back(nb::cast<const Image&>(input));
      } else if (is_path(input)) {
        sample.inputs.emplace_back(to_path(input));
      } else {
        sample.inputs.emplace_back(arrays_.emplace_back(input, false, [] { return "a sample"; }).view());
      }
    }
    return sample;
  }

  nb::object iterator_;
  std::size_t count_ = 0;
  std::vector<Array> arrays_;
};

Script to_script(nb::handle script) {
  if (script.is_none()) return {};
  const nb::object given = nb::module_::import_("tercel._samples").attr("checked_script")(script);
  return nb::isinstance<nb::str>(given) ? Script{to_text(given)} : Script::open(to_path(given));
}

QuantizedGraph quantize_source(nb::handle source, nb::handle calibration, nb::handle script, nb::handle preprocess,
                               std::optional<int> threads, bool progress) {
  const Graph graph = to_graph(source);
  const auto step = [progress](const Progress& state) {
    if (progress) show_progress(state);
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  const QuantizeOptions options{.script = to_script(script),
                                .preprocess = to_preprocess(preprocess),
                                .threads = threads.value_or(0),
                                .progress = step};
  SampleSource samples(calibration, graph);
  QuantizedGraph result = without_gil([&] { return quantize(graph, samples.samples(), options); });
  if (progress) nb::print(to_python(describe(result.report)), {}, nb::module_::import_("sys").attr("stderr"));
  return result;
}

Comparison compare_sources(nb::handle first, nb::handle second, nb::handle inputs, nb::handle preprocess,
                           const std::array<std::string, 2>& devices) {
  const Graph a = to_graph(first);
  const Graph b = to_graph(second);
  const CompareOptions options{{.device = devices[0]}, {.device = devices[1]}, to_preprocess(preprocess)};
  SampleSource samples(inputs, a);
  return without_gil([&] { return compare(a, b, samples.samples(), options); });
}

nb::dict by_name(const std::vector<Difference>& differences) {
  nb::dict result;
  for (const Difference& difference : differences) result[to_python(difference.name)] = difference;
  return result;
}

nb::object name_or_none(const std::string& name) { return name.empty() ? nb::none() : nb::object(to_python(name)); }

// A class that prints as `describe` has it.
template <class T>
nb::class_<T> described_class(nb::module_& module, const char* name, const char* help) {
  return nb::class_<T>(module, name, help).def("__repr__", [](const T& self) { return to_python(describe(self)); });
}

void bind_results(nb::module_& module) {
  nb::class_<Difference>(module, "Difference",
                         "How a tensor of one model differs from that of another. SNRs are in dB.")
      .def_prop_ro("name", [](const Difference& self) { return to_python(self.name); })
      .def_prop_ro("type", [](const Difference& self) { return to_python(self.type); })
      .def_ro("snr", &Difference::snr)
      .def_ro("channel_snr", &Difference::channel_snr)
      .def_ro("max_error", &Difference::max_error)
      .def("__repr__", [](const Difference& self) {
        return nb::str("Difference({!r}, snr={:.1f}, channel_snr={:.1f}, max_error={:.3g})")
            .format(to_python(self.name), self.snr, self.channel_snr, self.max_error);
      });
  described_class<Comparison>(module, "Comparison", "What tercel.compare found. It prints as a table.")
      .def_prop_ro("outputs", [](const Comparison& self) { return by_name(self.outputs); })
      .def_prop_ro("layers", [](const Comparison& self) { return by_name(self.layers); })
      .def_prop_ro("first_to_differ", [](const Comparison& self) { return name_or_none(self.first_to_differ); })
      .def_prop_ro("noisiest", [](const Comparison& self) { return name_or_none(self.noisiest); })
      .def_ro("samples", &Comparison::samples);
  nb::class_<QuantizedLayer>(module, "QuantizedLayer", "A layer with weights, and the bits that it was given.")
      .def_prop_ro("name", [](const QuantizedLayer& self) { return to_python(self.name); })
      .def_ro("precision", &QuantizedLayer::precision)
      .def_ro("macs", &QuantizedLayer::macs)
      .def("__repr__", [](const QuantizedLayer& self) {
        return nb::str("QuantizedLayer({!r}, {!r}, macs={})").format(to_python(self.name), self.precision, self.macs);
      });
  described_class<QuantizeReport>(module, "QuantizeReport", "What tercel.quantize did. It prints as a summary.")
      .def_prop_ro("outputs", [](const QuantizeReport& self) { return by_name(self.outputs); })
      .def_ro("layers", &QuantizeReport::layers)
      .def_ro("int8_share", &QuantizeReport::int8_share)
      .def_ro("float_bytes", &QuantizeReport::float_bytes)
      .def_ro("bytes", &QuantizeReport::bytes)
      .def_ro("float_seconds", &QuantizeReport::float_seconds)
      .def_ro("seconds", &QuantizeReport::seconds)
      .def_prop_ro("speedup", &QuantizeReport::speedup)
      .def_ro("calibration_samples", &QuantizeReport::calibration_samples)
      .def_ro("held_out_samples", &QuantizeReport::held_out_samples)
      .def_prop_ro("notes", [](const QuantizeReport& self) { return to_python(self.notes); });
  nb::class_<QuantizedGraph, Graph>(module, "QuantizedGraph", "A Graph that tercel.quantize made, with its report.")
      .def_ro("report", &QuantizedGraph::report);
}

}  // namespace

void bind_quantize(nb::module_& module) {
  using namespace nb::literals;
  bind_results(module);
  module.def("quantize", quantize_source, "graph"_a.none(), "calibration"_a.none(), "script"_a = nb::none(),
             "preprocess"_a = nb::none(), nb::kw_only(), "threads"_a = nb::none(), "progress"_a = true,
             "Makes a float model compute in integers. `calibration` is a folder, an array, or an iterable of what "
             "run() takes, of Images or of paths. `script` is text (str) or a file (Path).");
  module.def(
      "apply_script",
      [](nb::handle source, nb::handle script) { return apply_script(to_graph(source), to_script(script)); },
      "graph"_a.none(), "script"_a, "The graph with a script's changes to the model made, and still in float.");
  module.def("compare", compare_sources, "first"_a.none(), "second"_a.none(), "inputs"_a.none(),
             "preprocess"_a = nb::none(), nb::kw_only(), "devices"_a = std::array<std::string, 2>{"cpu", "cpu"},
             "Runs two models, or one on two devices, and tells how each layer differs. `inputs` are as for quantize.");
}

}  // namespace tercel::python
