// Inputs and outputs that are held in a wider type inside the graph than the file gives them.
//
// TFLite and OpenVINO often work out shapes in int32, but only int64 can carry a length that is not known yet.
#pragma once

#include <utility>

#include "formats/importing.h"

namespace tercel {

inline DType widened_integer(DType dtype) { return dtype == DType::kInt32 ? DType::kInt64 : dtype; }

// Adds the input, and returns its numbers as `working`.
inline ir::ValueId add_widened_input(ir::Graph& graph, const ir::Value& declared, DType working) {
  const ir::ValueId input = graph.add_input(declared.name, declared.dtype, declared.shape, declared.quantization);
  graph.origin = declared.name;
  return working == declared.dtype ? input : add_cast(graph, input, working);
}

// `value` in the type that the file gives an output. The name goes with it.
inline ir::ValueId narrowed(ir::Graph& graph, ir::ValueId value, DType dtype) {
  if (!graph[value].typed || graph[value].dtype == dtype) return value;
  graph.origin = graph[value].name;
  const ir::ValueId narrow = add_cast(graph, value, dtype);
  std::swap(graph[narrow].name, graph[value].name);
  return narrow;
}

}  // namespace tercel
