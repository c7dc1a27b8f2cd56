#include "tercel/inspect.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/ports.h"
#include "passes/passes.h"
#include "runtime/segment.h"

namespace tercel {
namespace {

int64_t stored_bytes(const ir::Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  int64_t bytes = 0;
  for (std::size_t id = 0; id < uses.size(); ++id) {
    if (uses[id] > 0 && graph.values[id].constant) bytes += graph.values[id].size_bytes();
  }
  return bytes;
}

void set_free_batch_to_one(ir::Graph& graph) {
  Shapes shapes;
  for (const ir::Port& port : graph.inputs) {
    Shape shape = graph[port.value].shape;
    if (shape.empty() || shape[0] != kFreeAxis) continue;
    shape[0] = 1;
    shapes[port.name] = shape;
  }
  if (!shapes.empty()) set_input_shapes(graph, shapes);
}

void count_macs(ir::Graph graph, Summary& summary) {
  const auto is_settled = [&](const ir::Node& node) {
    const auto is_known = [&](ir::ValueId id) {
      return id == ir::kAbsent || (graph[id].typed && is_static(graph[id].shape));
    };
    return node.op != nullptr && std::ranges::all_of(node.inputs, is_known) && runtime::can_be_planned(graph, node);
  };
  // Only the passes show which products of a Q/DQ file are on integers. They get the part that can be planned.
  std::vector<bool> unsettled(graph.values.size());
  const std::vector<int> uses = count_uses(graph);
  std::erase_if(graph.nodes, [&](const ir::Node& node) {
    const bool drop = !is_settled(node) || std::ranges::any_of(node.inputs, [&](ir::ValueId id) {
      return id != ir::kAbsent && unsettled[id];
    });
    for (const ir::ValueId id : node.outputs) unsettled[id] = drop;
    return drop;
  });
  graph.outputs.clear();
  const std::vector<int> settled_uses = count_uses(graph);
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.outputs) {
      if (settled_uses[id] < uses[id]) graph.outputs.push_back({graph[id].name, id});
    }
  }
  std::erase_if(graph.inputs, [&](const ir::Port& port) { return settled_uses[port.value] == 0; });
  optimize(graph);
  for (const ir::Node& node : graph.nodes) {
    if (!node.op->macs) continue;
    const ir::Call call(graph, node);
    const int64_t macs = node.op->macs(call);
    summary.macs += macs;
    if (!is_float(call.value(0).dtype) && !is_float(call.value(1).dtype)) summary.integer_macs += macs;
  }
}

}  // namespace

Summary inspect(const Graph& graph, const LoadOptions& options) {
  Graph shaped = graph;
  if (!options.shapes.empty()) shaped.reshape(options.shapes);
  Summary summary{.inputs = shaped.inputs(), .outputs = shaped.outputs()};
  for (const NodeInfo& node : shaped.nodes()) {
    ++summary.operators[node.type];
    if (!node.supported) summary.unsupported.push_back(node);
  }
  summary.weight_bytes = stored_bytes(shaped.representation());
  try {
    ir::Graph counted = shaped.representation();
    set_free_batch_to_one(counted);
    count_macs(std::move(counted), summary);
    const Model model = load(graph, options);
    summary.outputs = model.outputs();
    summary.plan = model.plan();
  } catch (const Error& error) {
    summary.problem = error.what();
  }
  return summary;
}

}  // namespace tercel
