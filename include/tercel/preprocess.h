#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace tercel {

enum class Color : std::uint8_t { kRgb, kBgr };

/// How a picture is fitted to an input of another size.
enum class Fit : std::uint8_t {
  kStretch,    ///< All of the picture, distorted to fill the input.
  kLetterbox,  ///< All of the picture in its own proportions, centred, with `pad` around it.
  kCrop,       ///< The largest centred part that has the input's proportions.
};

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

/// How a picture becomes a model's input: `(pixel - mean) / std`, where pixels are 0..255.
/// A quantized input takes that number quantized. An input with one channel takes the picture's luma.
struct Preprocess {
  Color color = Color::kRgb;
  std::array<float, 3> mean = {0, 0, 0};  ///< In the order of `color`, like `std`.
  std::array<float, 3> std = {1, 1, 1};
  Fit resize = Fit::kStretch;
  float pad = 0;             ///< A pixel value.
  std::optional<Size> size;  ///< For an input with free height and width. By default, the picture's own size.
  bool operator==(const Preprocess&) const = default;
};

}  // namespace tercel
