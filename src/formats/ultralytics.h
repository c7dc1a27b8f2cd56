// What Ultralytics' exporters write into a model's metadata.
#pragma once

#include <map>
#include <string_view>

#include "graph/graph.h"

namespace tercel {

// Gives the graph the labels, the task and the preprocessing that `metadata` states. Other makers' is passed over.
void read_ultralytics_metadata(const std::map<std::string_view, std::string_view>& metadata, ir::Graph& graph);

}  // namespace tercel
