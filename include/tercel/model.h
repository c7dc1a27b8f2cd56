#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tercel/graph.h"
#include "tercel/job.h"
#include "tercel/preprocess.h"
#include "tercel/task_options.h"
#include "tercel/tensor.h"

namespace tercel {
namespace runtime {
struct ModelState;
}

struct LoadOptions {
  /// "cpu"; "opencl" for the first GPU, or such as "opencl:1" or "opencl:0,1"; or "reference": each operator's plain
  /// definition, which is slow.
  std::string device = "cpu";
  /// What float models compute in. "bf16" lets dense float layers multiply in bfloat16 where the CPU does that faster
  /// (AMD Zen 4 and later); elsewhere it is float32. "fp16", on OpenCL, stores weights and tensors in half the memory.
  std::string precision = "fp32";
  /// Other shapes for the named inputs, as for `Graph::reshape`.
  Shapes shapes;
  /// The most threads that work for this model at once, unless more than that call `run`. 0: `thread_count()`.
  int threads = 0;
  /// Gives float32 outputs in place of quantized ones.
  bool dequantize = false;
  /// When models compete for the cores, higher goes first, even in the middle of another's run.
  int priority = 0;
  /// Up to so many queued jobs run as one batch, also in a model that was made for a batch of 1.
  int max_batch = 1;
  /// How long a job may wait for others to fill its batch.
  Seconds batch_timeout{0};
  /// The most jobs that may wait for their turn. `submit` blocks while there are so many. 0: 64, or two batches.
  int max_queue = 0;
  /// Settings that are particular to `device`. One that it does not know is refused.
  std::map<std::string, std::string> device_options;
};

struct RunOptions {
  /// The caller's buffers, for any of the outputs. They may overlap the inputs, but not each other.
  std::map<std::string, MutableTensorView> out;
  /// A run that takes longer stops with `ErrorKind::kTimeout`, and leaves the contents of `out` unspecified.
  /// A job's time counts from the call of `submit`.
  std::optional<Seconds> timeout;
  /// Makes a job read its inputs where they are, not from copies. They must then stay as they are until it ends.
  bool share_inputs = false;
  /// Called on the calling thread ten times a second while `run` or `submit` lasts. What it throws ends that call.
  std::function<void()> poll;
};

/// One step of a plan: a kernel, with whatever was fused into it.
struct Step {
  std::string kernel;      ///< Such as "conv+depthwise+conv".
  std::string name;        ///< Of its first node.
  std::int64_t macs = 0;   ///< Multiply-accumulates.
  std::int64_t bytes = 0;  ///< Of its inputs, weights and outputs.
  std::int64_t tiles = 0;  ///< The parts that threads can work on at once.
  bool integer = false;
  double seconds = 0;  ///< Set by `Model::profile`.
  std::string device;  ///< Where it runs, if the model has an accelerator: its name, or "cpu".
  std::string reason;  ///< Why the accelerator does not take it.
};

/// What a model does for one set of input shapes.
struct PlanSummary {
  std::vector<Step> steps;
  std::int64_t weight_bytes = 0;
  std::int64_t working_bytes = 0;  ///< For each run in progress.
};

/// A model that is ready to run, from any number of threads at once. Copies share one model.
class TERCEL_API Model {
 public:
  Model(const Graph& graph, const LoadOptions& options);

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// How the file says that pictures become its input, if it does.
  const std::optional<Preprocess>& preprocess() const;
  /// The names of the classes, if the file has them.
  const std::vector<std::string>& labels() const;
  /// What the file says that the model is for, or what its last operator shows.
  const std::optional<TaskInfo>& task() const;
  /// The most threads that one run uses.
  int threads() const;
  /// What it was loaded with.
  const LoadOptions& options() const;

  /// Runs a model that has one input.
  ///
  /// An input may have any strides and alignment, may leave out a batch axis of 1, and may be of any float type if the
  /// model takes floats. One that is dense and of the model's own type is not copied. Anything else is refused.
  Outputs run(const TensorView& input, const RunOptions& options = {}) const;
  /// The same, with each input by name.
  Outputs run(const std::map<std::string, TensorView>& inputs, const RunOptions& options = {}) const;
  /// The same, with the inputs in the model's order.
  Outputs run(std::span<const TensorView> inputs, const RunOptions& options = {}) const;

  /// Queues a run, and returns as soon as the queue has room for it. Buffers that do not fit are refused here; all that
  /// goes wrong later, a timeout in a full queue included, is the job's error.
  ///
  /// The inputs are copied, unless `share_inputs` is set. Those that are shared, and the buffers in `out`, must live
  /// until the job ends, which a view's `owner` sees to.
  Job submit(const TensorView& input, const RunOptions& options = {}) const;
  Job submit(const std::map<std::string, TensorView>& inputs, const RunOptions& options = {}) const;
  Job submit(std::span<const TensorView> inputs, const RunOptions& options = {}) const;

  Statistics stats() const;

  /// Does the work of a first run, so that the next is as fast as any. `shapes` gives lengths to free axes; a free
  /// batch axis is 1 unless given. If other axes stay free, there is nothing to do yet.
  void warmup(const Shapes& shapes = {}) const;

  /// The plan for `shapes`, which are as for `warmup`. Where lengths depend on data, it stops before those nodes.
  PlanSummary plan(const Shapes& shapes = {}) const;

  /// The steps that these inputs take, each with its median time in `runs` runs. The reference device gives no times.
  PlanSummary profile(std::span<const TensorView> inputs, int runs = 20) const;

 private:
  std::shared_ptr<const runtime::ModelState> state_;
};

/// Loads a model. The format is told by the contents. Afterwards, the file or the bytes are no longer needed.
TERCEL_API Model load(const std::filesystem::path& path, const LoadOptions& options = {});
TERCEL_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});
TERCEL_API Model load(const Graph& graph, const LoadOptions& options = {});

}  // namespace tercel
