// 3x3 convolutions with fewer multiplications.
#pragma once

#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

// False, with nothing added, unless Winograd's algorithm suits the layer and is the faster.
bool add_winograd_step(Planner& planner, const Layer& layer);

}  // namespace tercel::cpu
