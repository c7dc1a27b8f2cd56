#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/graph.h"
#include "tercel/preprocess.h"
#include "tercel/tensor.h"

namespace tercel {

using Seconds = std::chrono::duration<double>;

struct LoadOptions {
  /// "cpu", or "reference": each operator's plain definition, which is slow.
  std::string device = "cpu";
  /// What float models compute in. Only "fp32" is supported.
  std::string precision = "fp32";
  /// Other shapes for the named inputs, as for `Graph::reshape`.
  Shapes shapes;
  /// The most threads that one run uses, the caller's included. 0: `thread_count()`.
  int threads = 0;
  /// Gives float32 outputs in place of quantized ones.
  bool dequantize = false;
  /// When runs compete for the pool's threads, higher goes first.
  int priority = 0;
};

struct RunOptions {
  /// The caller's buffers, for any of the outputs. They may overlap the inputs, but not each other.
  std::map<std::string, MutableTensorView> out;
  /// A run that takes longer stops with `ErrorKind::kTimeout`, and leaves the contents of `out` unspecified.
  std::optional<Seconds> timeout;
};

/// The results of one run, in the model's order. A later run never changes them.
/// One that was written straight to a buffer in `RunOptions::out` points to that buffer.
class TERCEL_API Outputs {
 public:
  Outputs(std::shared_ptr<const std::vector<TensorInfo>> infos, std::vector<Tensor> tensors)
      : infos_(std::move(infos)), tensors_(std::move(tensors)) {}

  std::size_t size() const { return tensors_.size(); }
  const std::string& name(std::size_t position) const;
  const Tensor& operator[](std::size_t position) const;
  const Tensor& operator[](std::string_view name) const;
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

 private:
  std::shared_ptr<const std::vector<TensorInfo>> infos_;
  std::vector<Tensor> tensors_;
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
  /// The most threads that one run uses.
  int threads() const;

  /// Runs a model that has one input.
  ///
  /// An input may have any strides and alignment, may leave out a batch axis of 1, and may be of any float type if the
  /// model takes floats. One that is dense and of the model's own type is not copied. Anything else is refused.
  Outputs run(const TensorView& input, const RunOptions& options = {}) const;
  /// The same, with each input by name.
  Outputs run(const std::map<std::string, TensorView>& inputs, const RunOptions& options = {}) const;
  /// The same, with the inputs in the model's order.
  Outputs run(std::span<const TensorView> inputs, const RunOptions& options = {}) const;

  /// Does the work of a first run, so that the next is as fast as any. `shapes` gives lengths to free axes; a free
  /// batch axis is 1 unless given. If other axes stay free, there is nothing to do yet.
  void warmup(const Shapes& shapes = {}) const;

  /// The plan for `shapes`, which are as for `warmup`. Where lengths depend on data, it stops before those nodes.
  PlanSummary plan(const Shapes& shapes = {}) const;

  /// The steps that these inputs take, each with its median time in `runs` runs. The reference device gives no times.
  PlanSummary profile(std::span<const TensorView> inputs, int runs = 20) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Loads a model. The format is told by the contents. Afterwards, the file or the bytes are no longer needed.
TERCEL_API Model load(const std::filesystem::path& path, const LoadOptions& options = {});
TERCEL_API Model load(std::span<const std::byte> bytes, const LoadOptions& options = {});
TERCEL_API Model load(const Graph& graph, const LoadOptions& options = {});

}  // namespace tercel
