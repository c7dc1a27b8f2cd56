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

}  // namespace tercel::onnx
