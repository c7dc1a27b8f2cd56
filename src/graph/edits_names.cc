// Finding tensors by name, and naming them.
#include <algorithm>
#include <set>

#include "graph/edits.h"

namespace tercel::ir {
namespace {

bool answers_to(const Port& port, std::string_view name) {
  return port.name == name || std::ranges::count(port.aliases, name) > 0;
}

// The inputs, the constants, and the results of nodes. An importer may leave other values behind.
ValueIds live_values(const Graph& graph) {
  ValueIds ids = values_of(graph.inputs);
  for (const Node& node : graph.nodes) ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph[id].constant) ids.push_back(id);
  }
  return ids;
}

std::optional<ValueId> find_tensor(const Graph& graph, std::string_view name) {
  for (const auto* ports : {&graph.outputs, &graph.inputs}) {
    if (const auto port = std::ranges::find(*ports, name, &Port::name); port != ports->end()) return port->value;
  }
  for (const auto* ports : {&graph.outputs, &graph.inputs}) {
    for (const Port& port : *ports) {
      if (answers_to(port, name)) return port.value;
    }
  }
  for (const ValueId id : live_values(graph)) {
    if (graph[id].name == name) return id;
  }
  return std::nullopt;
}

// The tensors' names that start most like `name`.
std::vector<std::string_view> similar_names(const Graph& graph, std::string_view name) {
  constexpr std::size_t kShown = 5;
  std::vector<std::string_view> names;
  for (const ValueId id : live_values(graph)) {
    if (!graph[id].name.empty()) names.push_back(graph[id].name);
  }
  std::ranges::sort(names, std::greater(), [&](std::string_view other) {
    return other.find(name) != std::string_view::npos ? name.size()
                                                      : std::ranges::mismatch(name, other).in1 - name.begin();
  });
  names.resize(std::min(names.size(), kShown));
  return names;
}

}  // namespace

ValueId find_value(const Graph& graph, std::string_view name) {
  if (name.empty()) invalid_argument("a tensor's name is empty");
  if (const std::optional<ValueId> id = find_tensor(graph, name)) return *id;
  // A node of the file may have become several, of which the last gives its result.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->name == name && !node->outputs.empty()) return node->output();
  }
  invalid_argument("the model has no tensor '{}'; the nearest names are '{}', and `nodes` lists them all", name,
                   fmt::join(similar_names(graph, name), "', '"));
}

void check_new_name(const Graph& graph, std::string_view name) {
  if (name.empty()) invalid_argument("a tensor's name is empty");
  if (find_tensor(graph, name)) invalid_argument("the model has a tensor '{}' already; choose another name", name);
}

void rename(Graph& graph, const std::string& name, const std::string& new_name) {
  const ValueId id = find_value(graph, name);
  if (name == new_name) return;
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      if (port.value == id) std::erase(port.aliases, new_name);
    }
  }
  check_new_name(graph, new_name);
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    for (Port& port : *ports) {
      if (port.value != id || !(answers_to(port, name) || port.name == graph[id].name)) continue;
      std::erase(port.aliases, name);
      port.name = new_name;
    }
  }
  for (Value& value : graph.values) {
    if (value.name == name) value.name = new_name;
  }
  graph[id].name = new_name;
}

void add_output(Graph& graph, const std::string& name) {
  const ValueId id = find_value(graph, name);
  if (std::ranges::none_of(graph.outputs, [&](const Port& port) { return answers_to(port, name); })) {
    graph.outputs.push_back({name, id});
  }
}

void make_port_names_unique(Graph& graph) {
  for (auto* ports : {&graph.inputs, &graph.outputs}) {
    std::set<std::string> taken;
    for (const Port& port : *ports) taken.insert(port.name);
    std::map<std::string, int> repeats;
    for (Port& port : *ports) {
      const auto [entry, is_first] = repeats.try_emplace(port.name);
      if (is_first) continue;
      do {
        port.name = fmt::format("{}_{}", entry->first, ++entry->second);
      } while (!taken.insert(port.name).second);
    }
  }
}

}  // namespace tercel::ir
