#include "image/resampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace tercel {
namespace {

// All channels of a pixel at once. The lanes past its last one work on its neighbour, and are overwritten.
constexpr int kPixelLanes = 4;
using PixelFloats = float __attribute__((vector_size(kPixelLanes * sizeof(float))));

constexpr int kRowsAtOnce = 4;

void add_weighted_rows(std::array<const std::uint8_t*, kRowsAtOnce> rows, std::array<int, kRowsAtOnce> weights,
                       std::int32_t* __restrict sums, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::int32_t sum = 0;
    // The mask changes nothing, but shows the compiler that 16-bit multiplications will do.
    for (int row = 0; row < kRowsAtOnce; ++row) sum += rows[row][i] * (weights[row] & 0x7FFF);
    sums[i] += sum;
  }
}

void round_to_bytes(const float* sums, std::uint8_t* __restrict bytes, std::size_t count) {
  constexpr float kUnit = 1.0F / (Filter::kOne * Filter::kOne);
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): no sum is negative
  for (std::size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::uint8_t>(sums[i] * kUnit + 0.5F);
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
      readers_(kRowsAtOnce, RowReader(image, columns_.first.front(), columns_.first.back() + columns_.taps)),
      column_weights_(columns_.weights.begin(), columns_.weights.end()),
      sums_(readers_[0].row_bytes()),
      summed_row_(sums_.size() + kPixelLanes),
      unrounded_(columns_.first.size() * layout_of(format()).channels + kPixelLanes),
      result_(unrounded_.size() - kPixelLanes) {}

const std::uint8_t* Resampler::row(int y) {
  const bool copies = rows_.taps == 1 && columns_.taps == 1 && sums_.size() == result_.size();
  if (copies) return readers_[0].read(rows_.first[y]);
  sum_rows(y);
  sum_columns();
  round_to_bytes(unrounded_.data(), result_.data(), result_.size());
  return result_.data();
}

void Resampler::sum_rows(int y) {
  std::ranges::fill(sums_, 0);
  for (int tap = 0; tap < rows_.taps;) {
    std::array<const std::uint8_t*, kRowsAtOnce> rows{};
    std::array<int, kRowsAtOnce> weights{};
    for (int i = 0; i < kRowsAtOnce; ++i, ++tap) {
      rows[i] = tap < rows_.taps ? readers_[i].read(rows_.first[y] + tap) : rows[0];
      weights[i] = tap < rows_.taps ? rows_.weights[static_cast<std::size_t>(y) * rows_.taps + tap] : 0;
    }
    add_weighted_rows(rows, weights, sums_.data(), sums_.size());
  }
  std::ranges::transform(sums_, summed_row_.begin(), [](std::int32_t sum) { return static_cast<float>(sum); });
}

void Resampler::sum_columns() {
  const std::ptrdiff_t channels = layout_of(format()).channels;
  const int taps = columns_.taps;
  const int left = columns_.first.front();
  const float* row = summed_row_.data();
  const float* weights = column_weights_.data();
  float* target = unrounded_.data();
  for (const int first : columns_.first) {
    const float* source = row + (first - left) * channels;
    PixelFloats sum{};
    for (int tap = 0; tap < taps; ++tap, source += channels) {
      PixelFloats pixel;
      std::memcpy(&pixel, source, sizeof pixel);
      sum += pixel * *weights++;
    }
    std::memcpy(target, &sum, sizeof sum);
    target += channels;
  }
}

}  // namespace tercel
