// The weights with which one axis of a picture is resized.
#pragma once

#include <cstdint>
#include <vector>

#include "tercel/preprocess.h"

namespace tercel {

// A stretch of one axis of the source, in pixels, and the number of pixels that it becomes.
struct AxisMapping {
  double start = 0;
  double end = 0;
  int count = 0;

  double step() const { return (end - start) / count; }
};

// Each result is a weighted sum of `taps` neighbours in the source.
struct Filter {
  Filter(const AxisMapping& mapping, int source_length, Interpolation interpolation);

  // 0 past the last tap.
  std::int16_t weight(std::size_t result, int tap) const {
    return tap < taps ? weights[result * taps + tap] : std::int16_t{0};
  }

  bool copies;  // each result is the pixel after that of the result before
  int taps;
  std::vector<int> first;             // [result]
  std::vector<std::int16_t> weights;  // [result][tap]
};

}  // namespace tercel
