// LSTM, GRU and RNN: for each direction, one MatMul over all steps, and then a Recurrence.
#include "formats/onnx/converter.h"
#include "graph/operator.h"

namespace tercel::onnx {
namespace {

constexpr std::size_t kBiases = 3;
constexpr std::size_t kLengths = 4;

// The activations of each direction, with an alpha and a beta for each. The file lists only those that are used.
std::vector<ir::Attributes> take_activations(NodeContext& node, int directions) {
  std::vector<std::string> usual = {"Tanh"};
  if (node.type != "RNN") usual.insert(usual.begin(), "Sigmoid");
  if (node.type == "LSTM") usual.emplace_back("Tanh");
  const auto names = node.take("activations", std::vector<std::string>{});
  if (!names.empty() && names.size() < usual.size() * directions) invalid_model("it lists too few activations");
  const auto taker = [&](std::string_view name) {
    return [numbers = node.take(name, std::vector<float>{}), next = std::size_t{0}](float fallback) mutable {
      return next < numbers.size() ? numbers[next++] : fallback;
    };
  };
  auto next_alpha = taker("activation_alpha");
  auto next_beta = taker("activation_beta");
  const std::map<std::string_view, float> usual_alphas = {{"Elu", 1}, {"HardSigmoid", 0.2F}, {"LeakyRelu", 0.01F}};
  std::vector<ir::Attributes> settings(directions, node.attributes);
  for (int direction = 0; direction < directions; ++direction) {
    std::vector<std::string> own = usual;
    std::vector<float> alphas;
    std::vector<float> betas;
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (!names.empty()) own[i] = names[direction * own.size() + i];
      alphas.push_back(usual_alphas.contains(own[i]) ? next_alpha(usual_alphas.at(own[i])) : 0);
      betas.push_back(own[i] == "HardSigmoid" ? next_beta(0.5F) : 0);
    }
    settings[direction].set("activations", own);
    settings[direction].set("activation_alpha", alphas);
    settings[direction].set("activation_beta", betas);
  }
  node.take_all();
  return settings;
}

// The inputs of the Recurrence for one direction. Steps come first in `x`, and directions in the initial states.
ValueIds recurrence_inputs(const NodeContext& node, Term x, int direction, bool resets_after_product) {
  const auto part = [&](std::size_t index) {
    return node.has(index) ? ValueId{node.input(index).at(direction)} : kAbsent;
  };
  const Term weights = node.term(part(2)).transpose({1, 0});
  ValueId bias = kAbsent;
  ValueId reset_bias = kAbsent;
  if (node.has(kBiases)) {
    const int64_t size = weights.value().shape[0];
    const int64_t width = weights.value().shape[1];
    const Term both = node.term(part(kBiases));
    Term of_state = both.slice(0, width, 2 * width);
    if (resets_after_product) {
      reset_bias = of_state.slice(0, width - size, width);
      of_state = of_state.slice(0, 0, width - size).apply("Pad", {x.ints({0, size})});
    }
    bias = both.slice(0, 0, width) + of_state;
  }
  const Term gates = x.apply("MatMul", {part(1), bias}, {{"transpose_b", 1}});
  return {gates, weights, node.optional_input(kLengths), part(5), part(6), part(7), reset_bias};
}

ValueIds convert_recurrent(NodeContext& node) {
  node.attributes.erase("hidden_size");  // the weights show it
  if (node.rank(1) != 3 || node.rank(2) != 3) invalid_model("its weights must have three axes");
  const int way = node.take_choice("direction", {"forward", "reverse", "bidirectional"});
  const bool batch_first = node.take_flag("layout");
  for (const std::size_t index : {0, 5, 6}) {
    if (batch_first && node.has(index)) node.set_input(index, node.input(index).transpose({1, 0, 2}));
  }
  node.attributes.set("cell", std::string(node.type));
  std::vector<ir::Attributes> settings = take_activations(node, way == 2 ? 2 : 1);
  std::array<std::vector<Term>, 3> results;
  for (int direction = 0; direction < std::ssize(settings); ++direction) {
    settings[direction].set("reverse", way == 1 || direction == 1 ? 1 : 0);
    const ValueIds outputs = {node.graph.add_value({}), node.graph.add_value({}), node.graph.add_value({})};
    node.graph.add_node(
        {.op = &ir::operator_named("Recurrence"),
         .inputs = recurrence_inputs(node, node.input(0), direction, settings[direction].flag("linear_before_reset")),
         .outputs = outputs,
         .attributes = settings[direction]});
    for (std::size_t i = 0; i < outputs.size(); ++i) results.at(i).push_back(node.term(outputs[i]).unsqueeze({-3}));
  }
  ValueIds outputs;
  for (const std::vector<Term>& directions : results) {
    const Term joined = Term::concat(directions, -3);
    outputs.push_back(batch_first ? joined.transpose(joined.rank() == 4 ? Ints{2, 0, 1, 3} : Ints{1, 0, 2}) : joined);
  }
  return outputs;
}

// Its weights are transposed 8-bit integers, with scales and zero points from input 8 on. It runs in float.
ValueIds convert_quantized_lstm(NodeContext& node) {
  for (const std::size_t index : {1, 2}) {
    const auto for_rows = [&](std::size_t at) { return node.input(at).cast(DType::kFloat32).along(0, 3); };
    const Term centred = node.input(index).transpose({0, 2, 1}).cast(DType::kFloat32) - for_rows(7 + 2 * index);
    node.set_input(index, centred * for_rows(6 + 2 * index));
  }
  node.type = "LSTM";
  return convert_recurrent(node);
}

}  // namespace

void add_recurrent_converters(Converters& converters) {
  converters.insert({{"GRU", convert_recurrent},
                     {"LSTM", convert_recurrent},
                     {"RNN", convert_recurrent},
                     {"com.microsoft.DynamicQuantizeLSTM", convert_quantized_lstm}});
}

}  // namespace tercel::onnx
