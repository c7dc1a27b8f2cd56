// Settles what the shapes of a graph's inputs decide: which branch an If takes, and lengths that follow from constants.
#include "graph/operators/control.h"

#include "graph/evaluation.h"
#include "graph/inference.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

bool has_free_axis(const Graph& graph, const Node& node) {
  return std::ranges::any_of(node.outputs, [&](ValueId id) { return !is_static(graph[id].shape); });
}

// The nodes that a free axis depends on, where that depends on no input, as in the NonZero of a constant.
std::vector<bool> find_values_to_fold(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const Port& port : graph.inputs) varies[port.value] = true;
  for (const Node& node : graph.nodes) {
    const bool reads_data = std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kAbsent && varies[id]; });
    for (const ValueId id : node.outputs) varies[id] = (reads_data && !fully_known(graph[id])) || node.is("Loop");
  }
  std::vector<bool> wanted(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_wanted = [&](ValueId id) { return !varies[id] && (wanted[id] || !is_static(graph[id].shape)); };
    if (std::ranges::none_of(node->outputs, is_wanted)) continue;
    for (const ValueId id : node->outputs) wanted[id] = true;
    for (const ValueId id : node->inputs) {
      if (id != kAbsent) wanted[id] = true;
    }
  }
  return wanted;
}

bool fold_in_place(Graph& graph, const Node& node) {
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent && !fully_known(graph[id])) return false;
    inputs.push_back(id == kAbsent ? Tensor() : graph[id].constant.value_or(graph[id].derived.value_or(Tensor())));
  }
  std::vector<Tensor> results = evaluate(graph, node, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    graph[node.outputs[i]].shape = results[i].shape();
    graph[node.outputs[i]].constant = std::move(results[i]);
  }
  return true;
}

// The nodes of `branch`, with their values moved into `graph`, that stand for the If `node`.
std::vector<Node> nodes_of_branch(Graph& graph, const Node& node, const Graph& branch) {
  ValueIds ids(branch.values.size(), kAbsent);
  for (std::size_t i = 0; i < branch.inputs.size(); ++i) ids[branch.inputs[i].value] = node.inputs[i + 1];
  const auto move_in = [&](ValueId& id) {
    if (id == kAbsent) return;
    if (ids[id] == kAbsent) ids[id] = graph.add_value(branch[id]);
    id = ids[id];
  };
  std::vector<Node> nodes(branch.nodes.begin(), branch.nodes.end());
  for (Node& inner : nodes) {
    std::ranges::for_each(inner.inputs, move_in);
    std::ranges::for_each(inner.outputs, move_in);
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    ValueId result = branch.outputs[i].value;
    move_in(result);
    nodes.push_back({&operator_named("Identity"), node.name, {result}, {node.outputs[i]}});
  }
  return nodes;
}

}  // namespace

void settle_shapes(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return node.is("If") || has_free_axis(graph, node); }))
    return;
  const std::vector<bool> to_fold = find_values_to_fold(graph);
  if (std::ranges::count(to_fold, true) == 0 && std::ranges::none_of(graph.nodes, has_subgraphs)) return;
  std::deque<Node> waiting = std::exchange(graph.nodes, {});
  while (!waiting.empty()) {
    const Node node = std::move(waiting.front());
    waiting.pop_front();
    in_context([&] { return describe(node); },
               [&] {
                 if (const auto branch = node.is("If") ? chosen_branch({graph, node}) : std::nullopt) {
                   types_from_branch({graph, node}, *branch);
                   const std::vector<Node> inner = nodes_of_branch(graph, node, *branch);
                   waiting.insert(waiting.begin(), inner.begin(), inner.end());
                   return;
                 }
                 graph.add_node(node);
                 if (node.output() < std::ssize(to_fold) && to_fold[node.output()] && fold_in_place(graph, node)) {
                   graph.nodes.pop_back();
                 }
               });
  }
  remove_unused(graph);
}

}  // namespace tercel::ir
