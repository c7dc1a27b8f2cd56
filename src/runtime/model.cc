#include "tercel/model.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/reference/backend.h"
#include "base/file.h"
#include "graph/ports.h"
#include "graph/task.h"
#include "runtime/buffers.h"
#include "runtime/plan_cache.h"
#include "runtime/unsupported.h"
#include "tercel/system.h"

namespace tercel {
namespace {

using runtime::Segment;

void check_options(const LoadOptions& options) {
  if (options.device != "cpu" && options.device != "reference") {
    unsupported("there is no device '{}'; give \"cpu\" or \"reference\"", options.device);
  }
  if (options.precision == "fp16" || options.precision == "bf16") {
    unsupported("the precision '{}' is not supported; give \"fp32\"", options.precision);
  }
  if (options.precision != "fp32") invalid_argument("there is no precision '{}'; give \"fp32\"", options.precision);
  if (options.threads < 0) invalid_argument("the thread count is {}; give a positive number", options.threads);
}

std::unique_ptr<Backend> make_backend(std::string_view device, const BackendOptions& options) {
  return device == "cpu" ? cpu::make_backend(options) : reference::make_backend();
}

// Adds a plan's steps and memory. `seconds` has an entry for each step, or none.
void add_plan(PlanSummary& summary, const PlanInfo& info, std::span<const double> seconds = {}) {
  summary.weight_bytes += info.weight_bytes;
  summary.working_bytes += info.working_bytes;
  for (std::size_t i = 0; i < info.steps.size(); ++i) {
    const StepInfo& step = info.steps[i];
    summary.steps.push_back(
        {step.kernel, step.name, step.macs, step.bytes, step.tiles, step.integer, seconds.empty() ? 0 : seconds[i]});
  }
}

std::optional<Clock::time_point> deadline_after(const std::optional<Seconds>& timeout) {
  constexpr Seconds kForever = std::chrono::years(100);  // more could overflow the clock
  if (!timeout) return std::nullopt;
  if (std::isnan(timeout->count()) || timeout->count() < 0) {
    invalid_argument("the timeout is {}; give a number of seconds that is not negative", timeout->count());
  }
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::min(*timeout, kForever));
}

std::string quoted_names(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> names;
  for (const TensorInfo& port : ports) names.push_back(fmt::format("'{}'", port.name));
  return fmt::format("{}", fmt::join(names, ", "));
}

// Zeros for each input. Empty if an axis other than the batch is free, and `shapes` does not give it.
std::optional<std::vector<Tensor>> blank_inputs(const std::vector<TensorInfo>& inputs, const Shapes& shapes) {
  std::vector<TensorInfo> given = inputs;
  for (const auto& [name, shape] : shapes) given[ir::find_port(inputs, name, "input")].shape = shape;
  std::vector<Tensor> tensors;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Shape& shape = given[i].shape;
    if (!shape.empty() && shape[0] == kFreeAxis) shape[0] = 1;
    if (!is_static(shape)) return std::nullopt;
    const Tensor blank = zeros(inputs[i].dtype, shape);
    const Tensor accepted = runtime::accept_input(blank, inputs[i]);
    tensors.push_back(reshape(blank, accepted.shape()));
  }
  return tensors;
}

}  // namespace

struct Model::State {
  // The first segment for these inputs. `keep` holds it while the cache may not.
  const Segment& first_segment(std::span<const Tensor> tensors, std::shared_ptr<const Segment>& keep) const {
    if (fixed) return *fixed;
    keep = cache->get(*open, tensors);
    return *keep;
  }

  std::vector<Tensor> accept(std::span<const TensorView> views) const {
    if (views.size() != inputs.size()) {
      invalid_argument("the model has {} input(s), but {} came; give an array for each of {}", inputs.size(),
                       views.size(), quoted_names(inputs));
    }
    std::vector<Tensor> tensors;
    tensors.reserve(views.size());
    for (std::size_t i = 0; i < views.size(); ++i) tensors.push_back(runtime::accept_input(views[i], inputs[i]));
    return tensors;
  }

  // Calls `run(segment, its inputs)` for `first` and each segment after it, and returns what the last call does.
  template <class Run>
  std::vector<Tensor> through_segments(const Segment& first, std::span<const Tensor> tensors, const Run& run) const {
    std::vector<Tensor> results = run(first, tensors);
    std::shared_ptr<const Segment> segment;
    for (const runtime::OpenGraph* rest = first.rest(); rest != nullptr; rest = segment->rest()) {
      segment = cache->get(*rest, results);
      results = run(*segment, std::span<const Tensor>(results));
    }
    return results;
  }

  // For an output with free axes, once a run has found its shape.
  void check_output(const MutableTensorView& view, std::size_t position, const Shape& shape) const {
    if (shape == outputs[position].shape) return;  // checked already
    TensorInfo output = outputs[position];
    output.shape = shape;
    runtime::check_output(view, output);
  }

  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const std::vector<TensorInfo>> output_names;  // for results, which must not keep the weights alive
  std::optional<Preprocess> preprocess;
  std::vector<std::string> labels;
  std::optional<TaskInfo> task;
  LoadOptions options;
  JobOptions job;
  // One of these two is set: the plan, or if inputs have free axes, the graph to make plans from.
  std::optional<Segment> fixed;
  std::optional<runtime::OpenGraph> open;
  std::unique_ptr<runtime::PlanCache> cache;  // null if no shape is ever open
};

Model::Model(const Graph& graph, const LoadOptions& options) {
  check_options(options);
  Graph shaped = graph;
  if (!options.shapes.empty()) shaped.reshape(options.shapes);
  ir::Graph source = shaped.representation();
  remove_unused(source);
  runtime::refuse_unsupported(source);
  if (options.dequantize) dequantize_outputs(source);

  auto state = std::make_shared<State>();
  state->inputs = describe_ports(source, source.inputs);
  state->outputs = describe_ports(source, source.outputs);
  state->output_names = std::make_shared<const std::vector<TensorInfo>>(state->outputs);
  state->preprocess = source.preprocess;
  state->task = ir::task_of(source);
  state->options = options;
  state->labels = std::move(source.labels);
  state->job = {.threads = options.threads == 0 ? thread_count() : std::min(options.threads, thread_count()),
                .priority = options.priority};
  const bool free_inputs = !std::ranges::all_of(state->inputs, is_static, &TensorInfo::shape);
  const bool many_plans = free_inputs || std::ranges::any_of(source.nodes, [&](const ir::Node& node) {
                            return !runtime::can_be_planned(source, node);
                          });
  std::unique_ptr<Backend> backend = make_backend(options.device, {state->job.threads, many_plans});
  if (free_inputs) {
    state->open.emplace(std::move(source), std::vector<bool>(state->inputs.size()));
  } else {
    state->fixed.emplace(std::move(source), *backend);
  }
  if (many_plans) state->cache = std::make_unique<runtime::PlanCache>(std::move(backend));
  state_ = std::move(state);
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }
const std::optional<Preprocess>& Model::preprocess() const { return state_->preprocess; }
const std::vector<std::string>& Model::labels() const { return state_->labels; }
const std::optional<TaskInfo>& Model::task() const { return state_->task; }
const LoadOptions& Model::options() const { return state_->options; }
int Model::threads() const { return state_->job.threads; }

Outputs Model::run(const TensorView& input, const RunOptions& options) const {
  return run(std::span(&input, 1), options);
}

Outputs Model::run(const std::map<std::string, TensorView>& inputs, const RunOptions& options) const {
  std::vector<const TensorView*> given(state_->inputs.size());
  for (const auto& [name, view] : inputs) {
    const std::size_t position = ir::find_port(state_->inputs, name, "input");
    if (std::exchange(given[position], &view) != nullptr) invalid_argument("input '{}' is given twice", name);
  }
  std::vector<TensorView> views;
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] == nullptr) {
      invalid_argument("input '{}' is missing; the model takes {}", state_->inputs[i].name,
                       quoted_names(state_->inputs));
    }
    views.push_back(*given[i]);
  }
  return run(views, options);
}

Outputs Model::run(std::span<const TensorView> inputs, const RunOptions& options) const {
  const State& state = *state_;
  JobOptions job = state.job;
  job.deadline = deadline_after(options.timeout);
  const std::vector<Tensor> tensors = state.accept(inputs);
  std::vector<const MutableTensorView*> out(options.out.empty() ? 0 : state.outputs.size());
  for (const auto& [name, view] : options.out) {
    const std::size_t position = ir::find_port(state.outputs, name, "output");
    if (std::exchange(out[position], &view) != nullptr) invalid_argument("output '{}' is given twice", name);
    runtime::check_output(view, state.outputs[position]);
  }
  runtime::check_distinct(out, state.outputs);

  std::shared_ptr<const Segment> keep;
  const Segment& first = state.first_segment(tensors, keep);
  std::vector<Tensor> results(state.outputs.size());
  if (first.rest() == nullptr) {
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (out[i] == nullptr) continue;
      const auto& [dtype, shape] = first.plan_outputs()[i];
      state.check_output(*out[i], i, shape);
      if (runtime::can_write_directly(*out[i], tensors)) results[i] = runtime::borrow(out[i]->data, dtype, shape);
    }
    first.run_plan(tensors, results, job);
  } else {
    results = state.through_segments(first, tensors,
                                     [&](const Segment& segment, auto given) { return segment.run(given, job); });
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (out[i] != nullptr) state.check_output(*out[i], i, results[i].shape());
    }
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i] != nullptr && results[i].data() != out[i]->data) runtime::copy_out(results[i], *out[i]);
  }
  return {state.output_names, std::move(results)};
}

void Model::warmup(const Shapes& shapes) const {
  const std::optional<std::vector<Tensor>> blanks = blank_inputs(state_->inputs, shapes);
  if (!blanks) return;
  std::shared_ptr<const Segment> keep;
  const Segment& first = state_->first_segment(*blanks, keep);
  std::vector<Tensor> results(first.plan_outputs().size());
  first.run_plan(*blanks, results, state_->job);
}

PlanSummary Model::plan(const Shapes& shapes) const {
  const std::optional<std::vector<Tensor>> blanks = blank_inputs(state_->inputs, shapes);
  if (!blanks) invalid_argument("the model's inputs have free axes; give their shapes");
  std::shared_ptr<const Segment> keep;
  PlanSummary summary;
  add_plan(summary, state_->first_segment(*blanks, keep).plan().info());
  return summary;
}

PlanSummary Model::profile(std::span<const TensorView> inputs, int runs) const {
  if (runs < 1) invalid_argument("the number of runs is {}; give a positive number", runs);
  const std::vector<Tensor> tensors = state_->accept(inputs);
  std::shared_ptr<const Segment> keep;
  PlanSummary summary;
  state_->through_segments(state_->first_segment(tensors, keep), tensors, [&](const Segment& segment, auto given) {
    add_plan(summary, segment.plan().info(), segment.time_steps(given, state_->job, runs));
    return segment.run(given, state_->job);
  });
  return summary;
}

const std::string& Outputs::name(std::size_t position) const {
  static_cast<void>((*this)[position]);
  return (*infos_)[position].name;
}

const Tensor& Outputs::operator[](std::size_t position) const {
  if (position >= size()) invalid_argument("there is no output {}; the model has {}", position, size());
  return tensors_[position];
}

const Tensor& Outputs::operator[](std::string_view name) const {
  return tensors_[ir::find_port(*infos_, name, "output")];
}

Model load(const Graph& graph, const LoadOptions& options) { return {graph, options}; }

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  check_options(options);
  const Graph graph = read(path);
  return in_file(path, [&] { return load(graph, options); });
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options) { return load(read(bytes), options); }

}  // namespace tercel
