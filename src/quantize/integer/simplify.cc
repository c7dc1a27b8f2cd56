#include "quantize/integer/simplify.h"

#include <numeric>

#include "graph/edits.h"
#include "passes/passes.h"

namespace tercel::quantizer {
namespace {

// What follows from shapes stays, so that the result can still be reshaped, and so does what would grow the file.
bool fold_weights(ir::Rewriter& rewriter, const ir::Node& node) {
  const ir::Graph& graph = rewriter.graph();
  int64_t room = 4096;
  for (const ir::ValueId id : node.inputs) {
    if (id != ir::kAbsent && !graph[id].constant) return false;
    if (id != ir::kAbsent) room += element_count(graph[id].shape);
  }
  const auto is_small = [&](ir::ValueId id) {
    return is_static(graph[id].shape) && element_count(graph[id].shape) <= room;
  };
  return std::ranges::all_of(node.outputs, is_small) && ir::fold_constants(rewriter, node);
}

void refuse_quantized(const ir::Graph& graph) {
  const std::vector<bool> varies = find_dependents(graph, values_of(graph.inputs));
  std::vector<bool> integers(graph.values.size());
  for (std::size_t id = 0; id < integers.size(); ++id) integers[id] = graph.values[id].quantization.has_value();
  for (const ir::Node& node : graph.nodes) {
    if (node.op->macs && varies[node.inputs[0]] && integers[node.inputs[0]] && integers[node.inputs[1]]) {
      invalid_argument("the model is quantized already, as {} shows; give the float model, or use this one as it is",
                       describe(node));
    }
    if (node.is("Dequantize") || (node.op->selects() && integers[node.inputs[0]])) integers[node.output()] = true;
  }
}

}  // namespace

Simplified simplify(const ir::Graph& source) {
  Simplified result{source, ir::ValueIds(source.values.size(), ir::kAbsent)};
  ir::Graph& graph = result.graph;
  remove_unused(graph);
  refuse_quantized(graph);
  widen_float16(graph);

  // The last node that a rule adds gives its result, which keeps the name.
  std::map<ir::ValueId, ir::ValueId> replaced;
  const auto keeping_names = [&](const ir::Rewriter::Rule& rule) {
    return [&replaced, rule](ir::Rewriter& rewriter, const ir::Node& node) {
      ir::Graph& edited = rewriter.graph();
      const std::size_t before = edited.nodes.size();
      if (!rule(rewriter, node)) return false;
      if (edited.nodes.size() > before) {
        const ir::ValueId replacement = replaced[node.output()] = edited.nodes.back().output();
        edited[replacement].name = edited[node.output()].name;
      }
      return true;
    };
  };
  ir::Rewriter::run(graph,
                    {fold_weights, keeping_names(ir::fold_scale_and_offset), keeping_names(ir::recognize_activations)});

  std::vector<bool> live(graph.values.size());
  for (const ir::Port& port : source.inputs) live[port.value] = true;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.outputs) live[id] = true;
  }
  for (ir::ValueId id = 0; id < std::ssize(source.values); ++id) {
    const ir::ValueId now = replaced.contains(id) ? replaced[id] : id;
    if (live[now]) result.destinations[id] = now;
  }
  for (auto node = source.nodes.rbegin(); node != source.nodes.rend(); ++node) {
    for (const ir::ValueId id : node->inputs) {
      if (id != ir::kAbsent && !source[id].constant && !node->outputs.empty() && result.destinations[id] == ir::kAbsent)
        result.destinations[id] = result.destinations[node->output()];
    }
  }
  return result;
}

}  // namespace tercel::quantizer
