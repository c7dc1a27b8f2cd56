// From an OpenVINO IR file, version 10 or 11, to a graph.
#pragma once

#include <filesystem>
#include <string_view>

#include "graph/graph.h"

namespace tercel::openvino {

// `path` is that of the .xml file, whose weights lie beside it. It is empty for a model that came as bytes.
ir::Graph import_model(std::string_view xml, const std::filesystem::path& path);

// The layer types that can be imported.
std::vector<std::string> operator_names();

}  // namespace tercel::openvino
