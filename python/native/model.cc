// tercel.load, tercel.Model and tercel.inspect.
#include "model.h"

#include "jobs.h"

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
    if (self.outputs.names.size() != 1) refuse_type("out is a mapping from output names to arrays", out);
    nb::dict only;
    only[self.outputs.names[0]] = out;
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

// The arguments of `run` or `submit`, with their memory held in place.
class Arguments {
 public:
  Arguments(const PythonModel& self, nb::handle inputs, nb::handle out, std::optional<double> timeout) {
    options.poll = check_signals;
    if (timeout) options.timeout = Seconds(*timeout);
    if (!out.is_none()) {
      buffers = name_buffers(self, out);
      for (const auto [key, object] : nb::borrow<nb::dict>(buffers)) {
        const std::string name = to_text(key);
        options.out[name] =
            arrays_.emplace_back(object, true, [&] { return array_for("output", name); }).mutable_view();
      }
    }
    if (is_mapping(inputs)) {
      by_name_.emplace();
      for (const auto [key, object] : to_dict(inputs)) {
        const std::string name = to_text(key);
        (*by_name_)[name] = arrays_.emplace_back(object, false, [&] { return array_for("input", name); }).view();
      }
    } else if (is_list(inputs)) {
      in_order_ = view_list(self.model, inputs, arrays_);
    } else {
      in_order_.push_back(arrays_.emplace_back(inputs, false, [&] { return input_at(self.model, 0); }).view());
    }
  }

  // Makes the views own the arrays, so that a job keeps those that it uses.
  void hand_over() {
    const std::shared_ptr<const void> owner = share_with_job(std::move(arrays_));
    for (auto& [name, view] : options.out) view.owner = owner;
    for (TensorView& view : in_order_) view.owner = owner;
    if (!by_name_) return;
    for (auto& [name, view] : *by_name_) view.owner = owner;
  }

  // Calls `call(inputs)` without the GIL.
  template <class Call>
  auto pass_to(const Call& call) const {
    return without_gil([&] { return by_name_ ? call(*by_name_) : call(std::span(in_order_)); });
  }

  RunOptions options;
  nb::object buffers;  // the caller's `out` by name, or null

 private:
  std::vector<Array> arrays_;
  std::optional<std::map<std::string, TensorView>> by_name_;
  std::vector<TensorView> in_order_;
};

nb::object run(const PythonModel& self, nb::handle inputs, nb::handle out, std::optional<double> timeout) {
  const Arguments arguments(self, inputs, out, timeout);
  return self.outputs.wrap(
      arguments.pass_to([&](const auto& views) { return self.model.run(views, arguments.options); }),
      arguments.buffers);
}

nb::object submit(const PythonModel& self, nb::handle inputs, nb::handle out, std::optional<double> timeout,
                  bool share_inputs) {
  Arguments arguments(self, inputs, out, timeout);
  arguments.options.share_inputs = share_inputs;
  if (share_inputs || arguments.buffers) arguments.hand_over();
  return to_python(arguments.pass_to([&](const auto& views) { return self.model.submit(views, arguments.options); }),
                   self.outputs, arguments.buffers);
}

nb::object statistics(const PythonModel& self) {
  const Statistics all = self.model.stats();
  const auto& [mean, p50, p90, p99, max] = all.latency;
  const nb::module_ jobs = nb::module_::import_("tercel._jobs");
  return jobs.attr("Statistics")(
      all.completed, all.failed, all.timed_out, all.cancelled, all.batched, all.queued, all.running, all.rate,
      jobs.attr("Latency")(mean.count(), p50.count(), p90.count(), p99.count(), max.count()));
}

// None is the default, which C++ spells 0.
int count_or_default(const std::string& name, std::optional<int> count) {
  if (count == 0) throw Error(ErrorKind::kInvalidArgument, name + " is 0; give a positive number, or None");
  return count.value_or(0);
}

PythonModel load_model(nb::handle source, const std::string& device, const std::string& precision, nb::handle shapes,
                       std::optional<int> threads, bool dequantize, int priority, int max_batch, double batch_timeout,
                       nb::handle device_options, std::optional<int> max_queue) {
  LoadOptions options{.device = device,
                      .precision = precision,
                      .shapes = to_shapes(shapes),
                      .threads = count_or_default("threads", threads),
                      .dequantize = dequantize,
                      .priority = priority,
                      .max_batch = max_batch,
                      .batch_timeout = Seconds(batch_timeout),
                      .max_queue = count_or_default("max_queue", max_queue)};
  if (!device_options.is_none()) {
    if (!is_mapping(device_options)) refuse_type("device_options is a mapping from names to values", device_options);
    for (const auto [name, value] : to_dict(device_options))
      options.device_options[to_text(name)] = to_text(nb::str(value));
  }
  PythonModel loaded(load_source(source, options));
  // A Graph may be edited later, and a copy shares its weights.
  loaded.origin = nb::module_::import_("tercel._pickling")
                      .attr("Origin")(nb::isinstance<Graph>(source) ? nb::cast(to_graph(source)) : nb::borrow(source),
                                      device, precision, shapes, threads, dequantize, priority, max_batch,
                                      batch_timeout, device_options, max_queue);
  return loaded;
}

nb::dict plan_to_python(const PlanSummary& plan) {
  nb::list steps;
  for (const Step& step : plan.steps) {
    steps.append(from_package("Step")(to_python(step.kernel), to_python(step.name), step.macs, step.bytes, step.tiles,
                                      step.integer, step.seconds, to_python(step.device), to_python(step.reason)));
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

OutputNames::OutputNames(const Model& model) : type(from_package("Outputs")) {
  for (const TensorInfo& output : model.outputs()) {
    names.push_back(to_python(output.name));
    for (const std::string& alias : output.aliases) aliases[to_python(alias)] = names.back();
  }
}

nb::object OutputNames::wrap(const Outputs& outputs, nb::handle out) const {
  std::vector<nb::handle> callers(out ? outputs.size() : 0);
  if (out) {
    for (const auto [key, object] : nb::borrow<nb::dict>(out)) callers[&outputs[to_text(key)] - &outputs[0]] = object;
  }
  nb::object result = type();
  if (!aliases.empty()) result.attr("_aliases") = aliases;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const nb::object array = out && callers[i] ? nb::borrow(callers[i]) : to_python(outputs[i]);
    if (PyDict_SetItem(result.ptr(), names[i].ptr(), array.ptr()) != 0) throw nb::python_error();
  }
  return result;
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
  bind_jobs(module);
  nb::class_<PythonModel>(module, "Model", "A model that is ready to run, from any thread. tercel.load makes one.",
                          nb::is_weak_referenceable())
      .def_prop_ro(
          "inputs", [](const PythonModel& self) { return to_python(self.model.inputs()); },
          "A TensorInfo for each input, in the file's order.")
      .def_prop_ro(
          "outputs", [](const PythonModel& self) { return to_python(self.model.outputs()); },
          "A TensorInfo for each output, in the file's order.")
      .def_prop_ro(
          "labels", [](const PythonModel& self) { return to_python(self.model.labels()); },
          "The names of the classes, if the file has them.")
      .def_prop_ro(
          "preprocess", [](const PythonModel& self) { return to_python(self.model.preprocess()); },
          "How the file says that pictures become its input, or None.")
      .def_prop_ro(
          "threads", [](const PythonModel& self) { return self.model.threads(); },
          "The most threads that one run uses.")
      .def_prop_ro("stats", statistics, "Counts, rate, queue depth and latencies, of runs and jobs alike.")
      .def("__reduce__", [](const PythonModel& self) { return self.origin.attr("reduce")(); })
      .def("run", run, "inputs"_a.none(), "out"_a = nb::none(), "timeout"_a = nb::none(),
           "Runs the model on an array, or on a mapping from input names to arrays, and returns its Outputs.\n\n"
           "`out` maps output names to arrays of your own to fill. `timeout` is in seconds.")
      .def("submit", submit, "inputs"_a.none(), "out"_a = nb::none(), "timeout"_a = nb::none(),
           "share_inputs"_a = false,
           "Queues a run, and returns its Job as soon as the queue has room. The arguments are those of `run`.\n\n"
           "The inputs are copied, unless `share_inputs` is set; they must then stay as they are until the job ends.")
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

  module.def("load", load_model, "source"_a.none(), "device"_a = "cpu", "precision"_a = "fp32", "shapes"_a = nb::none(),
             "threads"_a = nb::none(), "dequantize"_a = false, "priority"_a = 0, "max_batch"_a = 1,
             "batch_timeout"_a = 0.0, "device_options"_a = nb::none(), "max_queue"_a = nb::none(),
             "Makes a Model from a path, bytes or a Graph.\n\n"
             "precision: 'bf16' lets float layers multiply in bfloat16, where the CPU does that faster.\n"
             "shapes: other shapes for inputs, by name.\n"
             "threads: the most that work for this model at once; by default, all usable cores.\n"
             "dequantize: gives float32 in place of quantized outputs.\n"
             "priority: when models compete for the cores, higher goes first.\n"
             "max_batch, batch_timeout: so many jobs may run as one batch, and wait so many seconds to fill it.\n"
             "max_queue: `submit` blocks while so many jobs wait; by default, 64.");
  module.def("inspect", inspect_source, "source"_a.none(), "shapes"_a = nb::none(),
             "What a model takes, gives and costs, even one that cannot be loaded.");
}

}  // namespace tercel::python
