// The normalizations.
#include "formats/onnx/converter.h"

namespace tercel::onnx {
namespace {

// An input with a number for each channel, in the data's type, and shaped to broadcast over NC... data.
Term per_channel(const NodeContext& node, std::size_t index) {
  return node.input(index).cast(node.input(0).dtype()).along(1, node.rank());
}

// The axes stay, with length 1.
struct Moments {
  Moments(Term x, const Ints& axes)
      : mean(x.reduce("ReduceMean", axes)),
        centred(x - mean),
        variance((centred * centred).reduce("ReduceMean", axes)) {}

  Term mean;
  Term centred;
  Term variance;
};

Term normalized(NodeContext& node, Term x, const Ints& axes, float epsilon) {
  node.attributes.erase("stash_type");  // the statistics are never less precise than float32
  if (x.dtype() != DType::kFloat64) return x.apply("Normalize", {x.ints(axes)}, {{"epsilon", epsilon}});
  const Moments moments(x, axes);
  return moments.centred / (moments.variance + epsilon).apply("Sqrt");
}

ValueIds convert_batch_normalization(NodeContext& node) {
  node.attributes.erase("spatial");  // the shapes of the statistics show it
  const Term x = node.input(0);
  const float momentum = node.take("momentum", 0.9F);
  Term mean = per_channel(node, 3);
  Term variance = per_channel(node, 4);
  ValueIds outputs;
  if (node.take_flag("training_mode")) {
    Ints axes = axes_between(2, x.rank());
    axes.push_back(0);
    const Moments batch(x, axes);
    const auto running = [&](Term old, Term now) { return (old * momentum + now * (1 - momentum)).flatten(); };
    outputs = {running(std::exchange(mean, batch.mean), batch.mean),
               running(std::exchange(variance, batch.variance), batch.variance)};
  }
  const Term factor = per_channel(node, 1) / (variance + node.take("epsilon", 1e-5F)).apply("Sqrt");
  const Term offset = per_channel(node, 2) - mean * factor;
  outputs.insert(outputs.begin(), x * factor + offset);
  return outputs;
}

ValueIds convert_instance_normalization(NodeContext& node) {
  const Term scaled =
      normalized(node, node.input(0), axes_between(2, node.rank()), node.take("epsilon", 1e-5F)) * per_channel(node, 1);
  return {scaled + per_channel(node, 2)};
}

ValueIds convert_group_normalization(NodeContext& node) {
  const Term x = node.input(0);
  const Term groups = x.ints({node.take_integer("num_groups", 0)});
  const Term grouped = x.reshape({x.length(0), groups, x.length(1) / groups, x.lengths(2)});
  Term result = normalized(node, grouped, axes_between(2, grouped.rank()), node.take("epsilon", 1e-5F));
  // The first version of the operator has a scale and a bias for each group, not for each channel.
  if (node.opset >= 21) result = result.reshape({x.lengths()});
  result = result * node.input(1).along(1, result.rank());
  result = result + node.input(2).along(1, result.rank());
  return {node.opset >= 21 ? result : result.reshape({x.lengths()})};
}

ValueIds convert_layer_normalization(NodeContext& node) {
  const Ints axes = axes_between(node.take_axis(-1), node.rank());
  const float epsilon = node.take("epsilon", 1e-5F);
  const Term scaled = normalized(node, node.input(0), axes, epsilon) * node.input(1);
  ValueIds outputs = {node.has(2) ? scaled + node.input(2) : scaled};
  if (node.outputs_read > 1) {
    const Moments moments(node.input(0), axes);
    outputs.insert(outputs.end(), {moments.mean, (moments.variance + epsilon).apply("Sqrt").apply("Reciprocal")});
  }
  return outputs;
}

// The inputs are data, skip, scale, offset and a bias; the last output is their sum, before it is normalized.
ValueIds convert_skip_layer_normalization(NodeContext& node) {
  const Term sum = (node.has(4) ? node.input(0) + node.input(4) : node.input(0)) + node.input(1);
  node.stored_inputs = {sum, node.input(2), node.optional_input(3)};
  if (!node.attributes.has("epsilon")) node.attributes.set("epsilon", 1e-12F);
  ValueIds outputs = convert_layer_normalization(node);
  outputs.push_back(sum);
  return outputs;
}

ValueIds convert_rms_normalization(NodeContext& node) {
  node.attributes.erase("stash_type");
  const Term x = node.input(0);
  const Term power = (x * x).reduce("ReduceMean", axes_between(node.take_axis(-1), x.rank()));
  return {x * (power + node.take("epsilon", 1e-5F)).apply("Sqrt").apply("Reciprocal") * node.input(1).cast(x.dtype())};
}

ValueIds convert_mean_variance_normalization(NodeContext& node) {
  const Ints axes = node.take("axes", Ints{0, 2, 3});
  const Moments moments(node.input(0), axes.empty() ? axes_between(0, node.rank()) : axes);
  return {moments.centred / (moments.variance.apply("Sqrt") + node.take("epsilon", 1e-9F))};
}

// Dividing by the greatest element first keeps the squares from overflowing.
ValueIds convert_lp_normalization(NodeContext& node) {
  const Ints axes = {node.take_axis(-1)};
  const int64_t p = node.take_integer("p", 2);
  if (p != 1 && p != 2) unsupported("p is {}; only 1 and 2 are supported", p);
  const auto divided = [](Term x, Term norm) { return x / (norm > 0).choose(norm, x.number(1)); };
  const Term x = divided(node.input(0), node.input(0).apply("Abs").reduce("ReduceMax", axes));
  return {
      divided(x, p == 1 ? x.apply("Abs").reduce("ReduceSum", axes) : (x * x).reduce("ReduceSum", axes).apply("Sqrt"))};
}

ValueIds convert_lrn(NodeContext& node) {
  const int64_t size = node.take_integer("size", 0);
  const float alpha = node.take("alpha", 1e-4F) / static_cast<float>(size);
  const float bias = node.take("bias", 1.F);
  return {add_response_normalization(node.graph, node.input(0), 1, size, bias, alpha, node.take("beta", 0.75F))};
}

}  // namespace

void add_normalization_converters(Converters& converters) {
  converters.insert({{"BatchNormalization", in_float32(convert_batch_normalization)},
                     {"GroupNormalization", in_float32(convert_group_normalization)},
                     {"InstanceNormalization", in_float32(convert_instance_normalization)},
                     {"LRN", in_float32(convert_lrn)},
                     {"LayerNormalization", in_float32(convert_layer_normalization)},
                     {"LpNormalization", in_float32(convert_lp_normalization)},
                     {"MeanVarianceNormalization", in_float32(convert_mean_variance_normalization)},
                     {"RMSNormalization", in_float32(convert_rms_normalization)},
                     {"SimplifiedLayerNormalization", in_float32(convert_rms_normalization)},
                     {"com.microsoft.SkipLayerNormalization", in_float32(convert_skip_layer_normalization)}});
}

}  // namespace tercel::onnx
