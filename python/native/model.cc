// tercel.load, tercel.Model and tercel.inspect.
#include "model.h"

#include "arrays.h"

namespace tercel::python {
namespace {

bool is_mapping(nb::handle object) {
  return PyDict_Check(object.ptr()) || (PyObject_CheckBuffer(object.ptr()) == 0 && nb::hasattr(object, "keys"));
}

std::string array_for(std::string_view side, const std::string& name) {
  return "the array for " + std::string(side) + " '" + name + "'";
}

// The caller's `out`, as a dictionary by name.
nb::dict name_buffers(const PythonModel& self, nb::handle out) {
  if (!is_mapping(out)) {
    if (self.output_names.size() != 1) refuse_type("out is a mapping from output names to arrays", out);
    nb::dict only;
    only[self.output_names[0]] = out;
    return only;
  }
  return nb::steal<nb::dict>(PyDict_Copy(to_dict(out).ptr()));  // another thread may change the original
}

std::string input_at(const Model& model, std::size_t position) {
  return array_for("input", position < model.inputs().size() ? model.inputs()[position].name : "?");
}

bool is_list(nb::handle object) { return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()); }

// Views of a list of inputs, whose memory `arrays` holds.
std::vector<TensorView> view_list(const Model& model, nb::handle list, std::vector<Array>& arrays) {
  std::vector<TensorView> views;
  for (const nb::handle object : list) {
    views.push_back(arrays.emplace_back(object, false, [&] { return input_at(model, views.size()); }).view());
  }
  return views;
}

Outputs run_arrays(const Model& model, nb::handle inputs, const RunOptions& options) {
  std::vector<Array> arrays;
  if (is_mapping(inputs)) {
    std::map<std::string, TensorView> views;
    for (const auto [key, object] : to_dict(inputs)) {
      const std::string name = to_text(key);
      views[name] = arrays.emplace_back(object, false, [&] { return array_for("input", name); }).view();
    }
    return without_gil([&] { return model.run(views, options); });
  }
  if (is_list(inputs)) {
    const std::vector<TensorView> views = view_list(model, inputs, arrays);
    return without_gil([&] { return model.run(views, options); });
  }
  const Array array(inputs, false, [&] { return input_at(model, 0); });
  return without_gil([&] { return model.run(array.view(), options); });
}

nb::object run(const PythonModel& self, nb::handle inputs, nb::handle out, std::optional<double> timeout) {
  RunOptions options;
  if (timeout) options.timeout = Seconds(*timeout);
  std::vector<Array> buffers;
  nb::object given;
  if (!out.is_none()) {
    given = name_buffers(self, out);
    for (const auto [key, object] : nb::borrow<nb::dict>(given)) {
      const std::string name = to_text(key);
      options.out[name] = buffers.emplace_back(object, true, [&] { return array_for("output", name); }).mutable_view();
    }
  }
  const Outputs outputs = run_arrays(self.model, inputs, options);
  std::vector<nb::handle> callers(given ? outputs.size() : 0);
  if (given) {
    for (const auto [key, object] : nb::borrow<nb::dict>(given)) callers[&outputs[to_text(key)] - &outputs[0]] = object;
  }
  nb::object result = self.outputs_type();
  if (!self.output_aliases.empty()) result.attr("_aliases") = self.output_aliases;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const nb::object array = given && callers[i] ? nb::borrow(callers[i]) : to_python(outputs[i]);
    if (PyDict_SetItem(result.ptr(), self.output_names[i].ptr(), array.ptr()) != 0) throw nb::python_error();
  }
  return result;
}

nb::dict plan_to_python(const PlanSummary& plan) {
  nb::list steps;
  for (const Step& step : plan.steps) {
    steps.append(from_package("Step")(to_python(step.kernel), to_python(step.name), step.macs, step.bytes, step.tiles,
                                      step.integer, step.seconds));
  }
  nb::dict result;
  result["steps"] = steps;
  result["weight_bytes"] = plan.weight_bytes;
  result["working_bytes"] = plan.working_bytes;
  return result;
}

nb::dict profile(const PythonModel& self, nb::handle inputs, int runs) {
  if (is_mapping(inputs)) refuse_type("profile takes an array, or a list of them in the model's order", inputs);
  std::vector<Array> arrays;
  const std::vector<TensorView> views =
      view_list(self.model, is_list(inputs) ? inputs : nb::make_tuple(inputs), arrays);
  return plan_to_python(without_gil([&] { return self.model.profile(views, runs); }));
}

nb::dict inspect_source(nb::handle source, nb::handle shapes) {
  const Graph graph = to_graph(source);
  const LoadOptions options{.shapes = to_shapes(shapes)};
  const Summary summary = without_gil([&] { return inspect(graph, options); });
  nb::dict operators;
  for (const auto& [type, count] : summary.operators) operators[to_python(type)] = count;
  nb::dict result;
  result["inputs"] = to_python(summary.inputs);
  result["outputs"] = to_python(summary.outputs);
  result["operators"] = operators;
  result["unsupported"] = to_python(summary.unsupported);
  result["macs"] = summary.macs;
  result["integer_macs"] = summary.integer_macs;
  result["weight_bytes"] = summary.weight_bytes;
  result["working_bytes"] = summary.plan ? nb::cast(summary.plan->working_bytes) : nb::none();
  result["problem"] = summary.plan ? nb::none() : nb::object(to_python(summary.problem));
  return result;
}

}  // namespace

PythonModel::PythonModel(Model loaded) : model(std::move(loaded)), outputs_type(from_package("Outputs")) {
  for (const TensorInfo& output : model.outputs()) {
    output_names.push_back(to_python(output.name));
    for (const std::string& alias : output.aliases) output_aliases[to_python(alias)] = output_names.back();
  }
}

Model load_source(nb::handle source, const LoadOptions& options) {
  if (is_path(source)) {
    const std::filesystem::path path = to_path(source);
    return without_gil([&] { return load(path, options); });
  }
  const Graph graph = to_graph(source);
  return without_gil([&] { return load(graph, options); });
}

void bind_model(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PythonModel>(module, "Model", "A model that is ready to run, from any thread. tercel.load makes one.",
                          nb::is_weak_referenceable())
      .def_prop_ro("inputs", [](const PythonModel& self) { return to_python(self.model.inputs()); })
      .def_prop_ro("outputs", [](const PythonModel& self) { return to_python(self.model.outputs()); })
      .def_prop_ro("labels", [](const PythonModel& self) { return to_python(self.model.labels()); })
      .def_prop_ro("preprocess", [](const PythonModel& self) { return to_python(self.model.preprocess()); })
      .def_prop_ro("threads", [](const PythonModel& self) { return self.model.threads(); })
      .def("run", run, "inputs"_a.none(), "out"_a = nb::none(), "timeout"_a = nb::none(),
           "Runs the model on an array, or on a mapping from input names to arrays.")
      .def(
          "warmup",
          [](const PythonModel& self, nb::handle shapes) {
            const Shapes given = to_shapes(shapes);
            without_gil([&] { self.model.warmup(given); });
          },
          "shapes"_a = nb::none(), "Does the work of a first run, so that the next is as fast as any.")
      .def(
          "plan",
          [](const PythonModel& self, nb::handle shapes) {
            const Shapes given = to_shapes(shapes);
            return plan_to_python(without_gil([&] { return self.model.plan(given); }));
          },
          "shapes"_a = nb::none(), "The steps that a run takes, and their memory.")
      .def("profile", profile, "inputs"_a, "runs"_a = 20, "The steps that these inputs take, with their median times.");

  module.def(
      "load",
      [](nb::handle source, const std::string& device, const std::string& precision, nb::handle shapes,
         std::optional<int> threads, bool dequantize, int priority) {
        if (threads == 0) throw Error(ErrorKind::kInvalidArgument, "threads is 0; give a positive number, or None");
        return PythonModel(
            load_source(source, {device, precision, to_shapes(shapes), threads.value_or(0), dequantize, priority}));
      },
      "source"_a.none(), "device"_a = "cpu", "precision"_a = "fp32", "shapes"_a = nb::none(), "threads"_a = nb::none(),
      "dequantize"_a = false, "priority"_a = 0, "Makes a Model from a path, bytes or a Graph.");
  module.def("inspect", inspect_source, "source"_a.none(), "shapes"_a = nb::none(),
             "What a model takes, gives and costs, even one that cannot be loaded.");
}

}  // namespace tercel::python
