// The files that a command reads samples from, and the file that it writes.
#pragma once

#include <string>
#include <vector>

#include "tercel/graph.h"
#include "tercel/samples.h"

namespace tercel::cli {

// Each argument is a folder, a picture or a .npy file. For several inputs, there is one for each: in their order, or as
// NAME=PATH.
Samples samples_named(const std::vector<std::string>& arguments, const Graph& graph);

// Refuses, before any time is spent, a target that cannot be written or that would replace one of `sources`.
void check_target(const std::string& target, std::string_view option, const std::vector<std::string>& sources);

}  // namespace tercel::cli
