#include "graph/graph.h"

#include <algorithm>
#include <ranges>

#include "base/tensor.h"
#include "graph/inference.h"
#include "graph/operator.h"
#include "graph/quantization.h"

namespace tercel::ir {

std::string_view Node::type() const { return op != nullptr ? op->name : opaque_type; }

ValueId Graph::add_value(Value value) {
  if (value.typed) {
    element_count(value.shape);
    check_quantization(value);
  }
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_input(const std::string& name, DType dtype, Shape shape, std::optional<Quantization> quantization) {
  const ValueId id = add_value({.name = name,
                                .typed = true,
                                .dtype = dtype,
                                .shape = std::move(shape),
                                .quantization = std::move(quantization)});
  inputs.push_back({name, id});
  return id;
}

ValueId Graph::add_constant(Tensor tensor, std::optional<Quantization> quantization) {
  Value value{.typed = true, .dtype = tensor.dtype(), .shape = tensor.shape(), .quantization = std::move(quantization)};
  value.constant = std::move(tensor);
  return add_value(std::move(value));
}

ValueId Graph::add_ints(const Ints& numbers) { return add_constant(make_tensor(numbers)); }

ValueId Graph::add_scalar(float number) { return add_constant(make_scalar(number)); }

ValueId Graph::add_value_like(ValueId model) {
  return add_value({.dtype = values[model].dtype, .quantization = values[model].quantization});
}

Node& Graph::add_node(Node node) {
  if (nodes.size() >= kMaxNodes) fail(ErrorKind::kLimit, "the model has more than {} nodes, the limit", kMaxNodes);
  if (node.name.empty()) node.name = origin;
  while (!node.inputs.empty() && node.inputs.back() == kAbsent) node.inputs.pop_back();
  infer(*this, node);
  return nodes.emplace_back(std::move(node));
}

ValueId Graph::add(std::string_view type, ValueIds node_inputs, Attributes attributes, ValueId output) {
  if (output == kAbsent) output = add_value({});
  add_node({.op = &operator_named(type),
            .inputs = std::move(node_inputs),
            .outputs = {output},
            .attributes = std::move(attributes)});
  return output;
}

ValueId Graph::add_alike(std::string_view type, ValueIds node_inputs, Attributes attributes) {
  const ValueId output = add_value_like(node_inputs.front());
  return add(type, std::move(node_inputs), std::move(attributes), output);
}

ValueId Graph::add_reshape(ValueId input, const Shape& shape) {
  if (values[input].shape == shape) return input;
  return add_alike("Reshape", {input, add_ints(shape)}, {{"allowzero", 1}});
}

ValueId Graph::add_transpose(ValueId input, const Ints& permutation) {
  if (std::ranges::is_sorted(permutation)) return input;
  const ValueId output = add_value_like(input);
  if (auto& quantization = values[output].quantization; quantization && quantization->per_axis()) {
    quantization->axis = static_cast<int>(inverse(permutation)[quantization->axis]);
  }
  return add("Transpose", {input}, {{"perm", permutation}}, output);
}

std::string describe(const Node& node) { return fmt::format("node '{}' ({})", node.name, node.type()); }

std::vector<int> count_uses(const Graph& graph) {
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (input != kAbsent) ++uses[input];
    }
  }
  for (const Port& port : graph.outputs) ++uses[port.value];
  return uses;
}

void remove_unused(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& port : graph.outputs) needed[port.value] = true;
  std::deque<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId output) { return needed[output]; })) continue;
    for (const ValueId input : node->inputs) {
      if (input != kAbsent) needed[input] = true;
    }
    kept.push_front(std::move(*node));
  }
  graph.nodes = std::move(kept);
  for (std::size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].constant.reset();
  }
}

}  // namespace tercel::ir
