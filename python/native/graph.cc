// tercel.read and tercel.Graph.
#include "arrays.h"

namespace tercel::python {

void bind_graph(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Graph>(module, "Graph", "A model as data, which can be inspected and edited. tercel.read makes one.")
      .def_prop_ro("inputs", [](const Graph& graph) { return to_python(graph.inputs()); })
      .def_prop_ro("outputs", [](const Graph& graph) { return to_python(graph.outputs()); })
      .def_prop_ro("nodes", [](const Graph& graph) { return to_python(graph.nodes()); })
      .def("reshape", [](Graph& graph, nb::handle shapes) { graph.reshape(to_shapes(shapes)); }, "shapes"_a);
  module.def("read", to_graph, "source"_a.none());
}

}  // namespace tercel::python
