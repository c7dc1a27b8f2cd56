// Sharing a graph between an accelerator and the CPU.
#pragma once

#include "backends/backend.h"
#include "graph/operator.h"

namespace tercel {

// A backend that takes only some nodes. `plan` gets no others, and each of its outputs is another node's result.
class Accelerator : public Backend {
 public:
  // As `device=` spells it, and what it is.
  virtual std::string name() const = 0;
  // Rewrites a graph, with the operators that every backend knows, so that more of it can be taken.
  virtual void prepare(ir::Graph& graph) const = 0;
  // For each node, why it is not taken. Empty for one that is.
  virtual std::vector<std::string> refusals(const ir::Graph& graph) const = 0;
};

// Its plans go back and forth between the two as seldom as the graph allows.
std::unique_ptr<Backend> make_partitioned_backend(std::unique_ptr<Accelerator> accelerator,
                                                  std::unique_ptr<Backend> cpu);

}  // namespace tercel
