#include "cli/timing.h"

#include <algorithm>

#include "base/noise.h"
#include "cli/printing.h"

namespace tercel::cli {
namespace {

Tensor noise_for(const TensorInfo& input) {
  Shape shape = input.shape;
  if (!shape.empty() && shape[0] == kFreeAxis) shape[0] = 1;
  if (std::ranges::count(shape, kFreeAxis) > 0) {
    invalid_argument("input '{}' is {}; give its free axes lengths with --shape", input.name,
                     type_text(input.dtype, input.shape));
  }
  return noise(input.dtype, shape);
}

}  // namespace

std::vector<Tensor> noise_inputs(const Model& model) {
  std::vector<Tensor> tensors;
  for (const TensorInfo& input : model.inputs()) tensors.push_back(noise_for(input));
  return tensors;
}

}  // namespace tercel::cli
