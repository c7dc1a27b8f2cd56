// tercel.read and tercel.Graph.
#include "arrays.h"
#include "tasks.h"

namespace tercel::python {
namespace {

// One name, or any number of them. None stands for an input that is left out.
std::vector<std::string> to_names(nb::handle names) {
  if (names.is_none()) return {};
  if (nb::isinstance<nb::str>(names)) return {to_text(names)};
  if (!nb::hasattr(names, "__iter__")) refuse_type("expected a list of names", names);
  std::vector<std::string> texts;
  for (const nb::handle name : names) texts.push_back(name.is_none() ? "" : to_text(name));
  return texts;
}

NodeAttributes::mapped_type to_attribute(const std::string& name, nb::handle given) {
  const nb::object value = from_arguments("plain_attribute")(to_python(name), given);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<std::int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<float>(value);
  if (nb::isinstance<nb::str>(value)) return to_text(value);
  if (!nb::isinstance<nb::list>(value)) return to_tensor(value, "the attribute '" + name + "'");
  if (nb::len(value) == 0 || nb::isinstance<nb::int_>(value[0])) return nb::cast<std::vector<std::int64_t>>(value);
  if (nb::isinstance<nb::float_>(value[0])) return nb::cast<std::vector<float>>(value);
  return to_names(value);
}

void add_node(Graph& graph, nb::handle type, nb::handle inputs, nb::handle output, const nb::kwargs& attributes) {
  NodeAttributes converted;
  for (const auto [key, value] : attributes) converted[to_text(key)] = to_attribute(to_text(key), value);
  graph.add_node(to_text(type), to_names(inputs), to_names(output), converted);
}

OutputOptions to_form(nb::handle dtype, nb::handle layout) {
  return {dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype)), layout.is_none() ? "" : to_text(layout)};
}

}  // namespace

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Graph>(module, "Graph", "A model as data, which tercel.read makes. An edit that fails changes nothing.")
      .def_prop_ro("inputs", [](const Graph& graph) { return to_python(graph.inputs()); })
      .def_prop_ro("outputs", [](const Graph& graph) { return to_python(graph.outputs()); })
      .def_prop_ro("nodes", [](const Graph& graph) { return to_python(graph.nodes()); })
      .def("__copy__", [](const Graph& graph) { return graph; })
      .def("__deepcopy__", [](const Graph& graph, nb::handle /*memo*/) { return graph; })
      .def(
          "save",
          [](const Graph& graph, nb::handle path) {
            without_gil([copy = graph, file = to_path(path)] { copy.save(file); });
          },
          "path"_a, "Writes a .tercel file, whole or not at all.")
      .def(
          "reshape", [](Graph& graph, nb::handle shapes) { graph.reshape(to_shapes(shapes)); }, "shapes"_a,
          "Gives the named inputs new shapes, in which None is a free axis.")
      .def(
          "rename", [](Graph& graph, nb::handle name, nb::handle to) { graph.rename(to_text(name), to_text(to)); },
          "name"_a, "new_name"_a, "Renames a tensor, and with it the input or output that it is.")
      .def(
          "add_constant",
          [](Graph& graph, nb::handle name, nb::handle array) {
            const Tensor values = to_tensor(array, "the constant '" + to_text(name) + "'");
            graph.add_constant(to_text(name), values);
          },
          "name"_a, "array"_a, "Adds a copy of an array, for add_node to read.")
      .def("add_node", add_node, "type"_a, "inputs"_a, "output"_a, "attributes"_a,
           "Adds an operator in ONNX's words. `output` is one name, or a list of names.")
      .def(
          "add_output", [](Graph& graph, nb::handle name) { graph.add_output(to_text(name)); }, "name"_a,
          "Makes a tensor the last output.")
      .def(
          "cut",
          [](Graph& graph, nb::handle inputs, nb::handle outputs) { graph.cut({to_names(inputs), to_names(outputs)}); },
          nb::kw_only(), "inputs"_a = nb::none(), "outputs"_a = nb::none(),
          "Keeps only the part of the model between the named tensors.")
      .def(
          "set_input",
          [](Graph& graph, nb::handle name, nb::handle dtype, nb::handle layout, nb::handle preprocess) {
            const OutputOptions form = to_form(dtype, layout);
            graph.set_input(to_text(name), {form.dtype, form.layout, to_preprocess(preprocess)});
          },
          "name"_a, "dtype"_a = nb::none(), "layout"_a = nb::none(), "preprocess"_a = nb::none(),
          "Changes the form in which an input is given.")
      .def(
          "set_output",
          [](Graph& graph, nb::handle name, nb::handle dtype, nb::handle layout) {
            graph.set_output(to_text(name), to_form(dtype, layout));
          },
          "name"_a, "dtype"_a = nb::none(), "layout"_a = nb::none(), "Changes the form in which an output comes.")
      .def(
          "set_task",
          [](Graph& graph, nb::handle task, const nb::args& positional, const nb::kwargs& named) {
            graph.set_task(task_named(to_text(task)), to_task_options(positional, named));
          },
          "task"_a, "args"_a, "options"_a, "Says what the model is for, with the options of a Detector.");
  module.def("read", to_graph, "source"_a.none(), "Makes a Graph from a path or bytes.");
}

}  // namespace tercel::python
