// Runs several jobs' inputs as one batch.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/engine.h"

namespace tercel::runtime {

using Tensors = std::vector<Tensor>;

// Each size of batch needs a plan, so not all large ones are used. The size to take from `waiting` jobs.
int batch_size(int waiting, int max_batch);

// Safe for any number of threads.
class Batcher {
 public:
  // `engine` was made from `graph`, and outlives this.
  Batcher(const ir::Graph& graph, const Engine& engine);

  // False once the model is known to mix a batch's items, or not to take a batch at all. That is warned of.
  bool may_work() const { return verdict_ != Verdict::kNo; }
  // Finds out, the first time, with inputs of these shapes.
  bool works(std::span<const Tensor> inputs, const JobOptions& options) const;

  // Joins items with equal shapes along their first axis.
  static Tensors stack(std::span<const Tensors* const> items);
  // The results of each of the `count` items in `stacked`.
  std::vector<Tensors> run(const Tensors& stacked, int count, const JobOptions& options) const;

 private:
  enum class Verdict : std::uint8_t { kUnknown, kYes, kNo };

  void try_out(const Tensors& blank, const JobOptions& options) const;
  void refuse(const Error& reason) const;

  const Engine& engine_;
  std::optional<OpenGraph> graph_;  // with a free first axis
  mutable std::atomic<Verdict> verdict_ = Verdict::kUnknown;
};

}  // namespace tercel::runtime
