// Operators that read a picture at positions which are themselves data.
//
// Each works out, once for all channels, which pixels and weights make up a sample. It then adds up whole pixels of a
// channels-last copy of the picture, so that the inner loop runs along channels.
#include "graph/operators/families.h"
#include "graph/operators/resize.h"
#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

// The pixels, and their weights, that make one sample.
class Footprint {
 public:
  struct Tap {
    int64_t pixel;
    float weight;
  };

  void reset(float weight) {
    taps_[0] = {0, weight};
    count_ = 1;
  }

  // Adds an axis of `length` pixels. Taps that are outside it count as zero.
  void extend(int64_t length, std::span<const Tap> along) {
    int kept = 0;
    std::array<Tap, 4> inside{};
    for (const Tap& tap : along) {
      if (tap.pixel >= 0 && tap.pixel < length) inside[kept++] = tap;
    }
    for (int i = count_; i-- > 0;) {
      const Tap old = taps_[i];
      for (int j = 0; j < kept; ++j) {
        taps_[i * kept + j] = {old.pixel * length + inside[j].pixel, old.weight * inside[j].weight};
      }
    }
    count_ *= kept;
  }

  void extend_linear(int64_t length, float position) {
    const auto [pixel, fraction] = split(position);
    extend(length, std::array<Tap, 2>{{{pixel, 1 - fraction}, {pixel + 1, fraction}}});
  }

  // The pixel at or before a position, and how far past it the position is. NaN is far outside any picture.
  static std::pair<int64_t, float> split(float position) {
    const float bounded = position > -0x1p40F ? std::min(position, 0x1p40F) : -0x1p40F;
    const auto pixel = static_cast<int64_t>(bounded);
    const int64_t below = static_cast<float>(pixel) > bounded ? pixel - 1 : pixel;
    return {below, bounded - static_cast<float>(below)};
  }

  std::span<const Tap> taps() const { return std::span(taps_).first(count_); }

  // Adds `count` channels of the sample to `sums`. Pixels are `stride` apart.
  void add_to(float* __restrict sums, const float* picture, int64_t stride, int64_t count) const {
    for (const Tap tap : taps()) {
      for (int64_t c = 0; c < count; ++c) sums[c] += picture[tap.pixel * stride + c] * tap.weight;
    }
  }

 private:
  std::array<Tap, 64> taps_{};  // cubic, along three axes
  int count_ = 0;
};

class GridAxis {
 public:
  enum class Interpolation : std::uint8_t { kLinear, kNearest, kCubic };
  enum class Outside : std::uint8_t { kZeros, kBorder, kReflection };

  GridAxis(const Attributes& attributes, int64_t length)
      : interpolation_(attributes.choice<Interpolation>("mode", {"linear", "nearest", "cubic"})),
        outside_(attributes.choice<Outside>("padding_mode", {"zeros", "border", "reflection"})),
        length_(length),
        low_(attributes.flag("align_corners") ? 0 : -0.5F),
        extent_(static_cast<float>(length - 1) - 2 * low_) {}

  // `coordinate` runs from -1 to 1 across the picture.
  void extend(Footprint& footprint, float coordinate) const {
    const float position = (coordinate + 1) * extent_ / 2 + low_;
    if (interpolation_ == Interpolation::kLinear) {
      footprint.extend_linear(length_, bring_inside(position));
      return;
    }
    if (interpolation_ == Interpolation::kNearest) {
      footprint.extend(length_,
                       std::array{Footprint::Tap{Footprint::split(std::nearbyint(bring_inside(position))).first, 1}});
      return;
    }
    const auto [pixel, fraction] = Footprint::split(position);
    std::array<Footprint::Tap, 4> taps{};
    for (int i = 0; i < 4; ++i) {
      taps[i] = {Footprint::split(bring_inside(static_cast<float>(pixel + i - 1))).first,
                 cubic_weight(std::abs(static_cast<float>(i - 1) - fraction), -0.75F)};
    }
    footprint.extend(length_, taps);
  }

 private:
  float bring_inside(float position) const {
    if (outside_ == Outside::kZeros) return position;
    if (outside_ == Outside::kReflection && extent_ > 0 && (position < low_ || position > low_ + extent_)) {
      position = low_ + extent_ - std::abs(std::fmod(std::abs(position - low_), 2 * extent_) - extent_);
    }
    return ScalarMath::clip(position, 0, static_cast<float>(length_ - 1));
  }

  Interpolation interpolation_;
  Outside outside_;
  int64_t length_;
  float low_;
  float extent_;
};

// The picture in input 0, with channels last.
struct Picture {
  explicit Picture(const Call& call)
      : tensor(as_channels_last(call.tensor(0), channels_last(call.node()))),
        channels(tensor.shape().back()),
        image_size(element_count(tensor.shape(), 1, call.rank())) {}
  const float* image(int64_t index) const { return tensor.values<float>().data() + index * image_size; }

  Tensor tensor;
  int64_t channels;
  int64_t image_size;
};

// Lets `fill` add to zeros with channels last, and stores the result in the node's layout.
template <class Fill>
void fill_with_samples(const Call& call, Tensor& output, const Fill& fill) {
  const bool last = channels_last(call.node());
  Tensor result = last ? output : Tensor(DType::kFloat32, as_channels_last(output.shape(), false));
  std::ranges::fill(result.values<float>(), 0.F);
  fill(result.values<float>().data());
  output = from_channels_last(result, last);
}

// [count, channels, lengths...] in the node's layout.
Types sampled_type(const Call& call, int64_t count, Shape lengths) {
  call.expect_float(0);
  call.expect_float(1);
  const bool last = channels_last(call.node());
  lengths.insert(last ? lengths.end() : lengths.begin(), as_channels_last(call.shape(), last).back());
  lengths.insert(lengths.begin(), count);
  return {{call.dtype(), lengths}};
}

Types infer_grid_sample(const Call& call) {
  call.expect_rank(0, 3, 5);
  call.expect_rank(1, call.rank(), call.rank());
  [[maybe_unused]] const GridAxis checked(call.attributes(), 1);
  const Shape& grid = call.shape(1);
  same_length(grid.back(), call.rank() - 2, "the numbers of coordinates and of spatial axes");
  return sampled_type(call, same_length(call.shape()[0], grid[0], "the batch sizes"),
                      {grid.begin() + 1, grid.end() - 1});
}

void evaluate_grid_sample(const Call& call, std::span<Tensor> outputs) {
  const Picture picture(call);
  std::vector<GridAxis> axes;
  for (int axis = 1; axis + 1 < call.rank(); ++axis) axes.emplace_back(call.attributes(), picture.tensor.shape()[axis]);
  const int64_t points = element_count(call.shape(1), 1, call.rank() - 1);
  const float* point = call.tensor(1).values<float>().data();
  Footprint footprint;
  fill_with_samples(call, outputs[0], [&](float* next) {
    for (int64_t image = 0; image < call.shape()[0]; ++image) {
      const float* pixels = picture.image(image);
      for (int64_t i = 0; i < points; ++i, point += axes.size(), next += picture.channels) {
        footprint.reset(1);
        for (std::size_t axis = 0; axis < axes.size(); ++axis)
          axes[axis].extend(footprint, point[axes.size() - 1 - axis]);
        footprint.add_to(next, pixels, picture.channels, picture.channels);
      }
    }
  });
}

struct RegionRules {
  explicit RegionRules(const Attributes& attributes)
      : bins{attributes.integer("output_height", 1), attributes.integer("output_width", 1)},
        samples(attributes.integer("sampling_ratio", 0)),
        scale(attributes.get("spatial_scale", 1.F)),
        maximum(attributes.choice("mode", {"avg", "max"}) == 1),
        centred(attributes.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0) {
    if (bins[0] < 1 || bins[1] < 1) invalid_model("its output is {} by {}", bins[0], bins[1]);
  }

  std::array<int64_t, 2> bins;
  int64_t samples;  // along each side of a bin; if not positive, about one a pixel
  float scale;
  bool maximum;
  bool centred;
};

// One side of a region of interest.
class RegionAxis {
 public:
  RegionAxis(const RegionRules& rules, int axis, const float* box, int64_t length)
      : length_(length), start_(box[1 - axis] * rules.scale - (rules.centred ? 0.5F : 0)) {
    const float size = box[3 - axis] * rules.scale - (rules.centred ? 0.5F : 0) - start_;
    bin_ = (rules.centred ? size : std::max(size, 1.F)) / static_cast<float>(rules.bins[axis]);
    constexpr int64_t kMaxSamples = 4096;
    samples_ = rules.samples > 0 ? rules.samples : std::max<int64_t>(Footprint::split(std::ceil(bin_)).first, 0);
    if (samples_ > kMaxSamples) {
      fail(ErrorKind::kLimit, "a region needs {} samples along a bin; the limit is {}", samples_, kMaxSamples);
    }
  }

  int64_t samples() const { return samples_; }

  void extend(Footprint& footprint, int64_t bin, int64_t sample) const {
    const float position = start_ + static_cast<float>(bin) * bin_ +
                           (static_cast<float>(sample) + 0.5F) * bin_ / static_cast<float>(samples_);
    const bool near = position >= -1 && position <= static_cast<float>(length_);
    footprint.extend_linear(length_, near ? ScalarMath::clip(position, 0, static_cast<float>(length_ - 1)) : -2);
  }

 private:
  int64_t length_;
  float start_;
  float bin_ = 0;
  int64_t samples_ = 0;
};

Types infer_roi_align(const Call& call) {
  call.expect_rank(0, 4, 4);
  call.expect_shape(1, {kFreeAxis, 4});
  call.expect_shape(2, {call.shape(1)[0]});
  if (!is_integer(call.dtype(2))) invalid_model("the batch indices are {}, not integers", name_of(call.dtype(2)));
  const RegionRules rules(call.attributes());
  return sampled_type(call, call.shape(1)[0], {rules.bins[0], rules.bins[1]});
}

// ONNX's "max" is of the weighted corners, not of the samples. Corners that are outside weigh 0.
void take_greatest_corner(const Footprint& footprint, float* greatest, const float* pixels, int64_t channels) {
  for (int64_t c = 0; c < channels && footprint.taps().size() < 4; ++c) greatest[c] = std::max(greatest[c], 0.F);
  for (const auto [pixel, weight] : footprint.taps()) {
    for (int64_t c = 0; c < channels; ++c) greatest[c] = std::max(greatest[c], pixels[pixel * channels + c] * weight);
  }
}

// Fills the bins of one region, and returns their end.
float* align_region(const Picture& picture, const float* pixels, const RegionRules& rules, const float* box,
                    float* bin) {
  const RegionAxis rows(rules, 0, box, picture.tensor.shape()[1]);
  const RegionAxis columns(rules, 1, box, picture.tensor.shape()[2]);
  const int64_t samples = rows.samples() * columns.samples();
  Footprint footprint;
  for (int64_t index = 0; index < rules.bins[0] * rules.bins[1]; ++index, bin += picture.channels) {
    if (rules.maximum && samples > 0) std::fill_n(bin, picture.channels, -kInfinity);
    for (int64_t sample = 0; sample < samples; ++sample) {
      footprint.reset(rules.maximum ? 1 : 1 / static_cast<float>(samples));
      rows.extend(footprint, index / rules.bins[1], sample / columns.samples());
      columns.extend(footprint, index % rules.bins[1], sample % columns.samples());
      if (rules.maximum) {
        take_greatest_corner(footprint, bin, pixels, picture.channels);
      } else {
        footprint.add_to(bin, pixels, picture.channels, picture.channels);
      }
    }
  }
  return bin;
}

void evaluate_roi_align(const Call& call, std::span<Tensor> outputs) {
  const Picture picture(call);
  const RegionRules rules(call.attributes());
  const float* box = call.tensor(1).values<float>().data();
  fill_with_samples(call, outputs[0], [&](float* next) {
    for (const int64_t image : to_vector<int64_t>(call.tensor(2))) {
      if (image < 0 || image >= call.shape()[0]) {
        invalid_argument("a region is in picture {}, but the batch has {}", image, call.shape()[0]);
      }
      next = align_region(picture, picture.image(image), rules, std::exchange(box, box + 4), next);
    }
  });
}

// The first half of a deformable convolution. From a picture, and offsets [N, positions..., groups, taps, axes] and
// weights [N, positions..., groups, taps] for the taps of each window, it gives [N, positions..., taps, channels].
Types infer_deformed_windows(const Call& call) {
  call.expect_rank(0, 3, 5);
  const Window window = window_of(call, call.attributes().get<Ints>("kernel_shape"));
  const int64_t groups = call.attributes().integer("offset_group", 1);
  const int64_t channels = as_channels_last(call.shape(), channels_last(call.node())).back();
  if (groups < 1 || (channels != kFreeAxis && channels % groups != 0)) {
    invalid_model("{} channels cannot form {} groups", channels, groups);
  }
  const int64_t taps = element_count(each(window, &WindowAxis::kernel));
  const auto shape_with = [&](const Shape& last_axes) {
    Shape shape = each(window, &WindowAxis::output);
    shape.insert(shape.begin(), call.shape()[0]);
    shape.insert(shape.end(), last_axes.begin(), last_axes.end());
    return shape;
  };
  for (int i = 0; i < call.input_count(); ++i) call.expect_float(i);
  call.expect_shape(1, shape_with({groups, taps, std::ssize(window)}));
  if (call.has(2)) call.expect_shape(2, shape_with({groups, taps}));
  return {{call.dtype(), shape_with({taps, channels})}};
}

void evaluate_deformed_windows(const Call& call, std::span<Tensor> outputs) {
  const Picture picture(call);
  const Window window = window_of(call, call.attributes().get<Ints>("kernel_shape"));
  std::vector<Ints> taps;
  for_each_index(each(window, &WindowAxis::kernel), [&](const Ints& tap) { taps.push_back(tap); });
  const int64_t group_size = picture.channels / call.attributes().integer("offset_group", 1);
  const float* offset = call.tensor(1).values<float>().data();
  const float* weight = call.has(2) ? call.tensor(2).values<float>().data() : nullptr;
  std::ranges::fill(outputs[0].values<float>(), 0.F);
  float* next = outputs[0].values<float>().data();
  Footprint footprint;
  for (int64_t image = 0; image < call.shape()[0]; ++image) {
    for_each_index(each(window, &WindowAxis::output), [&, pixels = picture.image(image)](const Ints& position) {
      for (int64_t first = 0; first < picture.channels; first += group_size) {
        for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
          footprint.reset(weight != nullptr ? *weight++ : 1);
          for (std::size_t axis = 0; axis < window.size(); ++axis) {
            const auto undeformed = static_cast<float>(window[axis].source(position[axis], taps[tap][axis]));
            footprint.extend_linear(window[axis].input, undeformed + *offset++);
          }
          footprint.add_to(next + tap * picture.channels + first, pixels + first, picture.channels, group_size);
        }
      }
      next += std::ssize(taps) * picture.channels;
    });
  }
}

}  // namespace

void define_sampling(OperatorTable& table) {
  table.push_back({.name = "GridSample",
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .attributes = {"align_corners", "mode", "padding_mode", "channels_last"},
                   .infer = infer_grid_sample,
                   .evaluate = evaluate_grid_sample});
  table.push_back({.name = "RoiAlign",
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .attributes = {"coordinate_transformation_mode", "mode", "output_height", "output_width",
                                  "sampling_ratio", "spatial_scale", "channels_last"},
                   .infer = infer_roi_align,
                   .evaluate = evaluate_roi_align});
  table.push_back({.name = "DeformedWindows",
                   .min_inputs = 2,
                   .max_inputs = 3,
                   .attributes = {"dilations", "kernel_shape", "offset_group", "pads", "strides", "channels_last"},
                   .infer = infer_deformed_windows,
                   .evaluate = evaluate_deformed_windows});
}

}  // namespace tercel::ir
