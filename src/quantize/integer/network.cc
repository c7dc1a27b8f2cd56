#include "quantize/integer/network.h"

#include <set>

#include "graph/edits.h"
#include "graph/evaluation.h"
#include "graph/inference.h"
#include "graph/operators/movement.h"

namespace tercel::quantizer {
namespace {

using ir::kAbsent;
using ir::ValueId;

std::optional<Product> product_of(const ir::Call& call) {
  const ir::Node& node = call.node();
  const ir::Value& weights = call.value(1);
  const auto is_constant = [&](int i) { return !call.has(i) || (call.value(i).constant && is_float(call.dtype(i))); };
  if (!is_constant(1) || !is_constant(2) || element_count(weights.shape) == 0) return std::nullopt;
  Product product{.groups = node.attributes.integer("group", 1)};
  const int rank = call.rank();
  if (node.is("MatMul")) {
    if (weights.rank() != 2) return std::nullopt;
    product.order = node.attributes.flag("transpose_b") ? Ints{0, 1} : Ints{1, 0};
    product.input_axis = product.output_axis = rank - 1;
  } else {
    const bool transposed = node.is("ConvTranspose");
    if (rank > 4 || (transposed && product.groups > 1)) return std::nullopt;  // these have no integer kernels
    const bool last = ir::channels_last(node);
    product.order = last ? inverse(channels_last_permutation(rank)) : identity_permutation(rank);
    product.input_axis = product.output_axis = last ? rank - 1 : 1;
    if (transposed) std::swap(product.order[0], product.order[1]);
    if (!transposed) product.window = ir::window_of(call);
  }
  const Shape shape = permute(weights.shape, product.order);
  product.outputs = shape[0];
  product.depth = shape[1];
  product.taps = element_count(shape, 2, rank_of(shape));
  return product;
}

// The roles of operators that take one activation, and perhaps constants.
Role role_of_unary(const ir::Call& call) {
  const ir::Node& node = call.node();
  if (node.is("Resize")) {
    if (!ir::parameters_known(call) || node.attributes.has("extrapolation_value")) return Role::kFloat;
    return node.attributes.get<std::string>("mode", "nearest") == "nearest" ? Role::kMove : Role::kScaleFree;
  }
  if (node.is("AveragePool") || (node.is("PRelu") && call.value(1).constant)) return Role::kScaleFree;
  if (!node.op->unary || !ir::parameters_known(call)) return Role::kFloat;
  const Unary kind = node.op->unary(call).kind;
  if (kind == Unary::kClip) return Role::kClamp;
  if (kind == Unary::kLeakyRelu) return Role::kScaleFree;
  // A table saves nothing on a short list, such as a gate's.
  constexpr int64_t kWorthATable = 2048;
  return kind > Unary::kLeakyRelu && element_count(call.shape()) > kWorthATable ? Role::kTable : Role::kFloat;
}

NetworkNode classify(const ir::Call& call, const std::function<bool(ValueId)>& is_activation) {
  const ir::Node& node = call.node();
  if (!std::ranges::all_of(node.outputs, is_activation) || node.inputs.empty()) return {};
  ir::ValueIds operands;
  for (const int i : data_inputs(node)) operands.push_back(node.inputs[i]);
  if (node.op->selects() && !node.is("Where")) {
    const bool fills = node.is("Pad") && node.attributes.get<std::string>("mode", "constant") == "constant";
    if (node.is("Pad")) operands.resize(1);
    const bool plain = (node.op->copies || node.op->kind == ir::Kind::kView || node.is("MaxPool")) &&
                       ir::parameters_known(call) && (!fills || ir::pads_with_zero(call));
    return plain && std::ranges::all_of(operands, is_activation) ? NetworkNode{Role::kMove, operands} : NetworkNode{};
  }
  if (!is_activation(node.inputs[0])) return {};
  if (node.op->macs) {
    const std::optional<Product> product = product_of(call);
    return product ? NetworkNode{Role::kProduct, {node.inputs[0]}, {}, *product} : NetworkNode{};
  }
  if (!node.op->binary || !is_activation(node.inputs[1])) return {role_of_unary(call), {node.inputs[0]}};
  const auto is_whole = [&](int i) { return call.shape(i) == call.output().shape; };
  if (!is_whole(0)) std::swap(operands[0], operands[1]);
  if (node.is("Mul") && (is_whole(0) || is_whole(1))) return {Role::kGate, operands};
  const bool adds = node.is("Add") || node.is("Sub") || node.is("Min") || node.is("Max");
  return adds && is_whole(0) && is_whole(1) ? NetworkNode{Role::kScaleFree, operands} : NetworkNode{};
}

// Products know which axis holds the channels, and tell their neighbours.
void find_axes(Network& network) {
  const auto tell = [&](ValueId id, int64_t axis) {
    NetworkValue& value = network.values[id];
    if (value.axis != kNoAxis || network.graph[id].shape[axis] == kFreeAxis) return;
    value.axis = static_cast<int>(axis);
    value.channels = static_cast<int>(network.graph[id].shape[axis]);
  };
  const auto spread = [&](std::size_t n) {
    const ir::Call call = network.call(n);
    if (network.nodes[n].role == Role::kProduct) return;
    for (const ValueId input : network.nodes[n].operands) {
      for (const ValueId output : call.node().outputs) {
        const Shape& shape = network.sized[input].shape;
        const bool reshapes = call.node().op->kind == ir::Kind::kView && shape != call.output().shape;
        if (reshapes || rank_of(shape) != call.output().rank()) continue;
        const Ints order =
            call.node().is("Transpose") ? ir::permutation_of(call) : identity_permutation(rank_of(shape));
        if (network.values[input].axis != kNoAxis) tell(output, inverse(order)[network.values[input].axis]);
        if (network.values[output].axis != kNoAxis) tell(input, order[network.values[output].axis]);
      }
    }
  };
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    const NetworkNode& node = network.nodes[n];
    if (node.role != Role::kProduct) continue;
    tell(node.operands[0], node.product.input_axis);
    tell(network.graph.nodes[n].output(), node.product.output_axis);
  }
  for (std::size_t n = 0; n < network.nodes.size(); ++n) spread(n);
  for (std::size_t n = network.nodes.size(); n-- > 0;) spread(n);
}

class TieFinder {
 public:
  TieFinder(Network& network, std::size_t node)
      : network_(network), node_(network.nodes[node]), call_(network.call(node)) {}

  void run() {
    const ValueId output = call_.node().outputs.empty() ? kAbsent : call_.node().output();
    switch (node_.role) {
      case Role::kFloat: return;
      case Role::kProduct:
        if (network_.values[node_.operands[0]].axis != node_.product.input_axis) all_of(node_.operands[0]);
        if (network_.values[output].axis != node_.product.output_axis) all_of(output);
        return;
      case Role::kTable:
        all_of(node_.operands[0]);
        all_of(output);
        return;
      case Role::kGate:
        pairwise(node_.operands[0], output);
        all_of(node_.operands[1]);
        return;
      case Role::kMove:
        if (call_.node().op->copies || call_.node().op->kind == ir::Kind::kView) return as_moved();
        [[fallthrough]];
      case Role::kClamp:
      case Role::kScaleFree:
        for (const ValueId operand : node_.operands) pairwise(operand, output);
    }
  }

 private:
  void all_of(ValueId id) {
    const NetworkValue& value = network_.values[id];
    for (int c = 1; c < value.channels; ++c) node_.ties.emplace_back(value.first_lane, value.first_lane + c);
  }

  void pairwise(ValueId input, ValueId output) {
    const NetworkValue& a = network_.values[input];
    const NetworkValue& b = network_.values[output];
    const bool mixes =
        ir::is_window_operator(call_.node()) && a.axis != (ir::channels_last(call_.node()) ? call_.rank() - 1 : 1);
    const bool matched = a.axis == b.axis && a.channels == b.channels && !mixes;
    for (int c = 0; c < (matched ? a.channels : 1); ++c) node_.ties.emplace_back(a.first_lane + c, b.first_lane + c);
    if (matched) return;
    all_of(input);
    all_of(output);
  }

  // Calls `body(lane, numbers)` for each run of a tensor's numbers that lie in one channel.
  void for_each_run(ValueId id, Tensor& tensor, const auto& body) const {
    const NetworkValue& value = network_.values[id];
    const std::span<float> numbers = tensor.values<float>();
    const std::size_t run = element_count(tensor.shape(), value.axis + 1, rank_of(tensor.shape()));
    for (std::size_t first = 0, c = 0; first < numbers.size(); first += run, c = (c + 1) % value.channels)
      body(value.first_lane + static_cast<Lane>(c), numbers.subspan(first, run));
  }

  // The operator itself shows where channels go, when it moves their numbers about. Padding is 0, so they start at 1.
  void as_moved() {
    std::vector<Tensor> inputs;
    for (int i = 0; i < call_.input_count(); ++i) {
      const ValueId id = call_.node().inputs[i];
      if (std::ranges::count(node_.operands, id) == 0) {
        inputs.push_back(call_.has(i) ? call_.tensor(i) : Tensor());
        continue;
      }
      for_each_run(id, inputs.emplace_back(DType::kFloat32, call_.shape(i)),
                   [](Lane lane, std::span<float> run) { std::ranges::fill(run, static_cast<float>(lane + 1)); });
    }
    std::vector<Tensor> outputs = evaluate(network_.sized, call_.node(), inputs);
    std::set<std::pair<Lane, Lane>> ties;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const ValueId id = call_.node().outputs[i];
      std::vector<float> last(network_.values[id].channels);
      for_each_run(id, outputs[i], [&](Lane lane, std::span<float> run) {
        float& known = last[lane - network_.values[id].first_lane];
        for (const float source : run) {
          if (source != 0 && std::exchange(known, source) != source) ties.emplace(static_cast<Lane>(source) - 1, lane);
        }
      });
    }
    node_.ties.assign(ties.begin(), ties.end());
  }

  Network& network_;
  NetworkNode& node_;
  ir::Call call_;
};

}  // namespace

Network::Network(ir::Graph float_graph, const std::map<std::string, Shape>& shapes)
    : graph(std::move(float_graph)), sized(graph), values(graph.values.size()) {
  constexpr Lane kMaxLanes = 1 << 24;  // floats count so far
  set_input_shapes(sized, shapes);
  const std::vector<bool> varies = find_dependents(graph, values_of(graph.inputs));
  const auto is_activation = [&](ValueId id) {
    const ir::Value& value = sized[id];
    return varies[id] && value.typed && !value.derived && value.dtype == DType::kFloat32 && elements(id) > 0 &&
           graph[id].typed && graph[id].rank() == value.rank();
  };
  for (int n = 0; n < std::ssize(graph.nodes); ++n) {
    nodes.push_back(classify(call(n), is_activation));
    if (nodes.back().role == Role::kFloat) nodes.back().operands.clear();
    for (const ValueId id : graph.nodes[n].outputs) values[id].producer = n;
    for (const ValueId id : graph.nodes[n].inputs) {
      if (id != kAbsent && !graph.nodes[n].is("Shape")) values[id].readers.push_back(n);
    }
  }
  for (const ir::Port& port : graph.outputs) values[port.value].is_output = true;
  find_axes(*this);
  for (NetworkValue& value : values) {
    if (value.channels > kMaxLanes - lanes) fail(ErrorKind::kLimit, "the model has over {} channels", kMaxLanes);
    value.first_lane = std::exchange(lanes, lanes + value.channels);
  }
  for (std::size_t n = 0; n < nodes.size(); ++n) TieFinder(*this, n).run();
}

int64_t Network::macs(std::size_t node) const {
  const ir::Node& own = sized.nodes[node];
  const auto is_sized = [&](ValueId id) { return id == kAbsent || (sized[id].typed && is_static(sized[id].shape)); };
  return own.op->macs && std::ranges::all_of(own.inputs, is_sized) ? own.op->macs(call(node)) : 0;
}

const ir::Node* Network::sole_reader(ValueId id, Role role) const {
  const NetworkValue& value = values[id];
  const bool alone = value.readers.size() == 1 && !value.is_output && nodes[value.readers[0]].role == role;
  return alone ? &sized.nodes[value.readers[0]] : nullptr;
}

}  // namespace tercel::quantizer
