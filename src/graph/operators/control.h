// If and Loop, which own subgraphs.
//
// A subgraph reads nothing from outside: what it needs comes in through the node's inputs.
//   If:    (condition, arguments...); each branch takes the arguments and gives the node's outputs.
//   Loop:  (most steps, condition, carried..., arguments...); the body takes (step, condition, carried...,
//   arguments...)
//          and gives (condition, carried..., collected...). The attribute "carried" is their number.
#pragma once

#include <optional>

#include "graph/operator.h"

namespace tercel::ir {

bool has_subgraphs(const Node& node);

// The branch that an If takes, typed for the node's present inputs. Empty while its condition is not known.
std::optional<Graph> chosen_branch(const Call& call);
// What the If gives by way of that branch.
Types types_from_branch(const Call& call, const Graph& branch);

}  // namespace tercel::ir
