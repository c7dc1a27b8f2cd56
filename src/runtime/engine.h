// A model's plans, and running them on the calling thread.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/plan_cache.h"
#include "tercel/model.h"

namespace tercel::runtime {

// The caller's buffer for each output, or null. Empty if there are none at all.
using OutputBuffers = std::vector<const MutableTensorView*>;

// Safe for any number of threads.
class Engine {
 public:
  // `graph` has no opaque nodes.
  Engine(ir::Graph graph, const LoadOptions& options, int threads);

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return *outputs_; }

  // These refuse what does not fit the model. Their results point into their arguments.
  std::vector<TensorView> in_order(const std::map<std::string, TensorView>& views) const;
  std::vector<Tensor> accept(std::span<const TensorView> views) const;
  OutputBuffers accept(const std::map<std::string, MutableTensorView>& views) const;

  Outputs run(std::span<const Tensor> inputs, const OutputBuffers& out, const JobOptions& options) const;
  // Copies results to the caller's buffers, where they are not there already.
  Outputs deliver(std::vector<Tensor> results, const OutputBuffers& out) const;

  // The first segment for these inputs.
  std::shared_ptr<const Segment> first_segment(std::span<const Tensor> inputs) const;
  // A segment of another graph with the same weights. The model was loaded with `max_batch`.
  std::shared_ptr<const Segment> segment_of(const OpenGraph& graph, std::span<const Tensor> inputs) const {
    return cache_->get(graph, inputs);
  }

  // Calls `run(segment, its inputs)` for `first` and each segment after it, and returns what the last call does.
  template <class Run>
  std::vector<Tensor> through_segments(const Segment& first, std::span<const Tensor> inputs, const Run& run) const {
    std::vector<Tensor> results = run(first, inputs);
    std::shared_ptr<const Segment> segment;
    for (const OpenGraph* rest = first.rest(); rest != nullptr; rest = segment->rest()) {
      segment = cache_->get(*rest, results);
      results = run(*segment, std::span<const Tensor>(results));
    }
    return results;
  }

 private:
  // For an output with free axes, once a run has found its shape.
  void check_found_shape(const MutableTensorView& view, std::size_t position, const Shape& shape) const;

  std::vector<TensorInfo> inputs_;
  std::shared_ptr<const std::vector<TensorInfo>> outputs_;  // shared with results, which must not keep weights alive
  // One of these two is set: the plan, or if inputs have free axes, the graph to make plans from.
  std::shared_ptr<const Segment> fixed_;
  std::optional<OpenGraph> open_;
  std::unique_ptr<PlanCache> cache_;  // null if there is only ever one plan
};

}  // namespace tercel::runtime
