#include "formats/onnx/converter.h"

#include "base/tensor.h"
#include "graph/evaluation.h"
#include "graph/inference.h"

namespace tercel::onnx {

Term NodeContext::stored(std::size_t index) const {
  if (!has(index)) invalid_model("input {} is missing", index);
  return term(stored_inputs[index]);
}

void NodeContext::set_input(std::size_t index, ValueId value) {
  stored_inputs.resize(std::max(stored_inputs.size(), index + 1), kAbsent);
  stored_inputs[index] = value;
}

Term NodeContext::integer(int64_t number) const { return term(graph.add_constant(make_scalar(number))); }

std::optional<Tensor> NodeContext::contents(ValueId value, int most_steps) const {
  if (graph[value].constant) return graph[value].constant;
  if (fully_known(graph[value])) return graph[value].derived;
  for (; notes.indexed < graph.nodes.size(); ++notes.indexed) {
    for (const ValueId output : graph.nodes[notes.indexed].outputs) notes.producers[output] = notes.indexed;
  }
  const auto found = notes.producers.find(value);
  if (most_steps == 0 || found == notes.producers.end()) return std::nullopt;
  const ir::Node& node = graph.nodes[found->second];
  if (node.op == nullptr || node.inputs.size() > 2 || node.outputs.size() > 1 ||
      (!node.op->selects() && node.op->kind != ir::Kind::kElementwise)) {
    return std::nullopt;
  }
  std::vector<Tensor> inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Tensor> known = contents(input, most_steps - 1);
    if (!known) return std::nullopt;
    inputs.push_back(*known);
  }
  return evaluate(graph, node, inputs)[0];
}

Tensor NodeContext::constant(std::size_t index) const {
  const std::optional<Tensor> known = contents(stored(index));
  if (!known) unsupported("input {} ('{}') must be a constant", index, stored(index).value().name);
  return *known;
}

int NodeContext::take_choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const int choice = attributes.choice(name, choices);
  attributes.erase(name);
  return choice;
}

Ints NodeContext::take_list(std::string_view name, std::size_t count, int64_t fallback) {
  Ints numbers = take(name, Ints(count, fallback));
  if (numbers.size() != count)
    invalid_model("'{}' must be {} numbers, but is [{}]", name, count, fmt::join(numbers, ", "));
  return numbers;
}

void NodeContext::move_to_input(std::string_view name, std::size_t index) {
  if (!attributes.has(name)) return;
  if (attributes.holds<float>(name)) {
    set_input(index, input(0).number(take(name, 0.F)));
  } else {
    set_input(index,
              graph.add_ints(attributes.holds<int64_t>(name) ? Ints{take_integer(name, 0)} : take(name, Ints{})));
  }
}

const Converters& all_converters() {
  static const auto* const kConverters = [] {
    auto* converters = new Converters;
    for (const auto add :
         {add_direct_converters, add_arithmetic_converters, add_normalization_converters, add_product_converters,
          add_attention_converters, add_indexing_converters, add_spatial_converters, add_recurrent_converters,
          add_control_converters, add_quantized_converters}) {
      add(*converters);
    }
    return converters;
  }();
  return *kConverters;
}

ValueIds convert(const Converter& converter, NodeContext& node) {
  node.notes.indexed = std::min(node.notes.indexed, node.graph.nodes.size());  // a refusal takes nodes back
  const bool takes_sequence = node.type.starts_with("Sequence") || node.type == "ConcatFromSequence";
  for (std::size_t i = 0; i < node.stored_inputs.size(); ++i) {
    if (node.notes.sequences.contains(node.stored_inputs[i]) && (i > 0 || !takes_sequence)) {
      unsupported("input {} is a sequence, which only the operators on sequences take", i);
    }
  }
  ValueIds outputs = converter(node);
  for (const auto& [name, value] : node.attributes) unsupported("the attribute '{}' is not supported", name);
  return outputs;
}

Converter in_float32(Converter converter) {
  return [converter = std::move(converter)](NodeContext& node) {
    const bool half = node.stored(0).dtype() == DType::kFloat16;
    for (ValueId& input : node.stored_inputs) {
      if (input != kAbsent && node.graph[input].dtype == DType::kFloat16)
        input = node.term(input).cast(DType::kFloat32);
    }
    ValueIds outputs = converter(node);
    for (ValueId& output : outputs) {
      if (half && node.graph[output].dtype == DType::kFloat32) output = node.term(output).cast(DType::kFloat16);
    }
    return outputs;
  };
}

Term as_float(const NodeContext& node, Term value) {
  const auto found = node.notes.as_float.find(value);
  return found != node.notes.as_float.end() ? node.term(found->second) : value.cast(DType::kFloat32);
}

}  // namespace tercel::onnx
