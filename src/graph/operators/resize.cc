#include "graph/operators/resize.h"

#include "graph/inference.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

constexpr int kRegion = 1;
constexpr int kScales = 2;
constexpr int kSizes = 3;
enum class Mode : std::uint8_t { kNearest, kLinear, kCubic };  // numbered by how far their filters reach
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
  return {attributes.choice<Mode>("mode", {"nearest", "linear", "cubic"}),
          attributes.choice<Transform>("coordinate_transformation_mode",
                                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn"}),
          attributes.choice<Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})};
}

Ints resized_axes(const Call& call) {
  Ints axes = call.attributes().get("axes", identity_permutation(call.rank()));
  for (int64_t& axis : axes) axis = normalize_axis(axis, call.rank());
  return axes;
}

struct Stretch {
  int64_t length;
  float scale;
};

// Gives all resized axes the least, or the greatest, of their scales.
void keep_aspect_ratio(const Call& call, bool least, std::vector<Stretch>& stretches) {
  const Ints axes = resized_axes(call);
  bool known = true;
  float scale = least ? kInfinity : 0;
  for (const int64_t axis : axes) {
    known = known && call.shape()[axis] > 0 && stretches[axis].length != kFreeAxis;
    scale = least ? std::min(scale, stretches[axis].scale) : std::max(scale, stretches[axis].scale);
  }
  for (const int64_t axis : axes) {
    const float length = scale * static_cast<float>(call.shape()[axis]) + 0.5F;
    if (known && length >= 0x1p31F) invalid_model("an axis cannot be resized to {}", length);
    stretches[axis] = {known ? static_cast<int64_t>(length) : kFreeAxis, scale};
  }
}

std::vector<Stretch> stretches_of(const Call& call) {
  const auto given = [&](int input) { return call.has(input) && element_count(call.shape(input)) != 0; };
  if (given(kScales) == given(kSizes)) invalid_model("it needs either scales or sizes");
  const Ints axes = resized_axes(call);
  const int input = given(kSizes) ? kSizes : kScales;
  if (input == kScales) call.expect_float(kScales);
  same_length(element_count(call.shape(input)), std::ssize(axes), "the numbers of scales or sizes and of axes");
  const bool known = call.contents(input) != nullptr;
  const auto numbers = known ? to_vector<double>(call.tensor(input)) : std::vector<double>(axes.size());
  std::vector<Stretch> stretches;
  for (const int64_t length : call.shape()) stretches.push_back({length, 1});
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches[axes[i]];
    const auto before = static_cast<float>(stretch.length);
    if (!known || numbers[i] == static_cast<double>(kUnknown) || (input == kScales && stretch.length == kFreeAxis)) {
      stretch.length = kFreeAxis;
      continue;
    }
    const double length = input == kSizes ? numbers[i] : std::floor(before * static_cast<float>(numbers[i]));
    if (std::isnan(length) || length < 0 || length >= 0x1p31 || before >= 0x1p31F || (before == 0 && length > 0)) {
      invalid_model("an axis of length {} cannot be resized to {}", stretch.length, length);
    }
    stretch = {static_cast<int64_t>(length),
               input == kSizes ? static_cast<float>(length) / before : static_cast<float>(numbers[i])};
  }
  const int policy = call.attributes().choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (input == kSizes && policy != 0) keep_aspect_ratio(call, policy == 1, stretches);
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

// For each position of the output along `axis`, where it lies in the input. Empty if the axis stays as it is.
std::optional<std::vector<float>> source_positions(const Call& call, int axis) {
  const Stretch stretch = stretches_of(call)[axis];
  const auto input = static_cast<float>(call.shape()[axis]);
  const Ints axes = resized_axes(call);
  const auto listed = static_cast<std::size_t>(std::ranges::find(axes, axis) - axes.begin());
  const bool crops = call.node().is("CropAndResize") && listed < axes.size();
  if ((stretch.scale == 1 && !crops) || input == 0) return std::nullopt;
  check_memory(stretch.length * sizeof(float), "a resize");
  std::vector<float> positions(stretch.length);
  if (!crops) {
    const Transform transform = rules_of(call.attributes()).transform;
    for (int64_t p = 0; p < stretch.length; ++p) {
      positions[p] = source_position(transform, static_cast<float>(p), input, stretch);
    }
    return positions;
  }
  const std::vector<float> region = to_vector<float>(call.tensor(kRegion));
  const float start = region[listed] * (input - 1);
  const float extent = region[axes.size() + listed] - region[listed];
  for (int64_t p = 0; p < stretch.length; ++p) {
    positions[p] = start + (stretch.length > 1
                                ? static_cast<float>(p) * extent * (input - 1) / static_cast<float>(stretch.length - 1)
                                : extent * (input - 1) / 2);
  }
  return positions;
}

float nearest(Rounding rounding, float position) {
  switch (rounding) {
    case Rounding::kPreferFloor: return std::ceil(position - 0.5F);
    case Rounding::kPreferCeil: return std::floor(position + 0.5F);
    case Rounding::kFloor: return std::floor(position);
    default: return std::ceil(position);
  }
}

Types infer_resize(const Call& call) {
  if (rules_of(call.attributes()).mode != Mode::kNearest && !is_8_bit(call.dtype())) call.expect_float();
  if (call.node().is("CropAndResize")) {
    call.expect_float();
    call.expect_shape(kRegion, {2 * std::ssize(resized_axes(call))});
  }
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
  for (int axis = call.rank(); axis-- > 0;) {  // backends keep this order, in which most of the work is on whole rows
    if (const auto taps = resize_taps(call, axis)) result = resize_axis(result, axis, *taps);
  }
  convert(result.data(), result.dtype(), outputs[0].data(), outputs[0].dtype(), result.size());
}

void evaluate_crop_and_resize(const Call& call, std::span<Tensor> outputs) {
  evaluate_resize(call, outputs);
  const float outside = call.attributes().get("extrapolation_value", 0.F);
  for (const int64_t axis : resized_axes(call)) {
    const std::vector<float> positions = source_positions(call, static_cast<int>(axis)).value_or(std::vector<float>{});
    const int64_t run = dense_strides(outputs[0].shape())[axis];
    const std::span<float> numbers = outputs[0].values<float>();
    for (int64_t row = 0; row * run < std::ssize(numbers); ++row) {
      const float position = positions[row % std::ssize(positions)];
      if (std::isnan(position) || position < 0 || position > static_cast<float>(call.shape()[axis] - 1)) {
        std::fill_n(&numbers[row * run], run, outside);
      }
    }
  }
}

}  // namespace

std::optional<ResizeTaps> resize_taps(const Call& call, int axis) {
  const std::optional<std::vector<float>> positions = source_positions(call, axis);
  if (!positions) return std::nullopt;
  if (positions->empty()) return ResizeTaps{};
  const Rules rules = rules_of(call.attributes());
  const int64_t length = call.shape()[axis];
  const float a = call.attributes().get("cubic_coeff_a", -0.75F);
  const bool exclude_outside = call.attributes().flag("exclude_outside");
  // Antialiasing widens the filter by as much as the axis shrinks.
  const float narrowing = call.attributes().flag("antialias") ? std::min(stretches_of(call)[axis].scale, 1.F) : 1;
  const auto support = static_cast<float>(rules.mode);
  const float reach = std::ceil(support / narrowing);
  if (reach >= 0x1p24F) fail(ErrorKind::kLimit, "a filter of {} taps is too wide", 2 * reach);
  ResizeTaps taps{std::max(2 * static_cast<int>(reach), 1), {}, {}};
  check_memory(positions->size() * taps.count * 8, "a resize");
  for (const float exact : *positions) {
    const float position = exact > -0x1p31F ? std::min(exact, 0x1p31F) : -0x1p31F;
    const float first = taps.count == 1 ? nearest(rules.rounding, position) : std::floor(position) + 1 - reach;
    float total = 0;
    for (int tap = 0; tap < taps.count; ++tap) {
      const auto source = static_cast<int64_t>(first) + tap;
      const float distance = std::min(std::abs(static_cast<float>(source) - position) * narrowing, support);
      float weight = rules.mode == Mode::kCubic ? cubic_weight(distance, a) : 1 - distance;
      if (exclude_outside && taps.count > 1 && (source < 0 || source >= length)) weight = 0;
      taps.sources.push_back(static_cast<std::int32_t>(std::clamp<int64_t>(source, 0, length - 1)));
      taps.weights.push_back(weight);
      total += weight;
    }
    for (int tap = 1; tap <= taps.count && (exclude_outside || narrowing < 1); ++tap) taps.weights.end()[-tap] /= total;
  }
  return taps;
}

void define_resize(OperatorTable& table) {
  Operator resize = {
      .name = "Resize",
      .max_inputs = 4,
      .parameters = {kRegion, kScales, kSizes},
      .attributes = {"antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside",
                     "extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"},
      .infer = infer_resize,
      .evaluate = evaluate_resize};
  table.push_back(resize);
  // ONNX's Resize in the mode tf_crop_and_resize, the only one that uses the region and the extrapolation value.
  resize.name = "CropAndResize";
  resize.evaluate = evaluate_crop_and_resize;
  table.push_back(resize);
}

}  // namespace tercel::ir
