// 3x3 convolutions with fewer multiplications.
#pragma once

#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

// For one thread. Infinite if the algorithm does not suit the layer.
double winograd_cycles(const Machine& machine, const Layer& layer);

// False, with nothing added, unless Winograd's algorithm suits the layer and is the faster.
bool add_winograd_step(Planner& planner, const Layer& layer);

}  // namespace tercel::cpu
