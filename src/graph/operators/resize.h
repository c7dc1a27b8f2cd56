// Resize, as a weighted sum along one axis after another, outermost first.
#pragma once

#include <vector>

#include "graph/operator.h"

namespace tercel::ir {

// Output position p is the sum, in order, of weights[p * count + t] * input[sources[p * count + t]] for t < count.
// With one tap, it is that input element itself.
struct ResizeTaps {
  int count = 1;  // any number, with antialiasing
  std::vector<std::int32_t> sources;
  std::vector<float> weights;
};

// Empty for an axis that stays as it is. Shapes must be static.
std::optional<ResizeTaps> resize_taps(const Call& call, int axis);

// Keys's cubic convolution kernel, for a distance of up to 2.
inline float cubic_weight(float distance, float a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

}  // namespace tercel::ir
