// What a TFLite file says of its pictures and classes.
#pragma once

#include "formats/tflite/tensors.h"

namespace tercel::tflite {

// Fills in the graph's `preprocess` and `labels`, where the file has them.
void read_metadata(const File& file, ir::Graph& graph);

}  // namespace tercel::tflite
