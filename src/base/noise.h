// Inputs for trying a model out. It is all in this header, since the command uses it too.
#pragma once

#include <random>

#include "base/dtype.h"
#include "tercel/tensor.h"

namespace tercel {

// The same every time: floats in 0..1, and any bytes. Wider integers are mostly indices, for which 0 is the safest.
inline Tensor noise(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::mt19937 random;
  visit(dtype, [&]<class T>(T /*type*/) {
    for (T& value : tensor.values<T>()) {
      constexpr std::uint16_t kHalfEighth = 0x3000;
      constexpr std::uint16_t kHalfOne = 0x3C00;
      if constexpr (std::is_same_v<T, Float16>) {
        value.bits = kHalfEighth + random() % (kHalfOne - kHalfEighth);
      } else if constexpr (std::is_floating_point_v<T>) {
        value = static_cast<T>(random() % 256) / 255;
      } else {
        value = is_8_bit(dtype) ? static_cast<T>(random()) : T{};
      }
    }
  });
  return tensor;
}

}  // namespace tercel
