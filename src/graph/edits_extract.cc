// Taking a part out of a graph.
#include <algorithm>

#include "graph/edits.h"
#include "graph/inference.h"

namespace tercel::ir {
namespace {

// A port for each name. One that `old` has already keeps its aliases.
std::vector<Port> ports_named(const Graph& graph, const std::vector<std::string>& names, const std::vector<Port>& old) {
  std::vector<Port> ports;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) invalid_argument("'{}' is listed twice", name);
    const auto same = std::ranges::find(old, name, &Port::name);
    ports.push_back(same != old.end() ? *same : Port{name, find_value(graph, name)});
  }
  return ports;
}

}  // namespace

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
             .labels = graph.labels,
             .task = graph.task};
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

Graph cut(const Graph& graph, const CutOptions& options) {
  if (options.inputs.empty() && options.outputs.empty()) invalid_argument("a cut needs inputs or outputs");
  std::vector<Port> inputs = ports_named(graph, options.inputs, graph.inputs);
  for (const Port& port : inputs) {
    if (!graph[port.value].typed) {
      unsupported("'{}' cannot be an input: an unsupported operator makes it, and the file does not give its type",
                  port.name);
    }
    if (std::ranges::count(inputs, port.value, &Port::value) > 1) invalid_argument("'{}' is listed twice", port.name);
  }
  for (const Port& port : graph.inputs) {
    if (std::ranges::count(inputs, port.value, &Port::value) == 0) inputs.push_back(port);
  }
  Graph part = extract(graph, inputs,
                       options.outputs.empty() ? graph.outputs : ports_named(graph, options.outputs, graph.outputs));
  const std::vector<int> uses = count_uses(part);
  for (std::size_t i = 0; i < options.inputs.size(); ++i) {
    if (uses[part.inputs[i].value] == 0) invalid_argument("no output depends on '{}'", part.inputs[i].name);
  }
  std::erase_if(part.inputs, [&](const Port& port) { return uses[port.value] == 0; });
  // What the file says of pictures and classes was for its own inputs and outputs.
  if (part.inputs.empty() || graph.inputs.empty() || part.inputs[0].name != graph.inputs[0].name)
    part.preprocess.reset();
  if (std::ranges::none_of(graph.outputs, [&](const Port& old) {
        return std::ranges::count(part.outputs, old.name, &Port::name) > 0;
      })) {
    part.labels.clear();
    part.task.reset();
  }
  infer(part);
  return part;
}

}  // namespace tercel::ir
