#include "tercel/model.h"

#include <algorithm>

#include "backends/opencl/backend.h"
#include "base/file.h"
#include "base/tensor.h"
#include "graph/ports.h"
#include "graph/task.h"
#include "runtime/buffers.h"
#include "runtime/job.h"
#include "runtime/unsupported.h"
#include "tercel/system.h"

namespace tercel {
namespace {

void check_options(const LoadOptions& options) {
  const bool on_gpu = opencl::is_device_name(options.device);
  if (!on_gpu && options.device != "cpu" && options.device != "reference") {
    unsupported("there is no device '{}'; give \"cpu\", \"opencl\" or \"reference\"", options.device);
  }
  if (options.precision == "fp16" && !on_gpu) {
    unsupported(R"(the precision 'fp16' is not supported on the CPU; give "fp32" or "bf16")");
  }
  if (options.precision != "fp32" && options.precision != "fp16" && options.precision != "bf16") {
    invalid_argument(R"(there is no precision '{}'; give "fp32" or "bf16")", options.precision);
  }
  if (options.threads < 0) invalid_argument("the thread count is {}; give a positive number", options.threads);
  constexpr int kLargestBatch = 1024;
  if (options.max_batch < 1 || options.max_batch > kLargestBatch) {
    invalid_argument("max_batch is {}; give a number from 1 to {}", options.max_batch, kLargestBatch);
  }
  runtime::time_after({}, options.batch_timeout, "batch_timeout");
  if (options.max_queue < 0) invalid_argument("max_queue is {}; give a positive number", options.max_queue);
  if (!on_gpu && !options.device_options.empty()) {
    invalid_argument("the device '{}' has no option '{}'; leave device_options out", options.device,
                     options.device_options.begin()->first);
  }
}

// Adds a plan's steps and memory. `seconds` has an entry for each step, or none.
void add_plan(PlanSummary& summary, const PlanInfo& info, std::span<const double> seconds = {}) {
  summary.weight_bytes += info.weight_bytes;
  summary.working_bytes += info.working_bytes;
  for (std::size_t i = 0; i < info.steps.size(); ++i) {
    const StepInfo& step = info.steps[i];
    summary.steps.push_back({step.kernel, step.name, step.macs, step.bytes, step.tiles, step.integer,
                             seconds.empty() ? 0 : seconds[i], step.device, step.reason});
  }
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

runtime::ModelState::ModelState(ir::Graph graph, const LoadOptions& options)
    : options(options),
      preprocess(graph.preprocess),
      labels(graph.labels),
      task(ir::task_of(graph)),
      job{.threads = options.threads == 0 ? thread_count() : std::min(options.threads, thread_count()),
          .priority = options.priority,
          .model = this},
      engine(options.max_batch > 1 ? ir::Graph(graph) : std::move(graph), options, job.threads) {
  if (options.max_batch == 1) return;
  batcher.emplace(graph, engine);  // NOLINT(bugprone-use-after-move)
  const std::optional<Tensors> blanks = blank_inputs(engine.inputs(), {});
  if (!batcher->may_work() || (blanks && !batcher->works(*blanks, job))) batcher.reset();
}

Model::Model(const Graph& graph, const LoadOptions& options) {
  check_options(options);
  Graph shaped = graph;
  if (!options.shapes.empty()) shaped.reshape(options.shapes);
  ir::Graph source = shaped.representation();
  remove_unused(source);
  runtime::refuse_unsupported(source);
  if (options.dequantize) dequantize_outputs(source);
  state_ = std::make_shared<const runtime::ModelState>(std::move(source), options);
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->engine.inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return state_->engine.outputs(); }
const std::optional<Preprocess>& Model::preprocess() const { return state_->preprocess; }
const std::vector<std::string>& Model::labels() const { return state_->labels; }
const std::optional<TaskInfo>& Model::task() const { return state_->task; }
const LoadOptions& Model::options() const { return state_->options; }
int Model::threads() const { return state_->job.threads; }

Outputs Model::run(const TensorView& input, const RunOptions& options) const {
  return run(std::span(&input, 1), options);
}

Outputs Model::run(const std::map<std::string, TensorView>& inputs, const RunOptions& options) const {
  return run(state_->engine.in_order(inputs), options);
}

Outputs Model::run(std::span<const TensorView> inputs, const RunOptions& options) const {
  const Clock::time_point start = Clock::now();
  JobOptions job = state_->job;
  if (options.timeout) job.deadline = runtime::time_after(start, *options.timeout, "the timeout");
  Clock::time_point next_poll = start + runtime::kPollInterval;
  if (options.poll) {
    job.watch = [&] {
      if (Clock::now() < next_poll) return next_poll;
      options.poll();
      return next_poll = Clock::now() + runtime::kPollInterval;
    };
  }
  const std::vector<Tensor> tensors = state_->engine.accept(inputs);
  const runtime::OutputBuffers out = state_->engine.accept(options.out);
  try {
    Outputs outputs = state_->engine.run(tensors, out, job);
    state_->recorder->note_success(start);
    return outputs;
  } catch (const std::exception&) {
    state_->recorder->note_failure(std::current_exception());
    throw;
  }
}

Job Model::submit(const TensorView& input, const RunOptions& options) const {
  return submit(std::span(&input, 1), options);
}

Job Model::submit(const std::map<std::string, TensorView>& inputs, const RunOptions& options) const {
  return submit(state_->engine.in_order(inputs), options);
}

Job Model::submit(std::span<const TensorView> inputs, const RunOptions& options) const {
  auto job = std::make_shared<runtime::JobState>();
  job->due = job->submitted = Clock::now();
  if (options.timeout) job->deadline = runtime::time_after(job->submitted, *options.timeout, "the timeout");
  if (state_->batches()) {  // waiting for a batch leaves a job half of its time to run in
    job->due = std::min(runtime::time_after(job->submitted, state_->options.batch_timeout, "batch_timeout"),
                        job->submitted + (job->deadline - job->submitted) / 2);
  }
  job->request =
      std::make_unique<runtime::Request>(runtime::Request{state_, state_->engine.accept(inputs), options.out});
  runtime::Request& request = *job->request;
  request.out = state_->engine.accept(request.buffers);
  for (std::size_t i = 0; i < inputs.size() && !options.share_inputs; ++i) {
    if (request.inputs[i].data() == inputs[i].data) request.inputs[i] = copy_of(request.inputs[i]);
  }
  runtime::Scheduler::instance().submit(job, options.poll);
  return Job(std::move(job));
}

Statistics Model::stats() const {
  Statistics statistics = state_->recorder->summary();
  runtime::Scheduler::instance().count_jobs(*state_, statistics);
  return statistics;
}

void Model::warmup(const Shapes& shapes) const {
  const std::optional<std::vector<Tensor>> blanks = blank_inputs(inputs(), shapes);
  if (!blanks) return;
  if (state_->batcher && state_->batcher->works(*blanks, state_->job)) {
    for (int count = state_->options.max_batch; count > 1; count = runtime::batch_size(count - 1, count)) {
      state_->batcher->run(runtime::Batcher::stack(std::vector(count, &*blanks)), count, state_->job);
    }
  }
  const auto first = state_->engine.first_segment(*blanks);
  std::vector<Tensor> results(first->plan_outputs().size());
  first->run_plan(*blanks, results, state_->job);
}

PlanSummary Model::plan(const Shapes& shapes) const {
  const std::optional<std::vector<Tensor>> blanks = blank_inputs(inputs(), shapes);
  if (!blanks) invalid_argument("the model's inputs have free axes; give their shapes");
  PlanSummary summary;
  add_plan(summary, state_->engine.first_segment(*blanks)->plan().info());
  return summary;
}

PlanSummary Model::profile(std::span<const TensorView> inputs, int runs) const {
  if (runs < 1) invalid_argument("the number of runs is {}; give a positive number", runs);
  const runtime::Engine& engine = state_->engine;
  const std::vector<Tensor> tensors = engine.accept(inputs);
  PlanSummary summary;
  engine.through_segments(*engine.first_segment(tensors), tensors, [&](const runtime::Segment& segment, auto given) {
    add_plan(summary, segment.plan().info(), segment.time_steps(given, state_->job, runs));
    return segment.run(given, state_->job);
  });
  return summary;
}

Model load(const Graph& graph, const LoadOptions& options) { return {graph, options}; }

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  check_options(options);
  const Graph graph = read(path);
  return in_file(path, [&] { return load(graph, options); });
}

Model load(std::span<const std::byte> bytes, const LoadOptions& options) { return load(read(bytes), options); }

}  // namespace tercel
