// From a TFLite file to a graph.
#pragma once

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::tflite {

ir::Graph import_model(const SharedBytes& bytes);

// The operators that can be imported, as TFLite spells them.
std::vector<std::string> operator_names();

}  // namespace tercel::tflite
