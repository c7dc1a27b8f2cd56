// Which preprocessing a model needs. A wrong one raises no error later and ruins the answer, so none is ever guessed.
#include "tasks/convention.h"

#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "base/error.h"
#include "base/log.h"
#include "base/shape.h"
#include "image/picture_input.h"
#include "tercel/tasks.h"

namespace tercel {
namespace {

TensorInfo input_at(const Model& model, std::size_t index) {
  if (index >= model.inputs().size()) invalid_argument("the model has no input {} to take a picture", index);
  return model.inputs()[index];
}

bool takes_plain_pixels(const TensorInfo& input) {
  return input.dtype == DType::kUint8 && PictureInput(input).channels_last();
}

// The most that `a` and `b` differ for any pixel, in pixel values.
float disagreement(const TensorInfo& input, const Preprocess& a, const Preprocess& b) {
  float most = 0;
  for (int channel = 0; channel < PictureInput(input).channels; ++channel) {
    const auto ends = [&](const Preprocess& preprocess) {
      return std::pair(stored_level(input, preprocess, channel, 0), stored_level(input, preprocess, channel, 255));
    };
    const auto [black, white] = ends(a);
    const auto [other_black, other_white] = ends(b);
    const float apart = std::max(std::abs(black - other_black), std::abs(white - other_white));
    most = std::max(most, 255 * apart / std::abs(white - black));
  }
  return most;
}

void check_agreement(const TensorInfo& input, const Preprocess& known, const Preprocess& given) {
  // A uint8 input that was calibrated on normalized pictures holds nearly the pixels, but not exactly: up to 25 levels
  // away with ImageNet's statistics. There, the true mean and std are a refinement.
  const bool plain = takes_plain_pixels(input);
  const float allowed = plain && input.quantization ? 32 : 1;
  const bool same_color = known.color == given.color || PictureInput(input).channels == 1;
  if (same_color && disagreement(input, known, given) <= allowed) return;
  invalid_argument("the preprocessing given ({}) conflicts with the model's own: {}; leave it out, or give the same",
                   describe(given),
                   plain ? fmt::format("input '{}' is uint8 NHWC, which takes {} pixels as they are", input.name,
                                       name_of(known.color))
                         : "its file states " + describe(known));
}

// A little saturation is usual, since calibration may not have seen black or white.
void check_range(const TensorInfo& input, const Preprocess& preprocess) {
  if (is_float(input.dtype) || size_of(input.dtype) > 4) return;
  const auto lowest = static_cast<float>(range_of(input.dtype).lowest);
  const auto highest = static_cast<float>(range_of(input.dtype).highest);
  for (int channel = 0; channel < PictureInput(input).channels; ++channel) {
    const auto level = [&](float pixel) { return stored_level(input, preprocess, channel, pixel); };
    const auto held = [&](float pixel) { return level(pixel) >= lowest && level(pixel) <= highest; };
    constexpr float kFewestLevels = 16;
    if (held(64) && held(192) && std::abs(level(255) - level(0)) >= kFewestLevels) continue;
    invalid_argument(
        "with {}, pixels 0..255 would be stored as {}..{}, which does not suit input '{}', whose {} holds {}..{}; "
        "check mean and std, which are in pixel values",
        describe(preprocess), level(0), level(255), input.name, name_of(input.dtype), lowest, highest);
  }
}

// A model does best with the resizing that it was trained with. These come from TensorFlow, which does not antialias.
Preprocess with_usual_interpolation(Preprocess preprocess, const TensorInfo& input) {
  if (!preprocess.interpolation && input.quantization && PictureInput(input).channels_last()) {
    preprocess.interpolation = Interpolation::kBilinear;
  }
  return preprocess;
}

Preprocess given_or_known(const Model& model, const std::optional<Preprocess>& given, std::size_t input = 0) {
  const TensorInfo info = input_at(model, input);
  const PictureInput axes(info);
  const std::optional<Preprocess> known = known_preprocess(model, input);
  if (!given && !known) {
    invalid_argument(
        "the model does not say how pictures become its input '{}' ({}), and a wrong guess would ruin the answer; give "
        "the color, mean and std that it was trained with, in pixel values, as a Preprocess or as options, or name its "
        "family (decoder=, --decoder). Common are --mean 127.5 --std 127.5 (for -1..1), --std 255 (for 0..1), --color "
        "bgr (for OpenCV's 0..255) and --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375 (ImageNet's)",
        info.name, describe(info.dtype, info.shape));
  }
  const Preprocess chosen = given ? *given : *known;
  check_preprocess(chosen);
  if (given && known) check_agreement(info, *known, *given);
  const auto alike = [](const auto& numbers) { return std::ranges::count(numbers, numbers[0]) == 3; };
  if (given && axes.channels == 1 && !(alike(chosen.mean) && alike(chosen.std))) {
    invalid_argument("input '{}' has one channel; give one mean and one std", info.name);
  }
  check_range(info, chosen);
  const auto fraction = [](float number) { return number > 0 && number < 1; };
  if (given && std::ranges::all_of(chosen.mean, fraction) && std::ranges::all_of(chosen.std, fraction)) {
    warn("mean and std look like those for pixels of 0..1, but pixels are 0..255 here; if so, multiply both by 255");
  }
  return chosen;
}

}  // namespace

std::optional<Preprocess> known_preprocess(const Model& model, std::size_t input) {
  const std::optional<Preprocess> stated = input == 0 ? model.preprocess() : std::nullopt;
  if (!takes_plain_pixels(input_at(model, input))) return stated;
  // The mean and std that such a file states are those that its input's quantization carries out.
  Preprocess plain = stated.value_or(Preprocess());
  plain.mean = Preprocess().mean;
  plain.std = Preprocess().std;
  return plain;
}

Preprocess choose_preprocess(const Model& model, const std::optional<Preprocess>& given, std::size_t input) {
  return with_usual_interpolation(given_or_known(model, given, input), input_at(model, input));
}

Preprocess tasks::family_preprocess(const Model& model, const std::optional<Preprocess>& given,
                                    const ir::Family& family, bool named) {
  const TensorInfo input = input_at(model, 0);
  const bool states_numbers = named && family.agrees != ir::Family::Agrees::kOnFitting && !model.preprocess();
  Preprocess chosen;
  if (states_numbers && !takes_plain_pixels(input)) {
    if (given) ir::check_against_family(*given, family);
    chosen = given_or_known(model, given.value_or(family.preprocess));
  } else if (states_numbers && family.preprocess.color == Color::kBgr) {
    if (!given) {
      invalid_argument(
          "input '{}' is uint8 NHWC, which takes RGB, but that conflicts with {}, which takes BGR; say which this "
          "export takes, with Preprocess(color=) or --color",
          input.name, family.name);
    }
    chosen = *given;
    chosen.color = Color::kRgb;
    chosen = given_or_known(model, chosen);
    chosen.color = given->color;
  } else {
    chosen = given_or_known(model, given);
  }
  const int height_axis = PictureInput(input).height_axis;
  const bool free = input.shape[height_axis] == kFreeAxis && input.shape[height_axis + 1] == kFreeAxis;
  if (free && !chosen.size)
    chosen.size = model.preprocess() && model.preprocess()->size ? model.preprocess()->size : family.usual_size;
  return with_usual_interpolation(ir::completed(chosen, family, given.has_value()), input);
}

}  // namespace tercel
