// The makers of steps. Each looks at a node that no step has claimed, and either adds steps for it, and perhaps for
// nodes that follow it, or returns false.
#pragma once

#include <array>

#include "backends/cpu/planner.h"

namespace tercel::cpu {

bool make_nothing(Planner& planner, const ir::Node& node);  // for reshapes; in copy.cc
bool make_convolution(Planner& planner, const ir::Node& node);
bool make_attention(Planner& planner, const ir::Node& node);
bool make_matmul(Planner& planner, const ir::Node& node);
bool make_elementwise(Planner& planner, const ir::Node& node);
bool make_copy(Planner& planner, const ir::Node& node);
bool make_pool(Planner& planner, const ir::Node& node);
bool make_reduction(Planner& planner, const ir::Node& node);
bool make_normalization(Planner& planner, const ir::Node& node);
bool make_recurrence(Planner& planner, const ir::Node& node);
bool make_resize(Planner& planner, const ir::Node& node);
bool make_reference(Planner& planner, const ir::Node& node);  // takes any node

inline constexpr std::array kStepMakers = {make_nothing,       make_convolution, make_attention, make_matmul,
                                           make_elementwise,   make_copy,        make_pool,      make_reduction,
                                           make_normalization, make_recurrence,  make_resize,    make_reference};

// For each output of the graph that could not be written in place.
void add_output_copies(Planner& planner);

// See placement.h.
enum class Strides : std::uint8_t { kDense, kPitch, kAny };

// What the node's step can read. It can write with a pitch if it can read with one.
Strides accepted_strides(const ir::Call& call);

}  // namespace tercel::cpu
