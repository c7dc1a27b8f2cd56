// A step that runs a whole node at once, on tensors.
#pragma once

#include "backends/cpu/planner.h"

namespace tercel::cpu {

// `evaluate` stands in for the operator's own, if it is given. No value of the node may then be quantized.
std::unique_ptr<Step> make_evaluating_step(Planner& planner, const ir::Node& node,
                                           const decltype(ir::Operator::evaluate)& evaluate = {});

}  // namespace tercel::cpu
