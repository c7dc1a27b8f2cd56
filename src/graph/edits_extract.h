// Taking a part out of a graph.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace tercel::ir {

// For each value, whether it is one of `sources` or is computed from one.
std::vector<bool> find_dependents(const Graph& graph, const ValueIds& sources);

ValueIds values_of(const std::vector<Port>& ports);

// The nodes that compute `outputs` from `inputs` and constants, and only the values that they use.
Graph extract(const Graph& graph, std::vector<Port> inputs, std::vector<Port> outputs);

}  // namespace tercel::ir
