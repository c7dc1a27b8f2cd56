#include "passes/rewriter.h"

#include <algorithm>

namespace tercel::ir {

void Rewriter::run(Graph& graph, const std::vector<Rule>& rules) {
  Rewriter rewriter(graph);
  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  rewriter.record_new_nodes(false);
  const auto follow = [&](ValueId& value) {
    if (value != kAbsent && rewriter.replacements_[value] != kAbsent) value = rewriter.replacements_[value];
  };
  for (Node& node : nodes) {
    std::ranges::for_each(node.inputs, follow);
    graph.origin = node.name;
    const bool taken =
        in_context([&] { return describe(node); },
                   [&] { return std::ranges::any_of(rules, [&](const Rule& rule) { return rule(rewriter, node); }); });
    rewriter.record_new_nodes(true);
    if (taken) {
      rewriter.release(node.inputs);
    } else {
      graph.nodes.push_back(std::move(node));
      rewriter.record_new_nodes(false);
    }
  }
  for (Port& port : graph.outputs) follow(port.value);
  remove_unused(graph);
}

void Rewriter::record_new_nodes(bool count_their_inputs) {
  uses_.resize(graph_.values.size());
  producers_.resize(graph_.values.size());
  replacements_.resize(graph_.values.size(), kAbsent);
  for (; recorded_ < graph_.nodes.size(); ++recorded_) {
    const Node& node = graph_.nodes[recorded_];
    for (const ValueId output : node.outputs) producers_[output] = &node;
    for (const ValueId input : node.inputs) {
      if (input != kAbsent && count_their_inputs) ++uses_[input];
    }
  }
}

// Takes one use from each value, and from the inputs of any node that is left without readers.
void Rewriter::release(ValueIds values) {
  while (!values.empty()) {
    const ValueId value = values.back();
    values.pop_back();
    if (value == kAbsent || --uses_[value] != 0 || producers_[value] == nullptr) continue;
    const Node& node = *producers_[value];
    if (node.outputs.size() == 1) values.insert(values.end(), node.inputs.begin(), node.inputs.end());
  }
}

const Node* Rewriter::producer(ValueId value, std::string_view type) const {
  const Node* node = value != kAbsent && value < std::ssize(producers_) ? producers_[value] : nullptr;
  return node != nullptr && (type.empty() || node->is(type)) ? node : nullptr;
}

const Node* Rewriter::sole_producer(ValueId value, std::string_view type) const {
  const Node* node = producer(value, type);
  return node != nullptr && uses_[value] == 1 && node->outputs.size() == 1 ? node : nullptr;
}

bool Rewriter::replace(ValueId value, ValueId replacement) {
  record_new_nodes(true);
  replacements_[value] = replacement;
  uses_[replacement] += std::exchange(uses_[value], 0);
  return true;
}

ValueIds Rewriter::add_copy(const Node& node, ValueIds inputs, std::optional<ValueId> model) {
  Node copy = node;
  copy.inputs = std::move(inputs);
  for (ValueId& output : copy.outputs) output = graph_.add_value_like(model.value_or(output));
  return graph_.add_node(std::move(copy)).outputs;
}

bool Rewriter::replace_all(const Node& node, const ValueIds& replacements) {
  for (std::size_t i = 0; i < replacements.size(); ++i) replace(node.outputs[i], replacements[i]);
  return true;
}

const Tensor& Rewriter::transposed(ValueId matrix) {
  const auto [entry, is_new] = transposed_.try_emplace(matrix);
  if (is_new) entry->second = transpose(graph_[matrix].constant.value(), {1, 0});
  return entry->second;
}

std::optional<float> constant_number(const Value& value) {
  if (!value.constant || value.dtype != DType::kFloat32 || value.constant->size() != 1) return std::nullopt;
  return value.constant->values<float>()[0];
}

bool is_plain_float(const Call& call) {
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.has(i) && call.value(i).quantization) return false;
  }
  return call.output().dtype == DType::kFloat32;
}

}  // namespace tercel::ir
