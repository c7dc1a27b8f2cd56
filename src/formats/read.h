// From a file in any format to a graph.
#pragma once

#include <filesystem>

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel {

// `path` is empty for a model that came as bytes. Errors do not name it.
ir::Graph read_graph(const SharedBytes& file, const std::filesystem::path& path);

}  // namespace tercel
