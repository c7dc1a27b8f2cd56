#include "formats/onnx/ordering.h"

#include <algorithm>
#include <queue>
#include <unordered_map>
#include <unordered_set>

namespace tercel::onnx {
namespace {

struct Expansion {
  std::size_t nodes = 0;
  std::size_t bytes = 0;  // of their names and settings
  int depth = 0;
};

class ExpansionMeter {
 public:
  explicit ExpansionMeter(const ModelProto& model) : model_(model) {}

  Expansion measure(const GraphProto& graph, int depth) {
    if (const auto known = measured_.find(&graph); known != measured_.end()) {
      check_nesting(depth + known->second.depth);
      return known->second;
    }
    check_nesting(depth);
    Expansion total;
    const auto add = [&](const GraphProto& inner) {
      const Expansion part = measure(inner, depth + 1);
      total = {total.nodes + part.nodes, total.bytes + part.bytes, std::max(total.depth, part.depth + 1)};
      check_node_count(total.nodes);
    };
    for (const NodeProto& node : graph.nodes) {
      check_node_count(++total.nodes);
      total.bytes += node.name.size() + node.type.size();
      for (const std::string_view name : node.outputs) total.bytes += name.size() + sizeof(ir::Value);
      total.bytes += node.inputs.size() * sizeof(ir::ValueId);
      for (const auto& [name, subgraph] : node.subgraphs) add(*subgraph);
      if (const FunctionProto* function = model_.function_for(node)) add(function->body);
      check_memory(total.bytes, "the model, with its functions written out,");
    }
    return measured_[&graph] = total;
  }

 private:
  const ModelProto& model_;
  std::unordered_map<const GraphProto*, Expansion> measured_;
};

}  // namespace

void sort_nodes(std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, std::size_t> writers;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty() && !writers.emplace(name, i).second) invalid_model("two nodes write the tensor '{}'", name);
    }
  }
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    for (const auto* names : {&nodes[i].inputs, &nodes[i].captures}) {
      for (const std::string_view name : *names) {
        if (const auto writer = writers.find(name); writer != writers.end()) {
          readers[writer->second].push_back(i);
          ++waiting[i];
        }
      }
    }
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<NodeProto> sorted;
  sorted.reserve(nodes.size());
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const std::size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (waiting[i] == 0) continue;
    const NodeProto& node = nodes[i];
    invalid_model("the graph has a cycle, which node '{}' ({}) depends on",
                  node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name, node.type);
  }
  nodes = std::move(sorted);
}

std::vector<std::string_view> free_names(const GraphProto& graph) {
  std::unordered_set<std::string_view> seen = {""};
  for (const auto* values : {&graph.inputs, &graph.initializers}) {
    for (const ir::Value& value : *values) seen.insert(value.name);
  }
  std::vector<std::string_view> names;
  const auto read = [&](std::string_view name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const NodeProto& node : graph.nodes) {
    std::ranges::for_each(node.inputs, read);
    std::ranges::for_each(node.captures, read);
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ir::Value& output : graph.outputs) read(output.name);
  return names;
}

void check_expansion(const ModelProto& model) { ExpansionMeter(model).measure(model.graph, 0); }

}  // namespace tercel::onnx
