// Models saved in float16 run in float32.
#include "passes/passes.h"

namespace tercel::ir {
namespace {

bool is_half(const Value& value) { return value.typed && value.dtype == DType::kFloat16; }

void widen_value(Value& value) {
  if (!is_half(value)) return;
  value.dtype = DType::kFloat32;
  if (value.constant) value.constant = cast(*value.constant, DType::kFloat32);
}

void widen_node(Node& node) {
  if (node.is("Cast") && node.attributes.get<std::string>("to") == "float16") node.attributes.set("to", "float32");
  for (const auto& [name, attribute] : Attributes(node.attributes)) {
    if (const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute)) {
      auto widened = std::make_shared<Graph>(**subgraph);
      std::ranges::for_each(widened->values, widen_value);
      std::ranges::for_each(widened->nodes, widen_node);
      node.attributes.set(name, std::shared_ptr<const Graph>(widened));
    }
  }
}

}  // namespace

void widen_float16(Graph& graph) {
  if (std::ranges::none_of(graph.values, is_half)) return;
  std::vector<Port*> half_outputs;
  for (Port& port : graph.outputs) {
    if (is_half(graph[port.value])) half_outputs.push_back(&port);
  }
  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  const std::size_t old_values = graph.values.size();
  for (Port& port : graph.inputs) {  // a new value takes the caller's halves, and the old one their cast
    if (!is_half(graph[port.value])) continue;
    graph.origin = port.name;
    const ValueId widened = std::exchange(port.value, graph.add_value(graph[port.value]));
    graph.add("Cast", {port.value}, {{"to", "float32"}}, widened);
  }
  for (std::size_t id = 0; id < old_values; ++id) widen_value(graph.values[id]);
  for (Node& node : nodes) {
    widen_node(node);
    graph.add_node(std::move(node));
  }
  for (Port* port : half_outputs) {
    graph.origin = port->name;
    port->value = graph.add("Cast", {port->value}, {{"to", "float16"}});
  }
}

}  // namespace tercel::ir
