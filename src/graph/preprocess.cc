// Preprocessing in words, and its checks.
#include "graph/preprocess.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/names.h"

namespace tercel {
namespace {

constexpr std::array<std::string_view, 2> kColorNames = {"rgb", "bgr"};
constexpr std::array<std::string_view, 3> kFitNames = {"stretch", "letterbox", "crop"};
constexpr std::array<std::string_view, 3> kInterpolationNames = {"antialias", "bilinear", "area"};
constexpr std::array<std::string_view, 2> kAlignNames = {"center", "top_left"};

std::string one_or_three(const std::array<float, 3>& numbers) {
  const bool alike = numbers[0] == numbers[1] && numbers[1] == numbers[2];
  return fmt::format("{}", fmt::join(std::span(numbers).first(alike ? 1 : 3), ","));
}

}  // namespace

std::string_view name_of(Color color) { return kColorNames.at(static_cast<std::size_t>(color)); }
Color color_named(std::string_view name) { return choice_named<Color>(kColorNames, name, "color"); }
std::string_view name_of(Fit fit) { return kFitNames.at(static_cast<std::size_t>(fit)); }
Fit fit_named(std::string_view name) { return choice_named<Fit>(kFitNames, name, "resize"); }
std::string_view name_of(Interpolation how) { return kInterpolationNames.at(static_cast<std::size_t>(how)); }
Interpolation interpolation_named(std::string_view name) {
  return choice_named<Interpolation>(kInterpolationNames, name, "interpolation");
}
std::string_view name_of(Align align) { return kAlignNames.at(static_cast<std::size_t>(align)); }
Align align_named(std::string_view name) { return choice_named<Align>(kAlignNames, name, "align"); }

void check_preprocess(const Preprocess& preprocess) {
  const auto finite = [](float number) { return std::isfinite(number); };
  if (!std::ranges::all_of(preprocess.mean, finite)) {
    invalid_argument("mean is {}, but must be finite", fmt::join(preprocess.mean, ","));
  }
  if (!std::ranges::all_of(preprocess.std, finite) || std::ranges::count(preprocess.std, 0.0F) > 0) {
    invalid_argument("std is {}, but must be finite and not 0", fmt::join(preprocess.std, ","));
  }
  if (!finite(preprocess.pad) || preprocess.pad < 0 || preprocess.pad > 255) {
    invalid_argument("pad is {}, but must be a pixel value from 0 to 255", preprocess.pad);
  }
  if (const auto& size = preprocess.size; size && std::min(size->width, size->height) < 1) {
    invalid_argument("size is {}x{}, which has no pixels", size->width, size->height);
  }
}

std::string describe(const Preprocess& preprocess) {
  std::string text =
      fmt::format("color {}, mean {}, std {}, resize {}", name_of(preprocess.color), one_or_three(preprocess.mean),
                  one_or_three(preprocess.std), name_of(preprocess.resize));
  if (preprocess.resize == Fit::kLetterbox) text += fmt::format(", pad {}", preprocess.pad);
  if (preprocess.size) text += fmt::format(", size {}x{}", preprocess.size->width, preprocess.size->height);
  if (preprocess.interpolation) text += fmt::format(", interpolation {}", name_of(*preprocess.interpolation));
  if (preprocess.align) text += fmt::format(", align {}", name_of(*preprocess.align));
  return text;
}

}  // namespace tercel
