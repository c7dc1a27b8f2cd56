// A graph, planned as far as its shapes are known.
//
// Most graphs are one segment. Where a length depends on data, as after NonMaxSuppression, the segment ends:
//
//   inputs -> plan -> the nodes that find lengths -> `rest`, to be planned in turn for the lengths that they found
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "graph/operator.h"

namespace tercel::runtime {

// True if the shapes that the node gives, and the branch that it takes, are known before the run.
bool can_be_planned(const ir::Graph& graph, const ir::Node& node);

// A graph that waits for its inputs before it can be planned.
struct OpenGraph {
  OpenGraph(ir::Graph graph, std::vector<bool> pinned);

  // The graph for these inputs.
  ir::Graph close(std::span<const Tensor> inputs) const;
  // Equal for inputs that `close` treats alike, and for no other graph's.
  Ints key(std::span<const Tensor> inputs) const;

  ir::Graph graph;
  std::vector<bool> pinned;  // for each input: the plan depends on its contents, not only on its shape
  int64_t serial;
};

class Segment {
 public:
  // The inputs of `graph` have static shapes.
  Segment(ir::Graph graph, Backend& backend);

  const Plan& plan() const { return *plan_; }
  const ir::Types& plan_outputs() const { return plan_outputs_; }
  // Null if the plan's outputs are the graph's.
  const OpenGraph* rest() const { return rest_.get(); }

  // Runs the plan. Elements of `outputs` that hold no memory are allocated.
  void run_plan(std::span<const Tensor> inputs, std::span<Tensor> outputs, const JobOptions& options) const;
  // The inputs of `rest()`, or else the graph's outputs.
  std::vector<Tensor> run(std::span<const Tensor> inputs, const JobOptions& options) const;
  // The median seconds of each of the plan's steps. Empty where the device cannot tell.
  std::vector<double> time_steps(std::span<const Tensor> inputs, const JobOptions& options, int runs) const;

 private:
  // Sets `finders_` and `rest_`, and returns the graph to plan.
  ir::Graph split(ir::Graph graph);

  std::unique_ptr<Plan> plan_;
  ir::Types plan_outputs_;
  ir::Graph finders_;  // from the plan's outputs to the inputs of `rest_`
  std::unique_ptr<const OpenGraph> rest_;
};

}  // namespace tercel::runtime
