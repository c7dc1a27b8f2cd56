// OpenVINO's recurrent layers and loops.
#include "base/tensor.h"
#include "formats/openvino/network.h"
#include "graph/inference.h"

namespace tercel::openvino {
namespace {

// `sequence` has the inputs of LSTMSequence or GRUSequence: data [batch, steps, depth], one or two states
// [batch, directions, width], lengths, weights for the data and for the state, and biases.
ValueIds add_sequence(const Layer& layer, bool lstm, const ValueIds& sequence) {
  ir::Graph& graph = layer.graph;
  const std::size_t states = lstm ? 2 : 1;
  if (sequence.size() != states + 5) invalid_model("it has the wrong number of inputs");
  const std::vector<std::string> given = split_list(layer.text("activations", ""));
  std::vector<std::string> usual(states + 1, "tanh");
  usual[0] = "sigmoid";
  if (!given.empty() && given != usual) unsupported("only the usual activations are supported");
  const int64_t width = layer.integer("hidden_size");
  if (width < 1 || width > kMaxElements) invalid_model("its hidden size is {}", width);
  ir::Attributes attributes = {{"hidden_size", width}, {"direction", layer.text("direction", "forward")}};
  if (const float clip = layer.number("clip", 0); clip > 0) attributes.set("clip", clip);
  const bool linear_first = layer.flag("linear_before_reset");
  if (linear_first) attributes.set("linear_before_reset", 1);

  // The gates at `positions`, where -1 gives zeros.
  const auto gates = [&](ValueId all, const Ints& positions) {
    ValueIds parts;
    for (const int64_t gate : positions) {
      const ValueId part = add_slice(graph, all, 1, std::abs(gate) * width, (std::abs(gate) + 1) * width);
      parts.push_back(gate < 0 ? graph.add("Mul", {part, graph.add_scalar(0)}) : part);
    }
    return graph.add("Concat", parts, {{"axis", 1}});
  };
  // An LSTM's gates are in the order f, i, c, o here, and i, o, f, c in ONNX, which has a second bias for each.
  const Ints order = lstm ? Ints{1, 3, 0, 2} : Ints{0, 1, 2};
  Ints biases = order;
  biases.resize(2 * order.size(), -1);
  if (linear_first) biases.back() = 3;
  const auto swapped = [&](ValueId value) {
    if (graph[value].rank() != 3) invalid_model("its data and states have the wrong number of axes");
    return graph.add_transpose(value, {1, 0, 2});
  };
  const ValueId data = swapped(sequence[0]);
  ValueId lengths = sequence[states + 1];
  if (lengths != kAbsent && fully_known(graph[lengths]) &&
      std::ranges::all_of(known_ints(graph, lengths, "the lengths"), [&](int64_t n) { return n == graph[data].shape[0]; })) {
    lengths = kAbsent;
  }
  ValueIds operands = {data, gates(sequence[states + 2], order), gates(sequence[states + 3], order),
                       gates(sequence[states + 4], biases), lengths};
  for (std::size_t i = 1; i <= states; ++i) operands.push_back(swapped(sequence[i]));
  ValueIds outputs = layer.finish_as_onnx(lstm ? "LSTM" : "GRU", operands, attributes, lstm ? 3 : 2);
  outputs[0] = graph.add_transpose(outputs[0], {2, 1, 0, 3});
  for (std::size_t i = 1; i <= states; ++i) outputs[i] = swapped(outputs[i]);
  return outputs;
}

// A cell is a sequence of one step.
Converter cell(bool lstm) {
  return [lstm](const Layer& layer) {
    ir::Graph& graph = layer.graph;
    const std::size_t first_weights = lstm ? 3 : 2;
    ValueIds sequence;
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
      if (i == first_weights) sequence.push_back(kAbsent);
      sequence.push_back(graph.add("Unsqueeze", {layer.input(i), graph.add_ints({i < first_weights ? 1 : 0})}));
    }
    ValueIds states = add_sequence(layer, lstm, sequence);
    states.erase(states.begin());
    for (ValueId& state : states) state = graph.add("Squeeze", {state, graph.add_ints({1})});
    return states;
  };
}

// An entry of a TensorIterator's port map.
struct Connection {
  int64_t port;   // of the layer
  int64_t inner;  // the id of a Parameter or Result of its body
  std::optional<int64_t> axis;  // along which each step has its own slice
  bool backwards;
};

std::vector<Connection> connections(const Layer& layer, const char* side) {
  std::vector<Connection> list;
  for (const pugi::xml_node element : layer.xml.child("port_map").children(side)) {
    const Settings entry(element);
    const int64_t stride = entry.integer("stride", 1);
    list.push_back({entry.integer("external_port_id"), entry.integer("internal_layer_id"), {}, stride < 0});
    if (!entry.has("axis")) continue;
    list.back().axis = entry.integer("axis");
    if ((stride != 1 && stride != -1) || entry.integer("part_size", 1) != 1 ||
        entry.integer(stride < 0 ? "end" : "start", 0) != 0 || entry.integer(stride < 0 ? "start" : "end", -1) != -1) {
      unsupported("it must step along whole axes, one element at a time");
    }
  }
  return list;
}

// The position among the layer's inputs or outputs of the port with `id`.
std::size_t port_position(const Layer& layer, const char* side, int64_t id) {
  std::size_t position = 0;
  for (const pugi::xml_node port : layer.xml.child(side).children("port")) {
    if (id_of(port) == id) return position;
    ++position;
  }
  invalid_model("its port map names the port {}, which it does not have", id);
}

// Unrolled: the body is added once for each step.
ValueIds convert_tensor_iterator(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const std::vector<Connection> inputs = connections(layer, "input");
  const std::vector<Connection> outputs = connections(layer, "output");
  const auto outer = [&](const Connection& input) { return layer.input(port_position(layer, "input", input.port)); };
  std::map<int64_t, ValueId> parameters;
  int64_t steps = kFreeAxis;
  for (const Connection& input : inputs) {
    const ir::Value& value = graph[parameters[input.inner] = outer(input)];
    if (input.axis) steps = value.shape[normalize_axis(*input.axis, value.rank())];
  }
  if (steps < 1) unsupported("it must have a fixed number of steps");
  std::vector<ValueIds> produced(outputs.size());
  for (int64_t step = 0; step < steps; ++step) {
    for (const Connection& input : inputs) {
      const int64_t index = input.backwards ? steps - 1 - step : step;
      if (input.axis) parameters[input.inner] = add_slice(graph, outer(input), *input.axis, index, index + 1);
    }
    const std::map<int64_t, Source> results = add_network(layer.import, layer.xml.child("body"), parameters);
    const auto result = [&](int64_t id) {
      if (!results.contains(id)) invalid_model("its body has no Result with the id {}", id);
      return results.at(id).value;
    };
    for (const pugi::xml_node edge : layer.xml.child("back_edges").children("edge")) {
      parameters[Settings(edge).integer("to-layer")] = result(Settings(edge).integer("from-layer"));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) produced[i].push_back(result(outputs[i].inner));
  }
  ValueIds values(std::ranges::distance(layer.xml.child("output").children("port")), kAbsent);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Connection& output = outputs[i];
    if (output.axis && output.backwards) std::ranges::reverse(produced[i]);
    values[port_position(layer, "output", output.port)] =
        output.axis ? graph.add("Concat", produced[i], {{"axis", *output.axis}}) : graph.add("Identity", {produced[i].back()});
  }
  if (std::ranges::count(values, kAbsent) > 0) invalid_model("its port map leaves an output out");
  return values;
}

}  // namespace

void add_recurrent_converters(Converters& converters) {
  converters.insert({{"GRUCell", cell(false)},
                     {"GRUSequence", [](const Layer& layer) { return add_sequence(layer, false, layer.inputs); }},
                     {"LSTMCell", cell(true)},
                     {"LSTMSequence", [](const Layer& layer) { return add_sequence(layer, true, layer.inputs); }},
                     {"TensorIterator", convert_tensor_iterator}});
}

}  // namespace tercel::openvino
