// Telling the user about the operators that keep a model from loading.
#pragma once

#include "graph/graph.h"

namespace tercel::runtime {

// Throws if the graph has opaque nodes. The error lists them all, and gives a cut that leaves none.
void refuse_unsupported(const ir::Graph& graph);

}  // namespace tercel::runtime
