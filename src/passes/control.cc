// Settles what the shapes of a graph's inputs decide: which branch an If takes, how many steps a Loop has, and
// lengths that follow from constants.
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

class Settler {
 public:
  Settler(Graph& graph, std::vector<bool> to_fold) : graph_(graph), to_fold_(std::move(to_fold)) {}

  void place(const Node& node) {
    in_context([&] { return describe(node); },
               [&] {
                 if ((node.is("If") && take_branch(node)) || (node.is("Loop") && unroll(node))) return;
                 graph_.add_node(node);
                 if (node.output() < std::ssize(to_fold_) && to_fold_[node.output()] && fold_in_place(graph_, node)) {
                   graph_.nodes.pop_back();
                 }
               });
  }

 private:
  // Adds the nodes of a subgraph, and returns its outputs. `ids` are the graph's values for its constants, once they
  // exist.
  ValueIds write_out(const Graph& subgraph, const ValueIds& arguments, ValueIds& ids) {
    ids.resize(subgraph.values.size(), kAbsent);
    for (std::size_t i = 0; i < arguments.size(); ++i) ids[subgraph.inputs[i].value] = arguments[i];
    const auto read = [&](ValueId& id) {
      if (id != kAbsent) id = ids[id] = ids[id] == kAbsent ? graph_.add_value(subgraph[id]) : ids[id];
    };
    for (Node node : subgraph.nodes) {
      --budget_;
      std::ranges::for_each(node.inputs, read);
      for (ValueId& id : node.outputs) id = ids[id] = graph_.add_value(subgraph[id]);
      place(node);
    }
    ValueIds outputs;
    for (const Port& port : subgraph.outputs) read(outputs.emplace_back(port.value));
    return outputs;
  }

  bool give(const Node& node, const ValueIds& results) {
    for (std::size_t i = 0; i < node.outputs.size(); ++i) graph_.add("Identity", {results[i]}, {}, node.outputs[i]);
    return true;
  }

  bool take_branch(const Node& node) {
    const std::optional<Graph> branch = chosen_branch({graph_, node});
    if (!branch) return false;
    types_from_branch({graph_, node}, *branch);
    ValueIds ids;
    return give(node, write_out(*branch, {node.inputs.begin() + 1, node.inputs.end()}, ids));
  }

  std::optional<int64_t> known_number(ValueId id) const {
    const Value& value = graph_[id];
    if (!fully_known(value) || element_count(value.shape) != 1) return std::nullopt;
    return to_vector<int64_t>(value.constant.value_or(value.derived.value_or(Tensor())))[0];
  }

  // Adds nothing unless the loop is known to end, and soon.
  bool unroll(const Node& node) {
    const Graph& body = *node.attributes.get<std::shared_ptr<const Graph>>("body");
    const auto carried = static_cast<std::size_t>(node.attributes.get<int64_t>("carried"));
    const std::optional<int64_t> steps = known_number(node.inputs[0]);
    const std::size_t node_count = graph_.nodes.size();
    ValueIds state = node.inputs;
    ValueIds ids;
    std::vector<ValueIds> collected(node.outputs.size());
    int64_t step = 0;
    const auto has_ended = [&] { return step >= steps || known_number(state[1]) == 0; };
    for (; steps && !has_ended() && known_number(state[1]) && --budget_ > 0; ++step) {
      state[0] = graph_.add_constant(make_scalar(step));
      state[1] = graph_.add_constant(make_scalar(true));
      const ValueIds results = write_out(body, state, ids);
      std::copy_n(results.begin(), 1 + carried, state.begin() + 1);
      for (std::size_t i = carried; i < collected.size(); ++i) {
        collected[i].push_back(graph_.add("Unsqueeze", {results[1 + i], graph_.add_ints({0})}));
      }
    }
    if (step == 0 || !has_ended()) {
      graph_.nodes.resize(node_count);
      return false;
    }
    ValueIds results;
    for (std::size_t i = 0; i < collected.size(); ++i) {
      results.push_back(i < carried ? state[2 + i] : graph_.add("Concat", collected[i], {{"axis", 0}}));
    }
    return give(node, results);
  }

  Graph& graph_;
  std::vector<bool> to_fold_;
  int64_t budget_ = 30'000;  // of nodes, for all loops together
};

}  // namespace

void settle_shapes(Graph& graph) {
  if (std::ranges::none_of(graph.nodes,
                           [&](const Node& node) { return has_subgraphs(node) || has_free_axis(graph, node); }))
    return;
  const std::vector<bool> to_fold = find_values_to_fold(graph);
  if (std::ranges::count(to_fold, true) == 0 && std::ranges::none_of(graph.nodes, has_subgraphs)) return;
  Settler settler(graph, to_fold);
  for (const Node& node : std::exchange(graph.nodes, {})) {
    graph.origin = node.name;
    settler.place(node);
  }
  remove_unused(graph);
}

}  // namespace tercel::ir
