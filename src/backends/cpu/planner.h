// What steps are built with: the graph, the places of its values, and the list of steps so far.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "backends/cpu/placement.h"
#include "backends/cpu/weights/cache.h"

namespace tercel::cpu {

using Nodes = std::vector<const ir::Node*>;

class Planner {
 public:
  Planner(const Machine& machine, const ir::Graph& graph, WeightCache& weights);

  const Machine& machine() const { return machine_; }
  const Kernels& kernels() const { return machine_.kernels; }
  const ir::Graph& graph() const { return graph_; }
  ir::Call call(const ir::Node& node) const { return {graph_, node}; }

  // True once a step does the node's work.
  bool is_claimed(const ir::Node& node) const { return claimed_.contains(&node); }
  // The only node that needs the value, if no step has claimed it: the value may then stay inside a fused step.
  const ir::Node* sole_reader(ir::ValueId id) const;

  // True if the value follows from a float product, whose last bits differ from CPU to CPU. Kernels that read it may
  // differ too.
  bool is_inexact(ir::ValueId id) const { return inexact_[id]; }

  // True if a kernel may read one vector past the value's end.
  bool has_slack(ir::ValueId id) const;

  // Where a value lies. `use` also notes that the step being built reads or writes it.
  const Operand& place(ir::ValueId id);
  Operand use(ir::ValueId id);
  Operand use_output_port(std::size_t index);
  Operand use(const Operand& operand, int64_t bytes);
  // The step being built reads each element of `input` only before it writes that of `output`, so they may be one.
  void may_overwrite(ir::ValueId input, ir::ValueId output);
  // A buffer that lives from the first step that uses it to the last.
  Operand add_temporary(const ir::Value& like);
  Operand add_constant(const Tensor& tensor);

  // The weights that `pack` makes from `key`, for the step being built.
  std::shared_ptr<const PackedWeights> use_weights(const WeightKey& key,
                                                   const std::function<PackedWeights(Shelf&)>& pack);

  // Adds a step that does the work of `nodes`, or a part of it. It runs where the last of them stood.
  void add(std::unique_ptr<Step> step, std::string kernel, const Nodes& nodes);

  std::unique_ptr<Plan> finish();

 private:
  struct Entry {
    std::unique_ptr<Step> step;
    StepInfo info;
    std::vector<int> buffers;
    std::size_t position = 0;
    int64_t weight_bytes = 0;
    std::vector<std::pair<int, int>> overwrites;  // buffers: an input, and the output
    bool inexact = false;                         // it has a float product
  };

  const Machine& machine_;
  const ir::Graph& graph_;
  WeightCache& weights_;
  Readers readers_;
  Placement placement_;
  std::vector<bool> inexact_;
  std::unordered_set<ir::ValueId> outputs_;
  std::unordered_map<const ir::Node*, std::size_t> positions_;
  std::unordered_set<const ir::Node*> claimed_;
  std::vector<Entry> entries_;
  Entry next_;
  int64_t weight_bytes_ = 0;
};

}  // namespace tercel::cpu
