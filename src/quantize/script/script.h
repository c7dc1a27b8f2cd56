// Carrying out a model script.
#pragma once

#include "quantize/options.h"
#include "tercel/quantize.h"

namespace tercel::quantizer {

// Makes the script's changes to `graph` and then those of `options.edit`, and returns what it asks of quantization.
Recipe run_script(ir::Graph& graph, const QuantizeOptions& options);

}  // namespace tercel::quantizer
