// A graph's inputs and outputs, as callers see them.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tercel::ir {

std::vector<TensorInfo> describe_ports(const Graph& graph, const std::vector<Port>& ports);

// The position of the entry called `name`. `side` is "input" or "output".
template <class Named>
std::size_t find_port(const std::vector<Named>& ports, std::string_view name, std::string_view side) {
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].name == name) return i;
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (std::ranges::count(ports[i].aliases, name) > 0) return i;
  }
  std::vector<std::string_view> names;
  for (const Named& port : ports) names.push_back(port.name);
  invalid_argument("the model has no {} '{}'; it has '{}'", side, name, fmt::join(names, "', '"));
}

// Makes every quantized output a float32 one.
void dequantize_outputs(Graph& graph);

}  // namespace tercel::ir
