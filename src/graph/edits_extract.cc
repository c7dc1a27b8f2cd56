#include "graph/edits_extract.h"

#include <algorithm>

namespace tercel::ir {

std::vector<bool> find_dependents(const Graph& graph, const ValueIds& sources) {
  std::vector<bool> depends(graph.values.size());
  for (const ValueId id : sources) depends[id] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return id != kAbsent && depends[id]; })) continue;
    for (const ValueId id : node.outputs) depends[id] = true;
  }
  return depends;
}

ValueIds values_of(const std::vector<Port>& ports) {
  ValueIds ids;
  for (const Port& port : ports) ids.push_back(port.value);
  return ids;
}

Graph extract(const Graph& graph, std::vector<Port> inputs, std::vector<Port> outputs) {
  Graph part{.inputs = std::move(inputs),
             .outputs = std::move(outputs),
             .preprocess = graph.preprocess,
             .labels = graph.labels};
  ValueIds renumbered(graph.values.size(), kAbsent);
  std::vector<bool> wanted(graph.values.size());  // read by the part, and still to be computed
  const auto take = [&](ValueId& id) {
    if (id == kAbsent) return;
    if (renumbered[id] == kAbsent) {
      renumbered[id] = part.add_value(graph[id]);
      wanted[id] = !graph[id].constant;
    }
    id = renumbered[id];
  };
  for (Port& port : part.inputs) {
    const ValueId id = port.value;
    take(port.value);
    wanted[id] = false;
    part[port.value].constant.reset();
    part[port.value].derived.reset();
  }
  for (Port& port : part.outputs) take(port.value);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return wanted[id]; })) continue;
    Node& copy = part.nodes.emplace_front(*node);
    // An output that is unread, or is now given from outside, goes to a value of its own.
    for (ValueId& id : copy.outputs) {
      const bool read = wanted[id];
      wanted[id] = false;
      id = read ? renumbered[id] : part.add_value(graph[id]);
      part[id].constant.reset();
    }
    std::ranges::for_each(copy.inputs, take);
  }
  if (const auto missing = std::ranges::find(wanted, true); missing != wanted.end()) {
    invalid_argument("the outputs depend on '{}', which is not among the inputs",
                     graph.values[missing - wanted.begin()].name);
  }
  return part;
}

}  // namespace tercel::ir
