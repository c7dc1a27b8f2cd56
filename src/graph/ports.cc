#include "graph/ports.h"

#include "graph/operator.h"
#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

constexpr int kUnseen = -1;

// For each value of four axes, which axis holds channels. Window operators know, and tell their neighbours.
std::vector<int> find_channel_axes(const Graph& graph) {
  std::vector<int> axes(graph.values.size(), kUnseen);
  const auto is_image = [&](ValueId id) { return graph[id].typed && graph[id].rank() == 4 && !graph[id].constant; };
  const auto spread = [&](const Node& node) {
    if (node.op == nullptr || node.inputs.empty() || !is_image(node.output())) return;
    int& output = axes[node.output()];
    if (is_window_operator(node)) {
      axes[node.inputs[0]] = output = channels_last(node) ? 3 : 1;
      return;
    }
    const bool keeps_axes = node.op->kind == Kind::kElementwise || node.op->kind == Kind::kSelection ||
                            node.is("Reinterpret") || node.is("Identity") || node.is("Cast") || node.is("Resize") ||
                            node.is("Softmax") || node.type().starts_with("Reduce");
    const Ints permutation =
        node.is("Transpose") ? node.attributes.get("perm", Ints{3, 2, 1, 0}) : identity_permutation(4);
    for (const int i : data_inputs(node)) {
      const ValueId id = node.inputs[i];
      if (!is_image(id) || !(keeps_axes || graph[id].shape == graph[node.output()].shape)) continue;
      if (axes[id] == kUnseen && output != kUnseen) axes[id] = static_cast<int>(permutation[output]);
      if (output == kUnseen && axes[id] != kUnseen) output = static_cast<int>(inverse(permutation)[axes[id]]);
    }
  };
  std::for_each(graph.nodes.rbegin(), graph.nodes.rend(), spread);
  std::for_each(graph.nodes.begin(), graph.nodes.end(), spread);
  return axes;
}

// For each value, whether it is the result of a Softmax or Sigmoid, perhaps rearranged or converted.
std::vector<bool> find_probabilities(const Graph& graph) {
  std::vector<bool> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.op == nullptr || node.inputs.empty()) continue;
    const bool keeps_numbers = node.op->kind == Kind::kView || node.is("Transpose") || node.is("Cast") ||
                               node.is("Quantize") || node.is("Dequantize") || node.is("Reinterpret");
    found[node.output()] = node.is("Softmax") || node.is("Sigmoid") || (keeps_numbers && found[node.inputs[0]]);
  }
  return found;
}

}  // namespace

std::vector<TensorInfo> describe_ports(const Graph& graph, const std::vector<Port>& ports) {
  const std::vector<int> channel_axes = find_channel_axes(graph);
  std::vector<TensorInfo> infos;
  const std::vector<bool> probabilities = find_probabilities(graph);
  for (const Port& port : ports) {
    const ValueId id = port.value;
    const char* layout = channel_axes[id] == 1 ? "NCHW" : channel_axes[id] == 3 ? "NHWC" : "";
    infos.push_back(
        {port.name, graph[id].shape, graph[id].dtype, layout, graph[id].quantization, port.aliases, probabilities[id]});
  }
  return infos;
}

void dequantize_outputs(Graph& graph) {
  for (Port& port : graph.outputs) {
    graph.origin = port.name;
    if (graph[port.value].quantization) port.value = graph.add("Dequantize", {port.value});
  }
}

}  // namespace tercel::ir
