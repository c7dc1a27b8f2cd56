// Turns Dequantize, float operator, Quantize into an operator on quantized values.
#include "graph/quantization.h"

#include "graph/operators/movement.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// The quantized value that `value` is, or is the dequantized form of.
std::optional<ValueId> quantized_source(const Rewriter& rewriter, ValueId value) {
  if (rewriter.graph()[value].quantization) return value;
  const Node* dequantize = rewriter.producer(value, "Dequantize");
  if (dequantize == nullptr || !rewriter.graph()[dequantize->inputs[0]].quantization) return std::nullopt;
  return dequantize->inputs[0];
}

// The node's inputs with each data input replaced by its quantized source. Empty if one that is not constant has none.
std::optional<ValueIds> quantized_inputs(const Rewriter& rewriter, const Node& node) {
  ValueIds inputs = node.inputs;
  for (const int i : data_inputs(node)) {
    const std::optional<ValueId> source = quantized_source(rewriter, inputs[i]);
    if (!source && !rewriter.graph()[inputs[i]].constant) return std::nullopt;
    inputs[i] = source.value_or(inputs[i]);
  }
  return inputs;
}

bool is_product(const Node& node) { return node.op->macs != nullptr; }

// Gives `value` as `quantize` would, moving the rounding up to where it lets the most work be done in integers.
ValueId quantize_early(Rewriter& rewriter, ValueId value, const Node& quantize, int depth) {
  constexpr int kMaxDepth = 16;
  Graph& graph = rewriter.graph();
  const ValueId model = quantize.output();
  if (const std::optional<ValueId> source = quantized_source(rewriter, value)) {
    return same_storage(graph[*source], graph[model])
               ? *source
               : graph.add("Quantize", {*source}, {}, graph.add_value_like(model));
  }
  const Node* node = depth < kMaxDepth ? rewriter.sole_producer(value) : nullptr;
  if (node == nullptr || node->is("Cast") || node->is("Where") || graph[value].dtype != DType::kFloat32) {
    return rewriter.add_copy(quantize, {value})[0];
  }
  if (const std::optional<ValueIds> inputs = quantized_inputs(rewriter, *node); inputs && !node->op->selects()) {
    return rewriter.add_copy(*node, *inputs, model)[0];
  }
  // Rounding never reorders numbers, so it commutes with choosing among them and with clipping.
  const Node* before = rewriter.sole_producer(node->inputs[0]);
  const bool clips_integer_result =
      (node->is("Relu") || node->is("Clip")) && before != nullptr && quantized_inputs(rewriter, *before);
  if (!node->op->selects() && !clips_integer_result) return rewriter.add_copy(quantize, {value})[0];
  ValueIds inputs = node->inputs;
  for (const int i : data_inputs(*node)) inputs[i] = quantize_early(rewriter, inputs[i], quantize, depth + 1);
  return rewriter.add_copy(*node, inputs, model)[0];
}

// Lets a selection work on the integers, and dequantizes its results.
bool dequantize_late(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const std::optional<ValueIds> inputs = quantized_inputs(rewriter, node);
  if (!inputs || *inputs == node.inputs || graph[node.output()].quantization) return false;
  const Value& first = graph[inputs->front()];
  if (!first.quantization ||
      !std::ranges::all_of(data_inputs(node), [&](int i) { return same_storage(first, graph[(*inputs)[i]]); })) {
    return false;
  }
  if (first.quantization->per_axis() && !node.is("Transpose")) return false;
  ValueIds outputs = node.is("Transpose")
                         ? ValueIds{graph.add_transpose(inputs->front(), permutation_of(rewriter.call(node)))}
                         : rewriter.add_copy(node, *inputs, inputs->front());
  for (ValueId& output : outputs) output = graph.add("Dequantize", {output});
  return rewriter.replace_all(node, outputs);
}

// A product of dequantized data and weights is taken in integers even where its result stays float.
bool multiply_integers(Rewriter& rewriter, const Node& node) {
  const std::optional<ValueIds> inputs = quantized_inputs(rewriter, node);
  const Graph& graph = rewriter.graph();
  if (!inputs || *inputs == node.inputs || !graph[(*inputs)[0]].quantization || !graph[(*inputs)[1]].quantization)
    return false;
  return rewriter.replace_all(node, rewriter.add_copy(node, *inputs));
}

// Makes the operands of a product real numbers where its sums cannot be taken in integers.
bool settle_product(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const auto& data = call.value(0).quantization;
  const bool bias_in_units = call.has(2) && !is_float(call.dtype(2));
  if (is_plain_float(call) || bias_in_units || (data && !data->per_axis() && call.value(1).quantization)) return false;
  ValueIds inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (graph[input].quantization) input = graph.add("Dequantize", {input});
  }
  const ValueId real = rewriter.add_copy(node, inputs, inputs[0])[0];
  return rewriter.replace(node.output(), call.output().quantization
                                             ? graph.add("Quantize", {real}, {}, graph.add_value_like(node.output()))
                                             : real);
}

}  // namespace

bool fold_quantization(Rewriter& rewriter, const Node& node) {
  if (node.is("Quantize") && !rewriter.graph()[node.output()].quantization->per_axis()) {
    return rewriter.replace(node.output(), quantize_early(rewriter, node.inputs[0], node, 0));
  }
  if (node.op->selects()) return dequantize_late(rewriter, node);
  return is_product(node) && multiply_integers(rewriter, node);
}

bool settle_mixed_storage(Rewriter& rewriter, const Node& node) {
  if (is_product(node)) return settle_product(rewriter, node);
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (!node.op->selects() || stored_alike(call)) return false;
  const auto convert = [&](ValueId value, ValueId model) {
    if (same_storage(graph[value], graph[model])) return value;
    return graph[model].quantization ? graph.add("Quantize", {value}, {}, graph.add_value_like(model))
                                     : graph.add("Dequantize", {value});
  };
  const auto per_axis = [&](ValueId id) {
    return id != kAbsent && graph[id].quantization && graph[id].quantization->per_axis();
  };
  // Several inputs are brought to the output's storage first; a single one is converted after it has been cut down.
  ValueId model = node.is("Concat") ? node.output() : node.inputs[0];
  if (per_axis(model)) model = graph.add_value({});
  ValueIds inputs = node.inputs;
  for (const int i : data_inputs(node)) inputs[i] = convert(inputs[i], model);
  ValueIds outputs = rewriter.add_copy(node, inputs, model);
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = convert(outputs[i], node.outputs[i]);
  return rewriter.replace_all(node, outputs);
}

}  // namespace tercel::ir
