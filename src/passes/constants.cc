// Work that need not be done on every run.
#include "graph/evaluation.h"
#include "graph/inference.h"
#include "passes/passes.h"

namespace tercel::ir {

bool fold_constants(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  std::vector<Tensor> results;
  if (std::ranges::all_of(node.outputs, [&](ValueId id) { return fully_known(graph[id]); })) {
    for (const ValueId id : node.outputs) results.push_back(Tensor(*graph[id].derived));
  } else if (std::ranges::all_of(node.outputs, [&](ValueId id) { return element_count(graph[id].shape) == 0; })) {
    for (const ValueId id : node.outputs) results.emplace_back(graph[id].dtype, graph[id].shape);
  } else {
    std::vector<Tensor> inputs;
    for (const ValueId id : node.inputs) {
      if (id != kAbsent && !graph[id].constant) return false;
      inputs.push_back(id == kAbsent ? Tensor() : *graph[id].constant);
    }
    results = evaluate(graph, node, inputs);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    rewriter.replace(node.outputs[i], graph.add_constant(std::move(results[i]), graph[node.outputs[i]].quantization));
  }
  return true;
}

bool fold_plain_constants(Rewriter& rewriter, const Node& node) {
  const bool reads_dequantized =
      std::ranges::any_of(node.inputs, [&](ValueId id) { return rewriter.producer(id, "Dequantize") != nullptr; });
  return !node.is("Dequantize") && (!reads_dequantized || node.is("Shape")) && fold_constants(rewriter, node);
}

bool remove_needless_copies(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const Value& output = graph[node.output()];
  const Call call = rewriter.call(node);
  const bool is_view = node.op->kind == Kind::kView && stored_alike(call);
  const bool only_converts = node.is("Reinterpret") || node.is("Quantize") || node.is("Cast");
  const bool takes_everything = (node.is("Concat") && node.inputs.size() == 1) ||
                                (node.is("Split") && node.outputs.size() == 1) || node.is("Expand") || node.is("Tile");
  if (!is_view && !only_converts && !takes_everything) return false;

  // Of a chain of views, or of reinterpretations, only the last matters.
  ValueId source = node.inputs[0];
  if (const Node* before = rewriter.producer(source)) {
    const bool both_views = is_view && before->op->kind == Kind::kView && stored_alike(rewriter.call(*before));
    if (both_views || (node.is("Reinterpret") && before->is("Reinterpret"))) source = before->inputs[0];
  }
  if (graph[source].shape == output.shape && same_storage(graph[source], output))
    return rewriter.replace(node.output(), source);
  if (source == node.inputs[0]) return false;
  return is_view ? rewriter.replace(node.output(), graph.add_reshape(source, output.shape))
                 : rewriter.replace_all(node, rewriter.add_copy(node, {source}));
}

}  // namespace tercel::ir
