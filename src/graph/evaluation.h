// The reference evaluation of a node: what constant folding does, and what every kernel is tested against.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace tercel::ir {

// `inputs` has a tensor for each input of the node, as stored. Shapes must be static. Outputs may share memory with it.
std::vector<Tensor> evaluate(const Graph& graph, const Node& node, std::span<const Tensor> inputs);

// Evaluates a whole graph, given a tensor for each of its inputs. `before_node` may throw to stop it.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             const std::function<void()>& before_node = {});

}  // namespace tercel::ir
