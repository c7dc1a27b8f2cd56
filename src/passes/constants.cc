// Work that need not be done on every run.
#include "graph/evaluation.h"
#include "graph/inference.h"
#include "graph/operators/movement.h"
#include "graph/operators/resize.h"
#include "passes/passes.h"

namespace tercel::ir {
namespace {

// True if the node gives its first input as it is, provided that the shape stays the same.
bool may_take_everything(const Call& call) {
  const Node& node = call.node();
  if (node.is("Concat")) return node.inputs.size() == 1;
  if (node.is("Split")) return node.outputs.size() == 1;
  if (!parameters_known(call) || call.shape() != call.output().shape) return false;
  if (node.is("Pad")) return std::ranges::count(pad_amounts(call), 0) == int64_t{2} * call.rank();
  if (node.is("Slice"))
    return std::ranges::all_of(slice_ranges(call), [](const SliceRange& range) { return range.step > 0; });
  if (node.is("Resize")) {
    return std::ranges::none_of(identity_permutation(call.rank()),
                                [&](int64_t axis) { return resize_taps(call, static_cast<int>(axis)).has_value(); });
  }
  return node.is("Expand") || node.is("Tile");
}

bool is_filled_with(const Value& value, float number) {
  return value.constant && value.dtype == DType::kFloat32 &&
         std::ranges::all_of(value.constant->values<float>(), [&](float element) { return element == number; });
}

}  // namespace

bool fold_constants(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  std::vector<Tensor> results;
  if (std::ranges::all_of(node.outputs, [&](ValueId id) { return fully_known(graph[id]); })) {
    for (const ValueId id : node.outputs) results.push_back(*graph[id].derived);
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
  if (!is_view && !only_converts && !may_take_everything(call)) return false;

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

bool remove_needless_operands(Rewriter& rewriter, const Node& node) {
  const Graph& graph = rewriter.graph();
  const Call call = rewriter.call(node);
  if (!node.op->binary || !is_plain_float(call)) return false;
  const bool scales = node.is("Mul") || node.is("Div");
  for (int side = 0; side < 2; ++side) {
    const bool has_neutral = node.is("Add") || node.is("Mul") || (side == 1 && (node.is("Sub") || node.is("Div")));
    if (has_neutral && call.shape(1 - side) == call.output().shape &&
        is_filled_with(call.value(side), scales ? 1 : 0)) {
      return rewriter.replace(node.output(), node.inputs[1 - side]);
    }
    const Node* expand = rewriter.producer(node.inputs[side], "Expand");
    if (expand != nullptr && stored_alike(rewriter.call(*expand)) &&
        broadcast(graph[expand->inputs[0]].shape, call.shape(1 - side)) == call.output().shape) {
      ValueIds inputs = node.inputs;
      inputs[side] = expand->inputs[0];
      return rewriter.replace_all(node, rewriter.add_copy(node, inputs));
    }
  }
  return false;
}

}  // namespace tercel::ir
