// OpenVINO's recurrent layers.
#include "base/tensor.h"
#include "formats/openvino/layer.h"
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
      std::ranges::all_of(known_ints(graph, lengths, "the lengths"),
                          [&](int64_t n) { return n == graph[data].shape[0]; })) {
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

}  // namespace

void add_recurrent_converters(Converters& converters) {
  converters.insert({{"GRUCell", cell(false)},
                     {"GRUSequence", [](const Layer& layer) { return add_sequence(layer, false, layer.inputs); }},
                     {"LSTMCell", cell(true)},
                     {"LSTMSequence", [](const Layer& layer) { return add_sequence(layer, true, layer.inputs); }}});
}

}  // namespace tercel::openvino
