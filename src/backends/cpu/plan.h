// The finished plan: steps, and the memory that they run in.
#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/step.h"

namespace tercel::cpu {

struct Buffer {
  enum class Kind : std::uint8_t { kArena, kInput, kOutput, kConstant };
  Kind kind = Kind::kArena;
  int64_t bytes = 0;
  int64_t position = 0;  // the offset in the arena, or the number of the input or output
  Tensor constant;
  // The first and last step that uses it.
  int first_step = -1;
  int last_step = -1;
  int takes_over = -1;  // a buffer of the same size, whose last step overwrites it with this one
};

// Gives each buffer of the arena an offset, so that those in use at one time do not overlap. Returns the arena's size.
int64_t lay_out_arena(std::vector<Buffer>& buffers);

// `info` has an entry for each step.
std::unique_ptr<Plan> make_plan(std::vector<std::unique_ptr<Step>> steps, std::vector<Buffer> buffers, PlanInfo info,
                                int threads);

}  // namespace tercel::cpu
