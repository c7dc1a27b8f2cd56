#include "graph/inference.h"

#include <algorithm>

#include "graph/evaluation.h"
#include "graph/operator.h"
#include "graph/operators/control.h"
#include "graph/ports.h"
#include "graph/quantization.h"

namespace tercel::ir {
namespace {

// Enough for any arithmetic on shapes. Larger constants are left to the folding pass.
constexpr int64_t kMaxDerivedElements = 64;

bool is_small(const Value& value) {
  const int64_t count = element_count(value.shape);
  return is_static(value.shape) && count <= kMaxDerivedElements;
}

void check_signature(const Node& node) {
  const Operator& op = *node.op;
  const auto count = std::ssize(node.inputs);
  if (count < op.min_inputs || count > op.max_inputs) {
    invalid_model("it has {} inputs, but takes {} {}", count, count < op.min_inputs ? "at least" : "at most",
                  count < op.min_inputs ? op.min_inputs : op.max_inputs);
  }
  for (int i = 0; i < (op.max_inputs == kAnyCount ? count : op.min_inputs); ++i) {
    if (node.inputs[i] == kAbsent) invalid_model("input {} is missing", i);
  }
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::find(op.attributes, name) == op.attributes.end()) {
      unsupported("the attribute '{}' is not supported", name);
    }
  }
}

// Works out the contents of small outputs, so that later shape rules can read them.
void derive_contents(Graph& graph, const Node& node) {
  if (!std::ranges::all_of(node.outputs, [&](ValueId id) { return is_small(graph[id]); })) return;
  const Call call(graph, node);
  const bool reads_shape_only = node.is("Shape");
  // Unknown elements survive being moved about, but not arithmetic.
  const bool carries_unknowns = node.op->selects() || (node.is("Cast") && call.output().dtype == DType::kInt64);
  std::vector<Tensor> inputs(node.inputs.size());
  for (int i = 0; i < call.input_count() && !reads_shape_only; ++i) {
    if (!call.has(i)) continue;
    const Value& value = call.value(i);
    const bool may_be_partial = carries_unknowns && node.op->is_data(i) && value.dtype == DType::kInt64;
    if (!is_small(value) || (!may_be_partial && !fully_known(value))) return;
    inputs[i] = call.contents(i) != nullptr ? call.tensor(i)
                                            : make_tensor(Ints(element_count(value.shape), kUnknown), value.shape);
  }
  std::vector<Tensor> outputs = evaluate_as_typed(graph, node, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) graph[node.outputs[i]].derived = std::move(outputs[i]);
}

// Once shapes are static, contents are either known in full or not at all, and backends rely on that.
void forget_partial_contents(Graph& graph, const Node& node) {
  for (const ValueId id : node.outputs) {
    if (graph[id].derived && !fully_known(graph[id]) &&
        std::ranges::all_of(graph.inputs, [&](const Port& port) { return is_static(graph[port.value].shape); })) {
      graph[id].derived.reset();
    }
  }
}

}  // namespace

bool fully_known(const Value& value) {
  if (!value.derived || value.dtype != DType::kInt64) return value.constant || value.derived;
  return std::ranges::count(value.derived->values<int64_t>(), kUnknown) == 0;
}

void infer(Graph& graph, const Node& node) {
  if (node.op == nullptr) return;
  check_signature(node);
  if (std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kAbsent && !graph[id].typed; })) return;
  infer_types(graph, node);
  if (!has_subgraphs(node)) derive_contents(graph, node);
  forget_partial_contents(graph, node);
}

void infer_types(Graph& graph, const Node& node) {
  const Call call(graph, node);
  // Of an If whose branch is known, contents may be known too.
  const std::optional<Graph> branch = node.is("If") ? chosen_branch(call) : std::nullopt;
  Types types = branch ? types_from_branch(call, *branch) : node.op->infer(call);
  if (node.outputs.empty()) invalid_model("it has no output");
  if (node.outputs.size() > types.size()) unsupported("output {} is not supported", types.size());
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    Value& output = graph[node.outputs[i]];
    element_count(types[i].shape);
    if (!output.quantization) {
      output.dtype = types[i].dtype;
    } else if (!is_float(types[i].dtype) && !node.is("Reinterpret")) {
      invalid_model("its result is {}, which cannot be quantized", name_of(types[i].dtype));
    }
    output.shape = std::move(types[i].shape);
    output.typed = true;
    output.derived.reset();
    if (branch && is_small(output)) {
      const Value& result = (*branch)[branch->outputs[i].value];
      output.derived = result.constant ? result.constant : result.derived;
    }
    check_quantization(output);
  }
}

void infer(Graph& graph) {
  for (const Node& node : graph.nodes) {
    in_context([&] { return describe(node); }, [&] { infer(graph, node); });
  }
}

void set_input_shapes(Graph& graph, const std::map<std::string, Shape>& shapes) {
  std::vector<std::string> changes;
  for (const auto& [name, shape] : shapes) {
    Value& input = graph[graph.inputs[find_port(graph.inputs, name, "input")].value];
    if (shape.size() != input.shape.size() || std::ranges::any_of(shape, [](int64_t n) { return n < kFreeAxis; })) {
      invalid_argument("input '{}' has the shape {}, and cannot take [{}]", name, describe(input.shape),
                       fmt::join(shape, ", "));
    }
    element_count(shape);
    input.shape = shape;
    changes.push_back(fmt::format("'{}' of shape {}", name, describe(shape)));
  }
  try {
    infer(graph);
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kInvalidArgument : error.kind(),
         "the model cannot take input {}: {}", fmt::join(changes, " with "), error.what());
  }
}

}  // namespace tercel::ir
