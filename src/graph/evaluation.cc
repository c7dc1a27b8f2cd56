#include "graph/evaluation.h"

#include "base/strided.h"
#include "graph/inference.h"
#include "graph/operator.h"
#include "graph/quantization.h"

namespace tercel::ir {
namespace {

void run_copies(const Call& call, std::span<Tensor> outputs) {
  const auto size = static_cast<int64_t>(size_of(outputs[0].dtype()));
  const auto in_bytes = [&](Ints strides) {
    for (int64_t& stride : strides) stride *= size;
    return strides;
  };
  const Tensor zero = outputs[0].dtype() == call.output().dtype ? stored_zero(call.output()) : make_scalar(0.F);
  for (const Copy& copy : call.node().op->copies(call)) {
    if (element_count(copy.shape) == 0) continue;
    const Tensor& source = call.has(copy.input) ? call.tensor(copy.input) : zero;
    copy_strided(bytes_of(source) + copy.source_offset * size, in_bytes(copy.source_strides),
                 bytes_of(outputs[copy.output]) + copy.target_offset * size, in_bytes(copy.target_strides), copy.shape,
                 size);
  }
}

// A selection may skip the way through real numbers, and stay exact for any scale, if no number changes its meaning.
bool works_on_stored_numbers(const Call& call) {
  const Node& node = call.node();
  if (node.is("Transpose")) {  // scales follow their axis
    const auto& before = call.value(0).quantization;
    const auto& after = call.output().quantization;
    if (before && after && before->per_axis() && before->scale == after->scale &&
        before->zero_point == after->zero_point && call.value(0).dtype == call.output().dtype) {
      const Ints permutation = call.attributes().get("perm", Ints{});
      return !permutation.empty() && permutation[after->axis] == before->axis;
    }
  }
  return node.op->kind == Kind::kStored || (node.op->selects() && stored_alike(call));
}

// Makes the node a graph of its own, in which all its inputs are constants, and so all that can be known is.
std::vector<Tensor> infer_and_evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                       const Checkpoint& checkpoint) {
  Graph alone;
  Node copy = node;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] != kAbsent) copy.inputs[i] = alone.add_constant(inputs[i], graph[node.inputs[i]].quantization);
  }
  for (ValueId& output : copy.outputs) {
    alone.values.push_back(graph[output]);
    output = static_cast<ValueId>(alone.values.size() - 1);
  }
  try {
    infer_types(alone, copy);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    invalid_argument("for these inputs, {}", error.what());
  }
  return evaluate_as_typed(alone, copy, inputs, checkpoint);
}

}  // namespace

std::vector<Tensor> evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                             const Checkpoint& checkpoint) {
  bool settled = std::ranges::all_of(node.outputs, [&](ValueId id) { return is_static(graph[id].shape); });
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    settled = settled && (node.inputs[i] == kAbsent || graph[node.inputs[i]].shape == inputs[i].shape());
  }
  if (settled) return evaluate_as_typed(graph, node, inputs, checkpoint);
  return infer_and_evaluate(graph, node, inputs, checkpoint);
}

std::vector<Tensor> evaluate_as_typed(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                      const Checkpoint& checkpoint) {
  const Operator& op = *node.op;
  const bool stored = works_on_stored_numbers(Call(graph, node));
  std::vector<Tensor> operands(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < operands.size() && !stored; ++i) {
    if (node.inputs[i] != kAbsent) operands[i] = real_numbers(operands[i], graph[node.inputs[i]]);
  }
  const Call call(graph, node, operands, &checkpoint);
  bool has_work = false;
  std::vector<Tensor> outputs;
  for (const ValueId id : node.outputs) {
    const Value& value = graph[id];
    const bool as_float = !stored && (value.quantization || value.dtype == DType::kFloat16);
    has_work = has_work || !is_static(value.shape) || element_count(value.shape) > 0;
    if (op.kind == Kind::kView) {
      outputs.push_back(reshape(operands[0], value.shape));
    } else {
      outputs.emplace_back(as_float ? DType::kFloat32 : value.dtype, is_static(value.shape) ? value.shape : Shape{0});
    }
  }
  if (op.copies) run_copies(call, outputs);
  if (op.evaluate && has_work) op.evaluate(call, outputs);
  for (std::size_t i = 0; i < outputs.size() && !stored; ++i) {
    outputs[i] = stored_numbers(outputs[i], graph[node.outputs[i]], node.attributes.flag("divide"));
  }
  return outputs;
}

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Checkpoint& checkpoint) {
  std::vector<int> uses = count_uses(graph);
  std::vector<Tensor> tensors(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) tensors[graph.inputs[i].value] = inputs[i];
  const auto take = [&](ValueId id) {
    if (id == kAbsent) return Tensor();
    if (const auto& constant = graph[id].constant) return *constant;
    return --uses[id] == 0 ? std::exchange(tensors[id], {}) : tensors[id];
  };
  for (const Node& node : graph.nodes) {
    if (checkpoint) checkpoint();
    std::vector<Tensor> operands;
    for (const ValueId id : node.inputs) operands.push_back(take(id));
    auto outputs =
        in_context([&] { return describe(node); }, [&] { return evaluate(graph, node, operands, checkpoint); });
    for (std::size_t i = 0; i < outputs.size(); ++i) tensors[node.outputs[i]] = std::move(outputs[i]);
  }
  std::vector<Tensor> results;
  for (const Port& port : graph.outputs) results.push_back(take(port.value));
  return results;
}

}  // namespace tercel::ir
