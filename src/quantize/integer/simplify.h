// The float model that is quantized: the source, in its own layout and with its free axes, less what would fold away
// when it is loaded.
#pragma once

#include "graph/graph.h"

namespace tercel::quantizer {

struct Simplified {
  ir::Graph graph;
  // For each value of the source, that which it has become, or been folded into. kAbsent if there is none.
  ir::ValueIds destinations;
};

// Refuses a model that is quantized already.
Simplified simplify(const ir::Graph& source);

}  // namespace tercel::quantizer
