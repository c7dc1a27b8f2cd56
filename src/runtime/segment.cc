#include "runtime/segment.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "graph/edits.h"
#include "graph/evaluation.h"
#include "graph/inference.h"
#include "passes/passes.h"

namespace tercel::runtime {
namespace {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;

// The parameters that keep a node's shapes open, if it is worth a plan for each of their values. It is not where the
// node only copies, or has little to do. A branch always is.
ValueIds parameters_to_pin(const ir::Graph& graph, const ir::Node& node) {
  constexpr int64_t kLargestParameter = 2 * int64_t{kMaxRank};
  constexpr int64_t kLeastWork = 4096;
  const ir::Call call(graph, node);
  if (node.is("If") && !fully_known(call.value(0))) return {node.inputs[0]};
  const auto is_large = [&](int i) { return element_count(call.shape(i)) >= kLeastWork; };
  if (node.op->copies || node.op->kind == ir::Kind::kView || std::ranges::none_of(data_inputs(node), is_large)) {
    return {};
  }
  ValueIds unknown;
  for (const int i : node.op->parameters) {
    if (!call.has(i) || fully_known(call.value(i))) continue;
    if (element_count(call.shape(i)) > kLargestParameter) return {};
    unknown.push_back(node.inputs[i]);
  }
  return unknown;
}

std::vector<ir::Port> ports_where(const ir::Graph& graph, const std::function<bool(ValueId)>& wanted) {
  std::vector<ir::Port> ports;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (wanted(id)) ports.push_back({graph[id].name, id});
  }
  return ports;
}

int64_t next_serial() {
  static std::atomic<int64_t> count;
  return ++count;
}

}  // namespace

bool can_be_planned(const ir::Graph& graph, const ir::Node& node) {
  if (node.is("If") && !fully_known(graph[node.inputs[0]])) return false;
  return std::ranges::all_of(node.outputs, [&](ValueId id) { return graph[id].typed && is_static(graph[id].shape); });
}

OpenGraph::OpenGraph(ir::Graph graph, std::vector<bool> pinned)
    : graph(std::move(graph)), pinned(std::move(pinned)), serial(next_serial()) {}

ir::Graph OpenGraph::close(std::span<const Tensor> inputs) const {
  ir::Graph closed = graph;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    ir::Port& port = closed.inputs[i];
    ir::Value& value = closed[port.value];
    value.typed = true;
    value.dtype = inputs[i].dtype();
    value.shape = inputs[i].shape();
    if (!pinned[i]) continue;
    port.value = closed.add_value(value);  // still passed to the plan, and unread
    value.constant = copy_of(inputs[i]);
  }
  try {
    infer(closed);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidModel) throw;
    std::vector<std::string> shapes;
    for (const ir::Port& port : closed.inputs)
      shapes.push_back(fmt::format("'{}' of shape {}", port.name, describe(closed[port.value].shape)));
    invalid_argument("the model cannot take {}: {}", fmt::join(shapes, " with "), error.what());
  }
  return closed;
}

Ints OpenGraph::key(std::span<const Tensor> inputs) const {
  Ints key = {serial};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    key.push_back(rank_of(inputs[i].shape()));
    key.insert(key.end(), inputs[i].shape().begin(), inputs[i].shape().end());
    if (!pinned[i]) continue;
    const auto* bytes = static_cast<const std::uint8_t*>(inputs[i].data());
    key.insert(key.end(), bytes, bytes + inputs[i].size_bytes());
  }
  return key;
}

Segment::Segment(ir::Graph graph, Backend& backend) {
  remove_unused(graph);
  settle_shapes(graph);
  if (!std::ranges::all_of(graph.nodes, [&](const ir::Node& node) { return can_be_planned(graph, node); })) {
    graph = split(std::move(graph));
  }
  optimize(graph);
  for (const ir::Port& port : graph.outputs)
    plan_outputs_.push_back({graph[port.value].dtype, graph[port.value].shape});
  plan_ = backend.plan(std::move(graph));
}

ir::Graph Segment::split(ir::Graph graph) {
  enum class Stage : std::uint8_t { kPlan, kFinders, kRest };
  std::vector<Stage> written(graph.values.size(), Stage::kPlan);
  std::vector<bool> read_by_finders(graph.values.size());
  std::vector<bool> read_by_rest(graph.values.size());
  std::vector<bool> pinned(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    Stage stage = Stage::kPlan;
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kAbsent && written[id] != Stage::kPlan; })) {
      stage = Stage::kRest;
    } else if (!can_be_planned(graph, node)) {
      const ValueIds parameters = parameters_to_pin(graph, node);
      for (const ValueId id : parameters) pinned[id] = true;
      stage = parameters.empty() ? Stage::kFinders : Stage::kRest;
    }
    for (const ValueId id : node.outputs) {
      written[id] = stage;
      if (stage == Stage::kPlan && fully_known(graph[id])) graph[id].constant = graph[id].derived;
    }
    for (const ValueId id : node.inputs) {
      if (id != kAbsent && stage != Stage::kPlan) (stage == Stage::kRest ? read_by_rest : read_by_finders)[id] = true;
    }
  }
  for (const ir::Port& port : graph.outputs) read_by_rest[port.value] = true;

  // What follows from constants alone, such as dequantized weights, is left to the segment that reads it.
  const std::vector<bool> varies = find_dependents(graph, values_of(graph.inputs));
  const auto is_passed_on = [&](ValueId id) {
    return read_by_rest[id] && written[id] != Stage::kRest && !graph[id].constant &&
           (varies[id] || pinned[id] || written[id] == Stage::kFinders);
  };
  const std::vector<ir::Port> passed_on = ports_where(graph, is_passed_on);
  const std::vector<ir::Port> planned = ports_where(graph, [&](ValueId id) {
    return written[id] == Stage::kPlan && !graph[id].constant && (read_by_finders[id] || is_passed_on(id));
  });
  std::vector<bool> pinned_inputs;
  for (const ir::Port& port : passed_on) pinned_inputs.push_back(pinned[port.value]);
  finders_ = extract(graph, planned, passed_on);
  rest_ = std::make_unique<OpenGraph>(extract(graph, passed_on, graph.outputs), std::move(pinned_inputs));
  return extract(graph, graph.inputs, planned);
}

void Segment::run_plan(std::span<const Tensor> inputs, std::span<Tensor> outputs, const JobOptions& options) const {
  constexpr std::size_t kFew = 16;  // so many pointers need no allocation
  std::array<void*, kFew> few{};
  std::vector<void*> many(inputs.size() + outputs.size() > kFew ? inputs.size() + outputs.size() : 0);
  void** pointers = many.empty() ? few.data() : many.data();
  for (std::size_t i = 0; i < inputs.size(); ++i) pointers[i] = inputs[i].storage().get();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].data() == nullptr) outputs[i] = Tensor(plan_outputs_[i].dtype, plan_outputs_[i].shape);
    pointers[inputs.size() + i] = outputs[i].data();
  }
  check_deadline(options);
  plan_->run({pointers, inputs.size()}, {pointers + inputs.size(), outputs.size()}, options);
}

std::vector<Tensor> Segment::run(std::span<const Tensor> inputs, const JobOptions& options) const {
  std::vector<Tensor> planned(plan_outputs_.size());
  run_plan(inputs, planned, options);
  return rest_ ? evaluate(finders_, planned, [&] { check_deadline(options); }) : planned;
}

std::vector<double> Segment::time_steps(std::span<const Tensor> inputs, const JobOptions& options, int runs) const {
  std::vector<Tensor> outputs(plan_outputs_.size());
  run_plan(inputs, outputs, options);
  std::vector<const void*> sources;
  std::vector<void*> targets;
  for (const Tensor& input : inputs) sources.push_back(input.data());
  for (Tensor& output : outputs) targets.push_back(output.data());
  std::vector<std::vector<double>> times(runs);
  for (std::vector<double>& run : times) run = plan_->time_steps(sources, targets, options);
  std::vector<double> medians;
  for (std::size_t step = 0; step < times[0].size(); ++step) {
    std::ranges::nth_element(times, times.begin() + runs / 2, {}, [&](const auto& run) { return run[step]; });
    medians.push_back(times[runs / 2][step]);
  }
  return medians;
}

}  // namespace tercel::runtime
