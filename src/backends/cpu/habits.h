// How a finished step is run.
#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace tercel::cpu {

struct Habits {
  // Each thread takes its share of the tiles from the end, which the step before has just left in the cache.
  bool backwards = false;
  // Subnormal floats count as zero. On many CPUs they take a hundred times as long as other numbers.
  bool flushes = false;
};

std::unique_ptr<Step> with_habits(std::unique_ptr<Step> step, Habits habits, int threads);

}  // namespace tercel::cpu
