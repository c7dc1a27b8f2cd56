#include "quantize/integer/builder.h"

#include <numeric>

#include "graph/operators/reduction.h"
#include "graph/quantization.h"
#include "quantize/parallel.h"

namespace tercel::quantizer {

using ir::ValueId;

class Builder::Writer {
 public:
  Writer(const Builder& builder, const Scheme& scheme, const std::vector<Grid>& grids)
      : builder_(builder),
        network_(builder.network_),
        scheme_(scheme),
        grids_(grids),
        graph_(network_.graph),
        reals_(graph_.values.size(), ir::kAbsent) {}

  ir::Graph run() {
    graph_.nodes.clear();
    for (const ir::Port& port : graph_.inputs) {
      graph_.origin = port.name;
      reals_[port.value] = forced(port.value, port.value);
      if (scheme_.has_grid[port.value]) stored(port.value);
    }
    for (std::size_t n = 0; n < network_.nodes.size(); ++n) {
      const ir::Node& node = network_.graph.nodes[n];
      graph_.origin = node.name;
      if (!scheme_.is_integer(n)) {
        add_float(node);
      } else if (network_.nodes[n].role == Role::kProduct) {
        add_product(n);
      } else if (network_.nodes[n].role == Role::kClamp && !grids_[node.output()].factors.empty()) {
        add_clamp_by_channel(n);
      } else {
        add_integer(n);
      }
      for (const ValueId id : node.outputs) {
        // What only an activation reads is clamped to the range that matters there, and is no longer the same value.
        const bool clamped = is_absorbed(network_, scheme_, id) || network_.sole_reader(id, Role::kTable) != nullptr;
        if (scheme_.made_in_bytes[id] && !clamped) real(id);
      }
    }
    for (ir::Port& port : graph_.outputs) {
      graph_.origin = port.name;
      const auto spread = builder_.calibration_.spreads.find(port.value);
      port.value = real(port.value);
      if (spread != builder_.calibration_.spreads.end())
        graph_.add("Quantize", {port.value}, {}, graph_.add_value(grid_for(spread->second.range()).storage()));
    }
    const std::vector<int> uses = count_uses(graph_);
    for (std::size_t id = 0; id < uses.size(); ++id) {
      if (uses[id] == 0) graph_.values[id].constant.reset();
    }
    return std::move(graph_);
  }

 private:
  // A constant that goes along the channels of `id`.
  Tensor along_channels(ValueId id, const std::vector<float>& numbers) const {
    Shape shape(graph_[id].rank() - network_.values[id].axis, 1);
    shape[0] = std::ssize(numbers);
    return make_tensor(numbers, shape);
  }

  bool is_forced(ValueId id) const { return builder_.calibration_.forced.contains(id); }

  // `value`, which holds the real numbers of `id`, within any range that is forced on those.
  ValueId forced(ValueId id, ValueId value) {
    if (!is_forced(id)) return value;
    const Range range = builder_.calibration_.forced.at(id);
    return graph_.add("Clip", {value, graph_.add_scalar(range.low), graph_.add_scalar(range.high)}, {},
                      value == id ? ir::kAbsent : id);
  }

  // Where a node writes the real numbers of `id`. `forced` follows.
  ValueId place_for(ValueId id) { return is_forced(id) ? graph_.add_value({}) : id; }

  ValueId real(ValueId id) {
    if (id == ir::kAbsent || graph_[id].constant) return id;
    if (reals_[id] != ir::kAbsent) return reals_[id];
    const std::vector<float>& factors = grids_[id].factors;
    const ValueId units = graph_.add("Dequantize", {stored(id)}, {}, factors.empty() ? id : ir::kAbsent);
    if (!factors.empty()) graph_.add("Mul", {units, graph_.add_constant(along_channels(id, factors))}, {}, id);
    return reals_[id] = id;
  }

  // The same bytes, as `model` stores them.
  ValueId viewed(ValueId value, const ir::Value& model) {
    return same_storage(graph_[value], model) ? value : graph_.add("Reinterpret", {value}, {}, graph_.add_value(model));
  }

  ValueId stored(ValueId id, int bits = 8) {
    const ir::Value storage = grids_[id].storage(bits);
    if (const auto found = integers_.find({id, bits}); found != integers_.end())
      return found->second = viewed(found->second, storage);
    ValueId units = real(id);
    if (std::vector<float> factors = grids_[id].factors; !factors.empty()) {
      for (float& factor : factors) factor = 1 / factor;
      units = graph_.add("Mul", {units, graph_.add_constant(along_channels(id, factors))});
    }
    return integers_[{id, bits}] = graph_.add("Quantize", {units}, {}, graph_.add_value(storage));
  }

  // A mean over pixels reads bytes as they are, and its few results take the factors.
  bool add_mean_of_bytes(const ir::Node& node) {
    if (!node.is("ReduceMean") || !scheme_.made_in_bytes[node.inputs[0]] || is_forced(node.output())) return false;
    const ValueId input = node.inputs[0];
    const ir::Call call(network_.graph, node);
    if (grids_[input].factors.empty() || !parameters_known(call)) return false;
    const Ints axes = ir::reduced_axes(call);
    const int axis = network_.values[input].axis;
    if (std::ranges::count(axes, axis) > 0) return false;
    const Tensor factors = along_channels(input, grids_[input].factors);
    Shape shape = factors.shape();
    if (!node.attributes.flag("keepdims", true))
      shape.resize(shape.size() - std::ranges::count_if(axes, [&](int64_t other) { return other > axis; }));
    const ValueId mean = graph_.add("ReduceMean", {stored(input), real(node.input(1))}, node.attributes);
    reals_[node.output()] = graph_.add("Mul", {mean, graph_.add_constant(reshape(factors, shape))}, {}, node.output());
    return true;
  }

  void add_float(const ir::Node& node) {
    if (add_mean_of_bytes(node)) return;
    ir::Node copy = node;
    for (ValueId& id : copy.inputs) {
      const bool shape_only = node.is("Shape") && scheme_.made_in_bytes[id];
      id = shape_only ? stored(id) : real(id);
    }
    for (ValueId& id : copy.outputs) id = place_for(id);
    const ir::ValueIds results = graph_.add_node(std::move(copy)).outputs;
    for (std::size_t i = 0; i < results.size(); ++i) reals_[node.outputs[i]] = forced(node.outputs[i], results[i]);
  }

  void add_integer(std::size_t n) {
    const NetworkNode& own = network_.nodes[n];
    ir::Node copy = network_.graph.nodes[n];
    // A move's operands hold the same integers, even where one has its factor in its scale.
    const ir::Value alike = grids_[copy.output()].storage();
    if (copy.is("Pad") && copy.inputs.size() > 2) copy.inputs[2] = ir::kAbsent;
    for (ValueId& id : copy.inputs) {
      const bool is_operand = std::ranges::count(own.operands, id) > 0;
      id = !is_operand ? real(id) : own.role == Role::kMove ? viewed(stored(id), alike) : stored(id);
    }
    for (ValueId& id : copy.outputs) id = integers_[{id, 8}] = graph_.add_value(alike);
    graph_.add_node(std::move(copy));
  }

  // A bound other than 0 is another integer in each channel. Mostly, the grid ends there anyway.
  void add_clamp_by_channel(std::size_t n) {
    const ir::Call call = network_.call(n);
    const ValueId output = call.node().output();
    const UnaryFunction bounds = call.node().op->unary(call);
    const ir::Value storage = grids_[output].storage();
    ValueId value = stored(call.node().inputs[0]);
    for (const auto& [type, bound, end] : {std::tuple("Max", bounds.alpha, 0), {"Min", bounds.beta, 255}}) {
      std::vector<float> units = grids_[output].factors;
      for (float& number : units) number = bound / number;
      const Tensor limits = ir::stored_numbers(along_channels(output, units), storage);
      if (std::ranges::count(limits.values<std::uint8_t>(), end) == std::ssize(units)) continue;
      value = bound == 0 && end == 0
                  ? graph_.add_alike("Relu", {value})
                  : graph_.add_alike(type, {value, graph_.add_constant(limits, storage.quantization)});
    }
    integers_[{output, 8}] = value;
  }

  void add_product(std::size_t n) {
    const Product& product = network_.nodes[n].product;
    const Precision precision = scheme_.precisions[n];
    const RoundedWeights& rounded = builder_.rounded_.at({n, precision.weights}).weights;
    ir::Node node = network_.graph.nodes[n];
    const ValueId output = node.output();
    const bool in_bytes = scheme_.made_in_bytes[output];
    std::vector<float> scales = rounded.scales;
    std::vector<float> bias = rounded.bias;
    for (int64_t c = 0; c < product.outputs && in_bytes; ++c) {
      scales[c] /= grids_[output].factor(c);
      bias[c] /= grids_[output].factor(c);
    }
    // A matrix is kept as kernels read it.
    if (node.is("MatMul")) node.attributes.set("transpose_b", 1);
    const Ints order = node.is("MatMul") ? Ints{0, 1} : product.order;
    const ValueId data = stored(node.inputs[0], precision.activations);
    const auto multiply = [&](const Tensor& bytes, ValueId offsets, ValueId result) {
      const Quantization grid{scales, std::vector<std::int32_t>(scales.size()), static_cast<int>(order[0])};
      return graph_.add(node.type(), {data, graph_.add_constant(transpose(bytes, inverse(order)), grid), offsets},
                        node.attributes, result);
    };
    const ValueId result = in_bytes ? graph_.add_value(grids_[output].storage()) : place_for(output);
    const bool in_two = rounded.bytes.size() > 1;
    const ValueId high =
        multiply(rounded.bytes[0], graph_.add_constant(make_tensor(bias)), in_two ? ir::kAbsent : result);
    if (in_two) {
      for (float& scale : scales) scale /= 256;
      graph_.add("Add", {high, multiply(rounded.bytes[1], ir::kAbsent, ir::kAbsent)}, {}, result);
    }
    (in_bytes ? integers_[{output, 8}] : reals_[output]) = in_bytes ? result : forced(output, result);
  }

  const Builder& builder_;
  const Network& network_;
  const Scheme& scheme_;
  const std::vector<Grid>& grids_;
  ir::Graph graph_;
  // The forms that each value of the network has so far.
  ir::ValueIds reals_;
  std::map<std::pair<ValueId, int>, ValueId> integers_;  // by their bits
};

ir::Graph Builder::build(const Scheme& scheme, const std::vector<Grid>& grids) {
  std::vector<std::pair<std::size_t, Rounded*>> stale;
  for (std::size_t n = 0; n < network_.nodes.size(); ++n) {
    if (network_.nodes[n].role != Role::kProduct || !scheme.is_integer(n)) continue;
    const Grid& input = grids[network_.nodes[n].operands[0]];
    Rounded& rounded = rounded_[{n, scheme.precisions[n].weights}];
    if (!rounded.weights.bytes.empty() && rounded.input.scale == input.scale && rounded.input.factors == input.factors)
      continue;
    rounded.input = input;
    stale.emplace_back(n, &rounded);
  }
  parallel_for(stale.size(), worker_.threads, [&](std::size_t i) {
    const auto [n, rounded] = stale[i];
    rounded->weights =
        round_weights(network_, n, demands_.nodes[n], scheme.precisions[n].weights, rounded->input, calibration_);
  });
  return Writer(*this, scheme, grids).run();
}

}  // namespace tercel::quantizer
