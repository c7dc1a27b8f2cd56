#include "tercel/inspect.h"

#include <algorithm>

#include "graph/constant_bytes.h"
#include "graph/inference.h"
#include "graph/ports.h"
#include "graph/task.h"
#include "passes/passes.h"
#include "runtime/segment.h"

namespace tercel {
namespace {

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

std::vector<LayerInfo> outline(const Graph& graph) {
  const ir::Graph& own = graph.representation();
  std::vector<LayerInfo> layers;
  std::map<ir::ValueId, std::size_t> makers;
  for (const ir::Port& port : own.inputs) {
    makers[port.value] = layers.size();
    layers.push_back({port.name, "Input", {}, {port.name}, own[port.value].shape, own[port.value].dtype});
  }
  int main_rank = 0;
  for (const ir::Node& node : own.nodes) {
    std::vector<std::size_t> sources;
    for (const ir::ValueId id : node.inputs) {
      if (makers.contains(id)) sources.push_back(makers[id]);
    }
    if (sources.empty()) continue;
    // Quantization surrounds a layer, an input or an output with conversions, and with factors for its channels.
    const bool converts = node.is("Quantize") || node.is("Dequantize") || node.is("Reinterpret") || node.is("Cast");
    const bool joins_source = converts && layers.back().name != node.name;
    if (layers.back().name != node.name && !converts) {
      layers.push_back({.name = node.name});
      main_rank = 0;
    }
    const std::size_t position = joins_source ? sources[0] : layers.size() - 1;
    LayerInfo& layer = layers[position];
    const int rank = converts ? 0 : node.is("Mul") ? 1 : node.op != nullptr && node.op->macs ? 3 : 2;
    if (rank > main_rank) {
      main_rank = rank;
      layer.type = node.type();
      layer.dtype = own[node.inputs[0] == ir::kAbsent ? node.inputs.back() : node.inputs[0]].dtype;
    }
    for (const std::size_t source : sources) {
      if (source != position && std::ranges::count(layer.sources, source) == 0) layer.sources.push_back(source);
    }
    for (const ir::ValueId id : node.outputs) {
      makers[id] = position;
      layer.shape = own[id].shape;
      if (!own[id].name.empty()) layer.tensors.push_back(own[id].name);
    }
  }
  return layers;
}

Summary inspect(const Graph& graph, const LoadOptions& options) {
  Graph shaped = graph;
  if (!options.shapes.empty()) shaped.reshape(options.shapes);
  Summary summary{.inputs = shaped.inputs(), .outputs = shaped.outputs()};
  ir::Graph needed = shaped.representation();
  remove_unused(needed);
  for (const NodeInfo& node : Graph(needed).nodes()) {
    ++summary.operators[node.type];
    if (!node.supported) summary.unsupported.push_back(node);
  }
  summary.weight_bytes = constant_bytes(needed);
  summary.preprocess = needed.preprocess;
  summary.labels = needed.labels;
  summary.task = task_of(needed);
  try {
    set_free_batch_to_one(needed);
    count_macs(std::move(needed), summary);
    const Model model = load(graph, options);
    summary.outputs = model.outputs();
    summary.plan = model.plan();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kDevice) throw;
    summary.problem = error.what();
  }
  return summary;
}

}  // namespace tercel
