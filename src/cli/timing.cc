#include "cli/timing.h"

#include <algorithm>
#include <random>

#include "base/dtype.h"
#include "cli/printing.h"

namespace tercel::cli {
namespace {

// Floats in 0..1, and any bytes. Wider integers are mostly indices, for which 0 is the safest value.
Tensor noise_for(const TensorInfo& input) {
  Shape shape = input.shape;
  if (!shape.empty() && shape[0] == kFreeAxis) shape[0] = 1;
  if (std::ranges::count(shape, kFreeAxis) > 0) {
    invalid_argument("input '{}' is {}; give its free axes lengths with --shape", input.name,
                     type_text(input.dtype, input.shape));
  }
  Tensor tensor(input.dtype, shape);
  std::mt19937 random;
  visit(input.dtype, [&]<class T>(T /*type*/) {
    for (T& value : tensor.values<T>()) {
      constexpr std::uint16_t kHalfEighth = 0x3000;
      constexpr std::uint16_t kHalfOne = 0x3C00;
      if constexpr (std::is_same_v<T, Float16>) {
        value.bits = kHalfEighth + random() % (kHalfOne - kHalfEighth);
      } else if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<T>(random() % 256) / 255;
      } else {
        value = is_8_bit(input.dtype) ? static_cast<T>(random()) : T{};
      }
    }
  });
  return tensor;
}

}  // namespace

std::vector<Tensor> noise_inputs(const Model& model) {
  std::vector<Tensor> tensors;
  for (const TensorInfo& input : model.inputs()) tensors.push_back(noise_for(input));
  return tensors;
}

}  // namespace tercel::cli
