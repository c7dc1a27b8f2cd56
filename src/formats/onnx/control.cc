// If and Loop, and the sequences whose lengths are known before the model runs.
#include "base/tensor.h"
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

ValueIds add_with_subgraphs(NodeContext& node, ValueIds inputs) {
  inputs.insert(inputs.end(), node.captured.begin(), node.captured.end());
  node.stored_inputs = std::move(inputs);
  return convert_directly(node);
}

// A branch that is not taken need not be valid, and exporters rely on that.
ValueIds convert_if(NodeContext& node) {
  const std::optional<Tensor> condition = node.contents(node.input(0));
  std::vector<std::string> reasons;
  std::optional<ErrorKind> refusal;
  for (const int truth : {1, 0}) {
    const std::string_view name = truth == 1 ? "then_branch" : "else_branch";
    try {
      node.attributes.set(name, std::make_shared<const ir::Graph>(node.subgraph(name, {})));
    } catch (const Error& error) {
      const bool needed =
          condition ? to_vector<int>(*condition) == std::vector{truth} : error.kind() != ErrorKind::kInvalidModel;
      if (error.kind() == ErrorKind::kLimit) throw;
      if (needed || (!refusal && !reasons.empty())) refusal = error.kind();
      reasons.emplace_back(error.what());
      node.attributes.set(name, std::string(error.what()));
    }
  }
  if (refusal) fail(*refusal, "{}", fmt::join(reasons, "; "));
  return add_with_subgraphs(node, {node.input(0)});
}

ValueIds convert_loop(NodeContext& node) {
  ValueIds inputs = {node.has(0) ? node.input(0) : node.integer(kMaxElements),
                     node.has(1) ? node.input(1) : node.integer(1).cast(DType::kBool)};
  std::vector<ir::Value> parameters = {{.typed = true, .dtype = DType::kInt64}, {.typed = true, .dtype = DType::kBool}};
  for (std::size_t i = 2; i < node.stored_inputs.size(); ++i) {
    const Term start = node.input(i);
    inputs.push_back(start);
    parameters.push_back({.typed = true, .dtype = start.dtype(), .shape = Shape(start.rank(), kFreeAxis)});
  }
  ir::Graph body = node.subgraph("body", parameters);
  // With no condition given, the body's own is ignored.
  if (!node.has(1) && !body.outputs.empty()) body.outputs[0].value = body.inputs[1].value;
  node.attributes.set("body", std::make_shared<const ir::Graph>(std::move(body)));
  node.attributes.set("carried", std::ssize(inputs) - 2);
  return add_with_subgraphs(node, inputs);
}

ValueIds sequence_in(const NodeContext& node) {
  const auto found = node.notes.sequences.find(node.stored(0));
  if (found == node.notes.sequences.end()) unsupported("input 0 is not a sequence that the model itself has made");
  return found->second;
}

ValueIds add_sequence(NodeContext& node, ValueIds elements) {
  constexpr std::size_t kMaxLength = 4096;
  if (elements.size() > kMaxLength) unsupported("a sequence of more than {} tensors is not supported", kMaxLength);
  const ValueId length = node.integer(std::ssize(elements));
  node.notes.sequences[length] = std::move(elements);
  return {length};
}

// The position that an input gives, counted from the front; it may be up to `last`.
int64_t position_in(const NodeContext& node, std::size_t index, int64_t length, int64_t last) {
  const Ints given = node.has(index) ? to_vector<int64_t>(node.constant(index)) : Ints{last};
  if (given.size() != 1 || given[0] < -length || given[0] > last || last < 0) {
    invalid_model("a sequence of {} tensors has no position {}", length, fmt::join(given, ", "));
  }
  return given[0] < 0 ? given[0] + length : given[0];
}

ValueIds convert_sequence_construct(NodeContext& node) {
  node.attributes.erase("dtype");
  ValueIds elements;
  for (std::size_t i = 0; i < node.stored_inputs.size(); ++i) elements.push_back(node.input(i));
  return add_sequence(node, elements);
}

ValueIds convert_sequence_at(NodeContext& node) {
  const ValueIds elements = sequence_in(node);
  return {elements[position_in(node, 1, std::ssize(elements), std::ssize(elements) - 1)]};
}

ValueIds convert_sequence_insert(NodeContext& node) {
  ValueIds elements = sequence_in(node);
  elements.insert(elements.begin() + position_in(node, 2, std::ssize(elements), std::ssize(elements)), node.input(1));
  return add_sequence(node, elements);
}

ValueIds convert_sequence_erase(NodeContext& node) {
  ValueIds elements = sequence_in(node);
  elements.erase(elements.begin() + position_in(node, 1, std::ssize(elements), std::ssize(elements) - 1));
  return add_sequence(node, elements);
}

ValueIds convert_concat_from_sequence(NodeContext& node) {
  const auto axis = static_cast<int>(std::clamp<int64_t>(node.take_integer("axis", 0), -kMaxRank - 1, kMaxRank));
  const Ints added = node.take_flag("new_axis") ? Ints{axis} : Ints{};
  std::vector<Term> parts;
  for (const ValueId element : sequence_in(node)) parts.push_back(node.term(element).unsqueeze(added));
  return {Term::concat(parts, axis)};
}

// The number of parts is that for today's length. Split refuses another length if it would make a different number.
ValueIds convert_split_to_sequence(NodeContext& node) {
  const Term x = node.input(0);
  const int axis = node.take_axis(0);
  const bool squeezes = !node.take_flag("keepdims", true) && !node.has(1);
  int64_t count = node.has(1) ? element_count(node.input(1).value().shape) : 0;
  if (!node.has(1) || node.rank(1) == 0) {
    const int64_t size = node.has(1) ? to_vector<int64_t>(node.constant(1))[0] : 1;
    if (size < 1 || size > kMaxElements) invalid_model("the parts cannot have the length {}", size);
    count = x.value().shape[axis] == kFreeAxis ? kFreeAxis : divide_up(x.value().shape[axis], size);
    const Term whole = x.ints({size});
    const Term others = whole.apply("Expand", {x.ints({std::max<int64_t>(count - 1, 0)})});
    node.set_input(1, Term::concat({others, (x.length(axis) - (count - 1) * size).apply("Min", {whole})}));
  }
  if (count < 1 || count > 4096) unsupported("the number of parts must be fixed, and from 1 to 4096");
  node.type = "Split";
  node.stored_inputs = {x, node.input(1).cast(DType::kInt64)};
  node.output_count = count;
  node.attributes.set("axis", axis);
  ValueIds parts = convert_directly(node);
  for (ValueId& part : parts) part = node.term(part).squeeze(squeezes ? Ints{axis} : Ints{});
  return add_sequence(node, parts);
}

}  // namespace

void add_control_converters(Converters& converters) {
  converters.insert(
      {{"ConcatFromSequence", convert_concat_from_sequence},
       {"If", convert_if},
       {"Loop", convert_loop},
       {"SequenceAt", convert_sequence_at},
       {"SequenceConstruct", convert_sequence_construct},
       {"SequenceEmpty", convert_sequence_construct},
       {"SequenceErase", convert_sequence_erase},
       {"SequenceInsert", convert_sequence_insert},
       {"SequenceLength", [](NodeContext& node) { return ValueIds{node.integer(std::ssize(sequence_in(node)))}; }},
       {"SplitToSequence", convert_split_to_sequence}});
}

}  // namespace tercel::onnx
