// What all importers share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tercel {

// A node as its file has it.
struct SourceNode {
  std::string type;
  std::string name;
  ir::ValueIds inputs;
  std::vector<ir::Value> outputs;  // their names, and whatever the file says of their types
};

// Adds the nodes that stand for one of a file's, and returns the values of its outputs.
using Conversion = std::function<ir::ValueIds()>;

// Runs `convert`, and returns a named value for each output. If there is no conversion, or it meets something
// unsupported, the node is kept as an opaque one, so that all such nodes can be reported together.
ir::ValueIds import_node(ir::Graph& graph, SourceNode source, const Conversion& convert);

// Names a conversion's output, or a copy of it if it is not the conversion's own or has a name already.
ir::ValueId name_output(ir::Graph& graph, ir::ValueId value, ir::ValueId first_new_value, const std::string& name);

// Makes `value` an output. If the file declares another shape for it than the derived one, the user is warned.
void add_output(ir::Graph& graph, ir::ValueId value, const ir::Value& declared);

// The stored integers of a quantized value, as plain ones. Any other value is returned as it is.
ir::ValueId as_plain(ir::Graph& graph, ir::ValueId value);
// The stored integers of `value`, read with `quantization`.
ir::ValueId as_quantized(ir::Graph& graph, ir::ValueId value, const Quantization& quantization);

// Operators that are composed from others.
ir::ValueId add_number_like(ir::Graph& graph, ir::ValueId model, double number);
ir::ValueId add_cast(ir::Graph& graph, ir::ValueId value, DType dtype);
ir::ValueId add_reduction(ir::Graph& graph, std::string_view type, ir::ValueId value, const Ints& axes);
// (x - mean) * scale / sqrt(variance + epsilon) + bias, with the statistics taken over `axes`. `bias` may be absent.
ir::ValueId add_normalization(ir::Graph& graph, ir::ValueId x, const Ints& axes, float epsilon, ir::ValueId scale,
                              ir::ValueId bias);
// x / max(its Euclidean norm along `axes`, floor).
ir::ValueId add_l2_normalization(ir::Graph& graph, ir::ValueId x, const Ints& axes, float floor);
// x / (bias + alpha * the sum of squares over a run of neighbours along `axis`) ^ beta.
ir::ValueId add_response_normalization(ir::Graph& graph, ir::ValueId x, int axis, int64_t size, float bias, float alpha,
                                       float beta);

}  // namespace tercel
