// The reference evaluation of a node: what constant folding does, and what every kernel is tested against.
#pragma once

#include <span>
#include <vector>

#include "graph/operator.h"

namespace tercel::ir {

// `inputs` has a tensor for each input of the node, as stored. Outputs may share memory with it. Where the graph has
// free axes, the shapes are inferred again from these tensors.
std::vector<Tensor> evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                             const Checkpoint& checkpoint = {});

// The same, where the node's types are taken as they stand, whatever the tensors' shapes.
std::vector<Tensor> evaluate_as_typed(const Graph& graph, const Node& node, std::span<const Tensor> inputs,
                                      const Checkpoint& checkpoint = {});

// Evaluates a whole graph, given a tensor for each of its inputs. `checkpoint` is called before each node.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs, const Checkpoint& checkpoint = {});

}  // namespace tercel::ir
