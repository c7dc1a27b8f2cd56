// Turns Dequantize, float operator, Quantize into an operator on quantized values.
#include "graph/quantization.h"

#include "graph/evaluation.h"
#include "graph/operators/movement.h"
#include "passes/passes.h"
#include "passes/quantization_channels.h"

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
  std::optional<ValueId> source = quantized_source(rewriter, value);
  if (const Node* cast = rewriter.producer(value, "Cast"); cast != nullptr && is_8_bit(rewriter.call(*cast).dtype())) {
    const ValueId counted =
        graph.add_value({.dtype = rewriter.call(*cast).dtype(), .quantization = Quantization{{1}, {0}}});
    source = graph.add("Reinterpret", cast->inputs, {}, counted);
  }
  if (source) {
    return same_storage(graph[*source], graph[model])
               ? *source
               : graph.add("Quantize", {*source}, {}, graph.add_value_like(model));
  }
  const Node* node = depth < kMaxDepth ? rewriter.sole_producer(value) : nullptr;
  if (node == nullptr || node->is("Cast") || node->is("Where") || graph[value].dtype != DType::kFloat32 ||
      (node->op->kind == Kind::kStored && !is_product(*node))) {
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

// True if each output element is a number that the input's storage holds exactly.
bool stays_on_grid(const Node& node) {
  return node.op->selects() || node.is("Relu") ||
         (node.is("Resize") && node.attributes.get<std::string>("mode", "nearest") == "nearest" &&
          !node.attributes.has("extrapolation_value"));
}

// A view of a constant with a scale for each channel, if its channels still are an axis.
std::optional<ValueId> view_with_channels(Graph& graph, const Value& constant, const Shape& shape) {
  Quantization quantization = *constant.quantization;
  const int64_t outer = element_count(constant.shape, 0, quantization.axis);
  for (quantization.axis = 0; quantization.axis < rank_of(shape); ++quantization.axis) {
    if (shape[quantization.axis] == std::ssize(quantization.scale) &&
        element_count(shape, 0, quantization.axis) == outer) {
      return graph.add_constant(reshape(*constant.constant, shape), quantization);
    }
  }
  return std::nullopt;
}

// The outputs of the node that was added last. If it moves weights about, they are constants at once, for the product
// that reads them to find.
ValueIds outputs_of_last_node(Graph& graph) {
  const Node& node = graph.nodes.back();
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent && !graph[id].constant) return node.outputs;
    inputs.push_back(id == kAbsent ? Tensor() : *graph[id].constant);
  }
  ValueIds constants;
  for (Tensor& result : evaluate(graph, node, inputs)) {
    constants.push_back(graph.add_constant(std::move(result), graph[node.outputs[constants.size()]].quantization));
  }
  return constants;
}

// Lets a node that stays on the grid work on the integers, and dequantizes its results.
bool dequantize_late(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  std::optional<ValueIds> inputs = quantized_inputs(rewriter, node);
  if (!inputs || *inputs == node.inputs || graph[node.output()].quantization) return false;
  if (node.is("Pad") && inputs->size() > 2 && pads_with_zero(rewriter.call(node))) (*inputs)[2] = kAbsent;
  const Value& first = graph[inputs->front()];
  const auto is_alike = [&](int i) { return (*inputs)[i] == kAbsent || same_storage(first, graph[(*inputs)[i]]); };
  if (!first.quantization || !std::ranges::all_of(data_inputs(node), is_alike)) return false;
  ValueIds outputs;
  if (node.is("Transpose")) {
    outputs = {graph.add_transpose(inputs->front(), permutation_of(rewriter.call(node)))};
    if (outputs[0] != inputs->front()) outputs = outputs_of_last_node(graph);
  } else if (!first.quantization->per_axis()) {
    rewriter.add_copy(node, *inputs, inputs->front());
    outputs = outputs_of_last_node(graph);
  } else if (node.op->kind == Kind::kView && first.constant) {
    if (const auto view = view_with_channels(graph, first, graph[node.output()].shape)) outputs = {*view};
  }
  for (ValueId& output : outputs) output = graph.add("Dequantize", {output});
  return !outputs.empty() && rewriter.replace_all(node, outputs);
}

// A constant with one scale, or with one for each output channel of a Conv.
bool is_quantized_filter(const Value& weights) {
  return weights.constant && weights.quantization &&
         (!weights.quantization->per_axis() || weights.quantization->axis == 0);
}

// A product of dequantized data and weights is taken in integers even where its result stays float.
bool multiply_integers(Rewriter& rewriter, const Node& node) {
  const Graph& graph = rewriter.graph();
  const std::optional<ValueId> weights = quantized_source(rewriter, node.inputs[1]);
  if (!weights) return false;
  if (node.is("Conv") && is_quantized_filter(graph[*weights])) {
    if (absorb_channel_scales(rewriter, node, *weights)) return true;
    // It is split later, once it has its bias. Until then its weights must stay integers.
    if (reads_joined_scales(rewriter, node)) {
      return rewriter.replace_all(node, rewriter.add_copy(node, {node.inputs[0], *weights, node.input(2)}));
    }
  }
  const std::optional<ValueIds> inputs = quantized_inputs(rewriter, node);
  if (!inputs || *inputs == node.inputs || !graph[(*inputs)[0]].quantization) return false;
  return rewriter.replace_all(node, rewriter.add_copy(node, *inputs));
}

// Integers are in the order of the real numbers that they stand for.
bool compare_integers(Rewriter& rewriter, const Node& node) {
  const std::optional<ValueId> source = quantized_source(rewriter, node.inputs[0]);
  if (!source || *source == node.inputs[0] || !is_8_bit_activation(rewriter.graph()[*source])) return false;
  return rewriter.replace_all(node, rewriter.add_copy(node, {*source}));
}

// True for a Relu or Clip of quantized numbers whose type cannot hold anything outside its bounds anyway.
bool clips_nothing(const Call& call) {
  if (!(call.node().is("Relu") || call.node().is("Clip")) || !call.output().quantization || !stored_alike(call) ||
      !parameters_known(call)) {
    return false;
  }
  const UnaryFunction bounds = call.node().op->unary(call);
  const IntegerRange range = range_of(call.output().dtype);
  return to_vector<int64_t>(stored_numbers(make_tensor(std::vector{bounds.alpha, bounds.beta}), call.output())) ==
         Ints{range.lowest, range.highest};
}

// Makes the operands of a product real numbers where its sums cannot be taken in integers.
bool settle_product(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  const auto& data = call.value(0).quantization;
  const bool bias_in_units = call.has(2) && !is_float(call.dtype(2));
  if (is_plain_float(call) || bias_in_units || (data && !data->per_axis() && call.value(1).quantization)) return false;
  if (reads_joined_scales(rewriter, node) && is_quantized_filter(call.value(1)) && !call.output().quantization) {
    return split_joined_scales(rewriter, node);
  }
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
  if (stays_on_grid(node)) return dequantize_late(rewriter, node);
  if (node.is("ArgMax") || node.is("ArgMin")) return compare_integers(rewriter, node);
  return is_product(node) && multiply_integers(rewriter, node);
}

bool settle_mixed_storage(Rewriter& rewriter, const Node& node) {
  if (is_product(node)) return settle_product(rewriter, node);
  Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (clips_nothing(call)) return rewriter.replace(node.output(), node.inputs[0]);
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
