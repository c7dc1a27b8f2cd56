// The edits behind the public Graph. After an error, a graph that was being changed is only fit to be dropped.
#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "tercel/graph.h"

namespace tercel::ir {

// edits_extract.cc

// For each value, whether it is one of `sources` or is computed from one.
std::vector<bool> find_dependents(const Graph& graph, const ValueIds& sources);
ValueIds values_of(const std::vector<Port>& ports);
// The nodes that compute `outputs` from `inputs` and constants, and only the values that they use.
Graph extract(const Graph& graph, std::vector<Port> inputs, std::vector<Port> outputs);
Graph cut(const Graph& graph, const CutOptions& options);

// edits_names.cc

// The value of the port or tensor called `name`, or else the first result of the node of that name.
ValueId find_value(const Graph& graph, std::string_view name);
// Refuses a name that a port or tensor has already.
void check_new_name(const Graph& graph, std::string_view name);
void rename(Graph& graph, const std::string& name, const std::string& new_name);
void add_output(Graph& graph, const std::string& name);
// Where a file gives several ports one name, the later ones get "_1", "_2" and so on.
void make_port_names_unique(Graph& graph);

// edits_reshape.cc

// Gives inputs new shapes, and adapts the constants that held the old ones where that has one reading.
Graph reshape_inputs(const Graph& graph, const Shapes& shapes);

// edits_ports.cc

void set_input(Graph& graph, const std::string& name, const InputOptions& options);
void set_output(Graph& graph, const std::string& name, const OutputOptions& options);

}  // namespace tercel::ir
