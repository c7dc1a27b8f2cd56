#include "runtime/unsupported.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "graph/edits.h"

namespace tercel::runtime {
namespace {

// The names of the last tensors that can be computed, each as a string literal.
std::vector<std::string> find_cut(const ir::Graph& graph, const ir::ValueIds& opaque_outputs) {
  const std::vector<bool> blocked = find_dependents(graph, opaque_outputs);
  std::vector<bool> candidate = find_dependents(graph, values_of(graph.inputs));
  for (const ir::Port& port : graph.inputs) candidate[port.value] = false;
  std::vector<std::string> names;
  const auto offer = [&](ir::ValueId id, const std::string& name) {
    if (!candidate[id] || blocked[id] || name.empty()) return;
    candidate[id] = false;
    names.push_back(nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  };
  for (const ir::Port& port : graph.outputs) offer(port.value, port.name);
  for (const ir::Node& node : graph.nodes) {
    if (std::ranges::none_of(node.outputs, [&](ir::ValueId id) { return blocked[id]; })) continue;
    for (const ir::ValueId id : node.inputs) {
      if (id != ir::kAbsent) offer(id, graph[id].name);
    }
  }
  return names;
}

}  // namespace

void refuse_unsupported(const ir::Graph& graph) {
  constexpr std::size_t kNamesShown = 8;  // of the nodes that share a type and a reason
  std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string_view>> faults;
  ir::ValueIds opaque_outputs;
  for (const ir::Node& node : graph.nodes) {
    if (node.op != nullptr) continue;
    opaque_outputs.insert(opaque_outputs.end(), node.outputs.begin(), node.outputs.end());
    if (!node.opaque_reason.empty()) faults[{node.type(), node.opaque_reason}].push_back(node.name);
  }
  if (opaque_outputs.empty()) return;
  if (faults.empty()) {
    unsupported("some nodes could not be read, because an unsupported operator hid the types of their inputs");
  }
  std::string message = "the model has operators that Tercel cannot run:";
  for (const auto& [fault, names] : faults) {
    const std::size_t shown = std::min(names.size(), kNamesShown);
    message += fmt::format("\n  {} (node{} '{}'{}): {}", fault.first, names.size() > 1 ? "s" : "",
                           fmt::join(std::span(names).first(shown), "', '"),
                           shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "", fault.second);
  }
  const std::vector<std::string> cut = find_cut(graph, opaque_outputs);
  if (cut.empty()) unsupported("{}\nExport the model again without them.", message);
  unsupported("{}\nTo run the part before them, read the model, call graph.cut(outputs=[{}]), and load that graph.",
              message, fmt::join(cut, ", "));
}

}  // namespace tercel::runtime
