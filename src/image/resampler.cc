#include "image/resampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tercel {
namespace {

// All channels of a pixel at once. The lanes past its last one work on its neighbour, and are overwritten.
constexpr int kPixelLanes = 4;
using PixelFloats = float __attribute__((vector_size(kPixelLanes * sizeof(float))));
using PixelInts = std::int32_t __attribute__((vector_size(kPixelLanes * sizeof(std::int32_t))));

void add_weighted_rows(const std::uint8_t* upper, std::int16_t upper_weight, const std::uint8_t* lower,
                       std::int16_t lower_weight, std::int32_t* __restrict sums, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) sums[i] += upper[i] * upper_weight + lower[i] * lower_weight;
}

}  // namespace

Filter::Filter(const AxisMapping& mapping, int source_length) : first(mapping.count) {
  const double step = (mapping.end - mapping.start) / mapping.count;
  const double reach = std::max(step, 1.0);
  const bool copies = step == 1 && mapping.start == std::floor(mapping.start);
  taps = copies ? 1 : std::min(static_cast<int>(std::ceil(2 * reach)), source_length);
  weights.reserve(first.size() * taps);
  for (int i = 0; i < mapping.count; ++i) {
    const double centre = mapping.start + (i + 0.5) * step - 0.5;
    first[i] = std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, 0, source_length - taps);
    const auto height = [&](int tap) { return std::max(0.0, reach - std::abs(first[i] + tap - centre)); };
    double total = 0;
    for (int tap = 0; tap < taps; ++tap) total += height(tap);
    // Rounding the running sum makes the weights add up exactly, so that a flat area keeps its value.
    double running = 0;
    int given = 0;
    for (int tap = 0; tap < taps; ++tap) {
      running += height(tap);
      const int due = static_cast<int>(std::lround(running / total * kOne));
      weights.push_back(static_cast<std::int16_t>(due - given));
      given = due;
    }
  }
}

Resampler::Resampler(const Image& image, const AxisMapping& x, const AxisMapping& y)
    : columns_(x, image.width()),
      rows_(y, image.height()),
      upper_(image, columns_.first.front(), columns_.first.back() + columns_.taps),
      lower_(upper_),
      column_weights_(columns_.weights.begin(), columns_.weights.end()),
      sums_(upper_.row_bytes()),
      summed_row_(sums_.size() + kPixelLanes),
      result_(columns_.first.size() * layout_of(format()).channels + kPixelLanes) {}

const std::uint8_t* Resampler::row(int y) {
  const bool copies = rows_.taps == 1 && columns_.taps == 1 && upper_.row_bytes() + kPixelLanes == result_.size();
  if (copies) return upper_.read(rows_.first[y]);
  sum_rows(y);
  sum_columns();
  return result_.data();
}

void Resampler::sum_rows(int y) {
  const std::int16_t* weights = &rows_.weights[static_cast<std::size_t>(y) * rows_.taps];
  std::ranges::fill(sums_, 0);
  for (int tap = 0; tap < rows_.taps; tap += 2) {
    const std::uint8_t* upper = upper_.read(rows_.first[y] + tap);
    const bool paired = tap + 1 < rows_.taps;
    add_weighted_rows(upper, weights[tap], paired ? lower_.read(rows_.first[y] + tap + 1) : upper,
                      paired ? weights[tap + 1] : std::int16_t{0}, sums_.data(), sums_.size());
  }
  std::ranges::transform(sums_, summed_row_.begin(), [](std::int32_t sum) { return static_cast<float>(sum); });
}

void Resampler::sum_columns() {
  constexpr float kUnit = 1.0F / (Filter::kOne * Filter::kOne);
  const std::ptrdiff_t channels = layout_of(format()).channels;
  const int taps = columns_.taps;
  const int left = columns_.first.front();
  const float* row = summed_row_.data();
  const float* weights = column_weights_.data();
  std::uint8_t* target = result_.data();
  for (const int first : columns_.first) {
    const float* source = row + (first - left) * channels;
    PixelFloats sum{};
    for (int tap = 0; tap < taps; ++tap, source += channels) {
      PixelFloats pixel;
      std::memcpy(&pixel, source, sizeof pixel);
      sum += pixel * *weights++;
    }
    const auto rounded = __builtin_convertvector(sum * kUnit + 0.5F, PixelInts);
    for (int lane = 0; lane < kPixelLanes; ++lane) target[lane] = static_cast<std::uint8_t>(rounded[lane]);
    target += channels;
  }
}

}  // namespace tercel
