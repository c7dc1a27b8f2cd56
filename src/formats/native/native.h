// Tercel's own file: a header, the graph's structure as a FlatBuffer, and its arrays, which are used where they lie.
#pragma once

#include <string_view>

#include "base/memory.h"
#include "graph/graph.h"

namespace tercel::native {

bool looks_like_model(std::string_view bytes);
ir::Graph import_model(const SharedBytes& file);

}  // namespace tercel::native
