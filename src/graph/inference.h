// Deriving types and shapes.
#pragma once

#include <map>
#include <string>

#include "graph/graph.h"

namespace tercel::ir {

// Checks a node against its operator, and sets the types of its outputs from those of its inputs.
void infer(Graph& graph, const Node& node);
// The same, without deriving the contents of small outputs.
void infer_types(Graph& graph, const Node& node);

// The same for every node. Errors name the node.
void infer(Graph& graph);

// Gives the named inputs new shapes and infers again. After an error the graph is only fit to be dropped.
void set_input_shapes(Graph& graph, const std::map<std::string, Shape>& shapes);

// True if the value's contents are known in full before any run.
bool fully_known(const Value& value);

}  // namespace tercel::ir
