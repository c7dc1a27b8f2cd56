// From a TFLite file to a graph.
#pragma once

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::tflite {

ir::Graph import_model(const SharedBytes& file);

}  // namespace tercel::tflite
