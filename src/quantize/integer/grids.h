// The integers that stand for each activation.
#pragma once

#include "quantize/integer/calibration.h"

namespace tercel::quantizer {

// real = (stored - zero_point) * scale * factors[channel], where stored is a uint8.
struct Grid {
  float scale = 1;
  std::int32_t zero_point = 0;
  std::vector<float> factors;  // empty if all are 1

  float factor(int64_t channel) const { return factors.empty() ? 1 : factors[channel]; }
  // As kernels see it. With 16 bits, it is finer and also reaches further.
  ir::Value storage(int bits = 8) const;
};

// With one step for all channels.
Grid grid_for(Range range);

// For each value that has one, the grid with the least error that the scheme's operators allow.
std::vector<Grid> choose_grids(const Network& network, const Demands& demands, const Scheme& scheme,
                               const Calibration& calibration);

}  // namespace tercel::quantizer
