#include "graph/operators/control.h"

#include "graph/evaluation.h"
#include "graph/inference.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

constexpr int64_t kMaxLoopSteps = 1'000'000;
constexpr int kLoopControls = 2;

// A copy of a subgraph whose inputs from `first` on are the node's from `first + shift` on.
Graph bound_subgraph(const Call& call, std::string_view name, int first, int shift) {
  Graph graph = *call.attributes().get<std::shared_ptr<const Graph>>(name);
  same_length(std::ssize(graph.inputs) + shift, call.input_count(),
              "the numbers of inputs of the node and its subgraph");
  for (int i = first; i < std::ssize(graph.inputs); ++i) {
    if (call.value(i + shift).quantization) unsupported("a subgraph cannot read quantized values");
    graph[graph.inputs[i].value] = call.value(i + shift);
  }
  in_context([&] { return name; }, [&] { infer(graph); });
  return graph;
}

std::vector<Tensor> tensors_from(const Call& call, int first) {
  std::vector<Tensor> tensors;
  for (int i = first; i < call.input_count(); ++i) tensors.push_back(call.tensor(i));
  return tensors;
}

bool truth_of(const Tensor& condition) {
  if (condition.size() != 1) invalid_model("a condition must be one value, but is {}", describe(condition.shape()));
  return to_vector<int>(condition)[0] != 0;
}

// In place of a branch that cannot run for the shapes of its file, an importer leaves the reason.
Graph branch_of(const Call& call, bool condition) {
  const std::string_view name = condition ? "then_branch" : "else_branch";
  if (call.attributes().holds<std::string>(name)) unsupported("{}", call.attributes().get<std::string>(name));
  return bound_subgraph(call, name, 0, 1);
}

Types types_of_outputs(const Graph& graph) {
  Types types;
  for (const Port& port : graph.outputs) {
    const Value& value = graph[port.value];
    types.push_back({value.dtype, value.shape});
  }
  return types;
}

// Exporters guard a branch with the very condition that makes it valid, so one that is not valid here is passed over.
// Where the branches differ in rank, as around a Squeeze, the first is assumed; taking the other is then refused.
Types infer_either_branch(const Call& call) {
  Types types;
  try {
    types = types_of_outputs(branch_of(call, true));
  } catch (const Error&) {
    return types_of_outputs(branch_of(call, false));
  }
  Types others;
  try {
    others = types_of_outputs(branch_of(call, false));
  } catch (const Error&) {
    return types;
  }
  same_length(std::ssize(types), std::ssize(others), "the numbers of outputs of the branches");
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i].dtype != others[i].dtype) invalid_model("the branches give output {} different types", i);
    Shape& shape = types[i].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape.size() != others[i].shape.size() || shape[axis] != others[i].shape[axis]) shape[axis] = kFreeAxis;
    }
  }
  return types;
}

Types checked_ranks(const Call& call, Types types) {
  for (std::size_t i = 0; i < std::min(types.size(), call.node().outputs.size()); ++i) {
    expect_rank_as_assumed(call, static_cast<int>(i), types[i].shape);
  }
  return types;
}

Types infer_if(const Call& call) {
  const std::optional<Graph> branch = chosen_branch(call);
  return branch ? types_from_branch(call, *branch) : checked_ranks(call, infer_either_branch(call));
}

void evaluate_if(const Call& call, std::span<Tensor> outputs) {
  const std::vector<Tensor> results =
      evaluate(branch_of(call, truth_of(call.tensor(0))), tensors_from(call, 1), call.checkpoint());
  std::copy_n(results.begin(), outputs.size(), outputs.begin());
}

int carried_count(const Call& call) {
  const auto count = call.attributes().get<int64_t>("carried");
  if (count < 0 || count > call.input_count() - kLoopControls) invalid_model("it cannot carry {} values", count);
  return static_cast<int>(count);
}

// What is carried may change its lengths from step to step, so the body has those axes free.
Graph body_of(const Call& call) { return bound_subgraph(call, "body", kLoopControls + carried_count(call), 0); }

Types infer_loop(const Call& call) {
  call.expect_bool(1);
  if (call.ints(0).size() != 1) invalid_model("the number of steps must be one number");
  Types types = types_of_outputs(body_of(call));
  const int carried = carried_count(call);
  if (std::ssize(types) <= carried) invalid_model("its body gives too few outputs");
  types.erase(types.begin());
  for (int i = 0; i < std::ssize(types); ++i) {
    Shape& shape = types[i].shape;
    if (i >= carried) {
      shape.insert(shape.begin(), kFreeAxis);
    } else if (types[i].dtype != call.dtype(kLoopControls + i) || rank_of(shape) != call.rank(kLoopControls + i)) {
      unsupported("carried value {} changes its type or its number of axes", i);
    } else {
      std::ranges::fill(shape, kFreeAxis);
    }
  }
  return types;
}

Tensor stack(const std::vector<Tensor>& parts, const Value& model) {
  Shape shape = parts.empty() ? model.shape : parts[0].shape();
  if (!parts.empty()) shape.insert(shape.begin(), std::ssize(parts));
  std::ranges::replace(shape, kFreeAxis, int64_t{0});
  Tensor result(model.dtype, shape);
  std::byte* next = bytes_of(result);
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) invalid_argument("the steps of a loop give results of different shapes");
    next = std::copy_n(bytes_of(part), part.size_bytes(), next);
  }
  return result;
}

void evaluate_loop(const Call& call, std::span<Tensor> outputs) {
  const Graph body = body_of(call);
  const int carried = carried_count(call);
  std::vector<Tensor> state = tensors_from(call, 0);
  std::vector<std::vector<Tensor>> collected(outputs.size());
  std::uint64_t bytes = 0;
  for (int64_t step = 0, steps = call.ints(0)[0]; step < steps && truth_of(state[1]); ++step) {
    if (step == kMaxLoopSteps) fail(ErrorKind::kLimit, "the loop has not ended after {} steps, the limit", step);
    state[0] = make_scalar(step);
    state[1] = make_scalar(true);
    const std::vector<Tensor> results = evaluate(body, state, call.checkpoint());
    std::copy_n(results.begin(), 1 + carried, state.begin() + 1);
    for (std::size_t i = carried; i < outputs.size(); ++i) {
      check_memory(bytes += 2 * results[1 + i].size_bytes(), "what the loop collects");
      collected[i].push_back(results[1 + i]);
    }
  }
  for (int i = 0; i < std::ssize(outputs); ++i) {
    outputs[i] = i < carried ? state[kLoopControls + i] : stack(collected[i], call.output(i));
  }
}

}  // namespace

bool has_subgraphs(const Node& node) { return node.is("If") || node.is("Loop"); }

std::optional<Graph> chosen_branch(const Call& call) {
  call.expect_bool(0);
  if (call.contents(0) == nullptr) return std::nullopt;
  return branch_of(call, truth_of(call.tensor(0)));
}

Types types_from_branch(const Call& call, const Graph& branch) { return checked_ranks(call, types_of_outputs(branch)); }

void define_control(OperatorTable& table) {
  table.push_back({.name = "If",
                   .kind = Kind::kStored,
                   .max_inputs = kAnyCount,
                   .parameters = {0},
                   .attributes = {"then_branch", "else_branch"},
                   .infer = infer_if,
                   .evaluate = evaluate_if});
  table.push_back({.name = "Loop",
                   .kind = Kind::kStored,
                   .min_inputs = kLoopControls,
                   .max_inputs = kAnyCount,
                   .attributes = {"body", "carried"},
                   .infer = infer_loop,
                   .evaluate = evaluate_loop});
}

}  // namespace tercel::ir
