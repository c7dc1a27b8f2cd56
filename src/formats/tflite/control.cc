// TFLite's operators that run subgraphs.
#include "formats/tflite/converter.h"
#include "graph/inference.h"

namespace tercel::tflite {
namespace {

// It comes with a subgraph of plainer operators.
ValueIds convert_composite(const NodeContext& node) {
  return node.add_subgraph(node.graph, required(node.op.more_options_as_Composite()).subgraph(), node.inputs);
}

ValueIds convert_if(const NodeContext& node) {
  const auto& options = required(node.op.options_as_If());
  if (node.inputs.empty()) invalid_model("it has no condition");
  const auto branch = [&](std::size_t index) {
    return import_branch(
        node.graph, {node.inputs.begin() + 1, node.inputs.end()},
        [&](ir::Graph& graph, const ValueIds& inputs) { return node.add_subgraph(graph, index, inputs); });
  };
  return add_with_outputs(node.graph, "If", node.inputs,
                          {{"then_branch", branch(options.first())}, {"else_branch", branch(options.second())}},
                          std::ssize(node.declared_outputs));
}

// Unrolled. This is how Keras writes recurrent layers, with a counter that starts from a constant.
ValueIds convert_while(const NodeContext& node) {
  const auto& options = required(node.op.options_as_While());
  ValueIds carried;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) carried.push_back(node.input(i));
  for (int step = 0; step <= kMaxUnrolled; ++step) {
    const ValueIds condition = node.add_subgraph(node.graph, options.first(), carried);
    if (condition.size() != 1) invalid_model("its condition must give one value");
    if (!fully_known(node.graph[condition[0]])) break;
    if (known_ints(node.graph, condition[0], "its condition") == Ints{0}) return carried;
    carried = node.add_subgraph(node.graph, options.second(), carried);
  }
  unsupported("it must have a fixed number of steps, up to {}", kMaxUnrolled);
}

}  // namespace

void add_control_converters(Converters& converters) {
  converters.insert({{"IF", convert_if}, {"STABLEHLO_COMPOSITE", convert_composite}, {"WHILE", convert_while}});
}

}  // namespace tercel::tflite
