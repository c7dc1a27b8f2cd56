// What the tests of pictures share.
#pragma once

#include <gmock/gmock.h>

#include <random>

#include "base/tensor.h"
#include "tercel/image.h"

namespace tercel {

inline Image noise_picture(int width, int height, std::mt19937& random) {
  Tensor pixels(DType::kUint8, {height, width, 3});
  for (std::uint8_t& byte : pixels.values<std::uint8_t>()) byte = static_cast<std::uint8_t>(random());
  return {pixels, PixelFormat::kRgb, pixels.storage()};
}

inline std::vector<int> numbers_in(const Tensor& tensor) { return to_vector<int>(tensor); }

inline auto refused_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

}  // namespace tercel
