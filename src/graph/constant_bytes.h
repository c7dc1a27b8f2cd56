// The size of a graph's weights.
#pragma once

#include "graph/graph.h"

namespace tercel::ir {

// Of the constants that the outputs depend on, as they are stored.
inline int64_t constant_bytes(Graph graph) {
  remove_unused(graph);
  int64_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.constant ? value.size_bytes() : 0;
  return bytes;
}

}  // namespace tercel::ir
