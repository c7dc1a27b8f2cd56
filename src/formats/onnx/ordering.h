// What the nodes of an ONNX file depend on.
#pragma once

#include <vector>

#include "formats/onnx/proto.h"

namespace tercel::onnx {

// Puts the nodes in the file's order, except that each waits for those that it reads from: editing tools often append
// out of order. Refuses cycles.
void sort_nodes(std::vector<NodeProto>& nodes);

// The names that a subgraph reads without defining them.
std::vector<std::string_view> free_names(const GraphProto& graph);

// Refuses a model that would be too deep or too large once its functions are written out.
void check_expansion(const ModelProto& model);

}  // namespace tercel::onnx
