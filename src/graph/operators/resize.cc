#include "graph/operators/resize.h"

#include "graph/inference.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

constexpr int kScales = 2;
constexpr int kSizes = 3;
enum class Mode : std::uint8_t { kNearest, kLinear, kCubic };
enum class Transform : std::uint8_t {
  kHalfPixel,
  kSymmetric,
  kPytorch,
  kAlignCorners,
  kAsymmetric,
  kTensorFlowNearest
};
enum class Rounding : std::uint8_t { kPreferFloor, kPreferCeil, kFloor, kCeil };

struct Rules {
  Mode mode;
  Transform transform;
  Rounding rounding;
};

Rules rules_of(const Attributes& attributes) {
  attributes.choice("keep_aspect_ratio_policy", {"stretch"});
  if (attributes.flag("antialias")) unsupported("antialias is not supported");
  return {attributes.choice<Mode>("mode", {"nearest", "linear", "cubic"}),
          attributes.choice<Transform>("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn"}),
          attributes.choice<Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
}

struct Stretch {
  int64_t length;
  float scale;
};

std::vector<Stretch> stretches_of(const Call& call) {
  const auto given = [&](int input) { return call.has(input) && element_count(call.shape(input)) != 0; };
  if (given(kScales) == given(kSizes)) invalid_model("it needs either scales or sizes");
  const Ints axes = call.attributes().get("axes", identity_permutation(call.rank()));
  const int input = given(kSizes) ? kSizes : kScales;
  if (input == kScales) call.expect_float(kScales);
  same_length(element_count(call.shape(input)), std::ssize(axes), "the numbers of scales or sizes and of axes");
  const bool known = call.contents(input) != nullptr;
  const auto numbers = known ? to_vector<double>(call.tensor(input)) : std::vector<double>(axes.size());
  std::vector<Stretch> stretches;
  for (const int64_t length : call.shape()) stretches.push_back({length, 1});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[normalize_axis(axes[i], call.rank())];
    const auto before = static_cast<float>(stretch.length);
    if (!known || numbers[i] == static_cast<double>(kUnknown) || (input == kScales && stretch.length == kFreeAxis)) {
      stretch.length = kFreeAxis;
      continue;
    }
    const double length = input == kSizes ? numbers[i] : std::floor(before * static_cast<float>(numbers[i]));
    if (!(length >= 0 && length < 0x1p31) || before >= 0x1p31F || (before == 0 && length > 0)) {
      invalid_model("an axis of length {} cannot be resized to {}", stretch.length, length);
    }
    stretch = {static_cast<int64_t>(length),
               input == kSizes ? static_cast<float>(length) / before : static_cast<float>(numbers[i])};
  }
  return stretches;
}

// In float, like the frameworks that models come from: a nearest neighbour can hang on the last bit.
float source_position(Transform transform, float position, float input, Stretch stretch) {
  const auto output = static_cast<float>(stretch.length);
  const float half_pixel = (position + 0.5F) / stretch.scale - 0.5F;
  switch (transform) {
    case Transform::kSymmetric: return input / 2 * (1 - output / (stretch.scale * input)) + half_pixel;
    case Transform::kPytorch: return output > 1 ? half_pixel : 0;
    case Transform::kAlignCorners: return output > 1 ? position * (input - 1) / (output - 1) : 0;
    case Transform::kAsymmetric: return position / stretch.scale;
    case Transform::kTensorFlowNearest: return (position + 0.5F) / stretch.scale;
    default: return half_pixel;
  }
}

float nearest(Rounding rounding, float position) {
  switch (rounding) {
    case Rounding::kPreferFloor: return std::ceil(position - 0.5F);
    case Rounding::kPreferCeil: return std::floor(position + 0.5F);
    case Rounding::kFloor: return std::floor(position);
    default: return std::ceil(position);
  }
}

// Keys's cubic convolution kernel.
float cubic_weight(float distance, float a) {
  return distance <= 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                       : ((distance - 5) * distance + 8) * distance * a - 4 * a;
}

Types infer_resize(const Call& call) {
  if (rules_of(call.attributes()).mode != Mode::kNearest && !is_8_bit(call.dtype())) call.expect_float();
  Shape shape;
  for (const Stretch& stretch : stretches_of(call)) shape.push_back(stretch.length);
  return {{call.dtype(), shape}};
}

Tensor resize_axis(const Tensor& input, int axis, const ResizeTaps& taps) {
  Shape shape = input.shape();
  const int64_t before = std::exchange(shape[axis], std::ssize(taps.sources) / taps.count);
  const Tensor source = taps.count == 1 ? input : cast(input, DType::kFloat32);
  Tensor output(source.dtype(), shape);
  const int64_t run = dense_strides(shape, static_cast<int64_t>(size_of(source.dtype())))[axis];
  std::byte* next = bytes_of(output);
  for (int64_t outer = 0, count = element_count(shape, 0, axis); outer < count; ++outer) {
    for (std::size_t first = 0; first < taps.sources.size(); first += taps.count, next += run) {
      const auto row = [&](int tap) { return bytes_of(source) + (outer * before + taps.sources[first + tap]) * run; };
      if (taps.count == 1) std::copy_n(row(0), run, next);
      for (int tap = 0; tap < taps.count && taps.count > 1; ++tap) {
        auto* sums = reinterpret_cast<float*>(next);
        for (int64_t i = 0; i < run / 4; ++i) {
          const float term = reinterpret_cast<const float*>(row(tap))[i] * taps.weights[first + tap];
          sums[i] = tap == 0 ? term : sums[i] + term;
        }
      }
    }
  }
  return output;
}

void evaluate_resize(const Call& call, std::span<Tensor> outputs) {
  Tensor result = call.tensor(0);
  for (int axis = 0; axis < call.rank(); ++axis) {
    if (const auto taps = resize_taps(call, axis)) result = resize_axis(result, axis, *taps);
  }
  convert(result.data(), result.dtype(), outputs[0].data(), outputs[0].dtype(), result.size());
}

}  // namespace

std::optional<ResizeTaps> resize_taps(const Call& call, int axis) {
  const Stretch stretch = stretches_of(call)[axis];
  if (stretch.scale == 1 || call.shape()[axis] == 0) return std::nullopt;
  const Rules rules = rules_of(call.attributes());
  const auto input = static_cast<float>(call.shape()[axis]);
  const float a = call.attributes().get("cubic_coeff_a", -0.75F);
  const bool exclude_outside = call.attributes().flag("exclude_outside");
  ResizeTaps taps{rules.mode == Mode::kNearest ? 1 : rules.mode == Mode::kLinear ? 2 : 4, {}, {}};
  check_memory(stretch.length * taps.count * 8, "a resize");
  for (int64_t p = 0; p < stretch.length; ++p) {
    const float position = source_position(rules.transform, static_cast<float>(p), input, stretch);
    const float first =
        taps.count == 1 ? nearest(rules.rounding, position) : std::floor(position) - (taps.count == 4 ? 1.F : 0.F);
    float total = 0;
    for (int tap = 0; tap < taps.count; ++tap) {
      const float source = first + static_cast<float>(tap);
      const float distance = std::abs(source - position);
      float weight = taps.count == 1 ? 1 : taps.count == 2 ? 1 - distance : cubic_weight(distance, a);
      if (exclude_outside && taps.count > 1 && (source < 0 || source >= input)) weight = 0;
      taps.sources.push_back(
          static_cast<std::int32_t>(std::clamp<int64_t>(static_cast<int64_t>(source), 0, call.shape()[axis] - 1)));
      taps.weights.push_back(weight);
      total += weight;
    }
    for (int tap = 1; tap <= taps.count && exclude_outside; ++tap) taps.weights.end()[-tap] /= total;
  }
  return taps;
}

void define_resize(OperatorTable& table) {
  // The region of interest and the extrapolation value matter only to tf_crop_and_resize, which is refused.
  table.push_back(
      {.name = "Resize",
       .max_inputs = 4,
       .parameters = {1, kScales, kSizes},
       .attributes = {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside",
                      "extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"},
       .infer = infer_resize,
       .evaluate = evaluate_resize});
}

}  // namespace tercel::ir
