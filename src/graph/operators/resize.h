// Resize, as a weighted sum along one axis after another, outermost first.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace tercel::ir {

// Output position p is the sum, in order, of weights[p * count + t] * input[sources[p * count + t]] for t < count.
// With one tap, it is that input element itself.
struct ResizeTaps {
  int count = 1;
  std::vector<std::int32_t> sources;
  std::vector<float> weights;
};

// Empty for an axis that stays as it is. Shapes must be static.
std::optional<ResizeTaps> resize_taps(const Call& call, int axis);

}  // namespace tercel::ir
