// From an ONNX file to a graph.
#pragma once

#include <filesystem>
#include <string_view>

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::onnx {

// ONNX has no magic number, but a file starts with its IR version, which is small.
bool looks_like_model(std::string_view bytes);

// `path` is empty for a model that came as bytes.
ir::Graph import_model(const SharedBytes& file, const std::filesystem::path& path);

inline constexpr int64_t kNewestOpset = 29;

// Adds the nodes that stand for an ONNX operator, and returns its outputs. As in ONNX, a quantized input is taken for
// its stored integers. After an error, the graph may hold nodes that nothing reads.
ir::ValueIds add_operator(ir::Graph& graph, std::string_view type, const ir::ValueIds& inputs,
                          ir::Attributes attributes = {}, std::size_t output_count = 1, int64_t opset = kNewestOpset);

// The same, where each output is a new value with a name.
ir::ValueIds add_node(ir::Graph& graph, std::string_view type, const ir::ValueIds& inputs,
                      const std::vector<std::string>& output_names, ir::Attributes attributes,
                      int64_t opset = kNewestOpset);

// The operators that can be imported. Outside ONNX's own domain, a name is "domain.Type".
std::vector<std::string> operator_names();

}  // namespace tercel::onnx
