#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tercel/error.h"

namespace tercel {

enum class Color : std::uint8_t { kRgb, kBgr };

/// How a picture is fitted to an input of another size.
enum class Fit : std::uint8_t {
  kStretch,    ///< All of the picture, distorted to fill the input.
  kLetterbox,  ///< All of the picture in its own proportions, with `pad` around it.
  kCrop,       ///< The largest part that has the input's proportions.
};

/// How the pixels of the input are made from those of the picture.
enum class Interpolation : std::uint8_t {
  kAntialias,  ///< Bilinear, but over all the pixels when it shrinks, as in Pillow and torchvision.
  kBilinear,   ///< From the four nearest pixels, as OpenCV's INTER_LINEAR. The fastest.
  kArea,       ///< The mean of the pixels that it covers, as OpenCV's INTER_AREA.
};

/// Where a letterbox puts the picture, and where a crop is taken.
enum class Align : std::uint8_t { kCenter, kTopLeft };

struct Size {
  int width = 0;
  int height = 0;
  bool operator==(const Size&) const = default;
};

/// How a picture becomes a model's input: `(pixel - mean) / std`, where pixels are 0..255.
/// A quantized input takes that number quantized, except that with mean 0 and std 1 a uint8 input takes the pixels as
/// they are. An input with one channel takes the picture's luma, with the first mean and std.
struct Preprocess {
  Color color = Color::kRgb;
  std::array<float, 3> mean = {0, 0, 0};  ///< In the order of `color`, like `std`.
  std::array<float, 3> std = {1, 1, 1};
  Fit resize = Fit::kStretch;
  float pad = 0;             ///< A pixel value.
  std::optional<Size> size;  ///< For an input with free height and width. By default, the picture's own size.
  std::optional<Interpolation> interpolation;  ///< By default what `choose_preprocess` finds, or else antialias.
  std::optional<Align> align;                  ///< By default that of the model's family, or else the centre.
  bool operator==(const Preprocess&) const = default;
};

/// "rgb" or "bgr".
TERCEL_API std::string_view name_of(Color color);
TERCEL_API Color color_named(std::string_view name);
/// "stretch", "letterbox" or "crop".
TERCEL_API std::string_view name_of(Fit fit);
TERCEL_API Fit fit_named(std::string_view name);
/// "antialias", "bilinear" or "area".
TERCEL_API std::string_view name_of(Interpolation how);
TERCEL_API Interpolation interpolation_named(std::string_view name);
/// "center" or "top_left".
TERCEL_API std::string_view name_of(Align align);
TERCEL_API Align align_named(std::string_view name);

/// Such as "color rgb, mean 127.5, std 127.5, resize stretch".
TERCEL_API std::string describe(const Preprocess& preprocess);

}  // namespace tercel
