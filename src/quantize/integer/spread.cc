#include "quantize/integer/spread.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

namespace tercel::quantizer {
namespace {

Range joined(Range a, Range b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }
float reach_of(Range range) { return std::max(range.high, -range.low); }

}  // namespace

bool Spread::add(std::span<const float> numbers, int64_t sample) {
  const std::size_t width = channels_.size();
  const std::size_t pixels = numbers.size() / width;
  std::vector<float> lows(width);
  std::vector<float> highs(width);
  std::vector<float> sums(width);
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    const float* row = &numbers[pixel * width];
    for (std::size_t c = 0; c < width; ++c) {
      lows[c] = std::min(lows[c], row[c]);
      highs[c] = std::max(highs[c], row[c]);
      sums[c] += row[c];
    }
  }
  for (std::size_t c = 0; c < width; ++c) {
    if (!std::isfinite(sums[c])) return false;
    Channel& channel = channels_[c];
    channel.sum += sums[c];
    channel.halves[sample % 2] = joined(channel.halves[sample % 2], {lows[c], highs[c]});
    const int top = std::bit_cast<int>(std::abs(reach_of({lows[c], highs[c]}))) >> kBinShift;
    const int shift = top - (kBins - 1) - channel.lowest_bin;
    if (shift <= 0) continue;
    channel.lowest_bin += shift;
    for (auto& counts : channel.counts) {
      for (int bin = 1; bin < kBins; ++bin) counts[std::max(bin - shift, 0)] += std::exchange(counts[bin], 0);
    }
  }
  count_ += static_cast<int64_t>(pixels);
  if (counted_ + pixels > std::numeric_limits<std::uint32_t>::max()) return true;
  counted_ += static_cast<int64_t>(pixels);

  // So many channels at a time, that their histograms stay in the first-level cache.
  constexpr std::size_t kTogether = 32;
  for (std::size_t first = 0; first < width; first += kTogether) {
    const std::size_t count = std::min(kTogether, width - first);
    for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
      const float* row = &numbers[pixel * width + first];
      for (std::size_t c = 0; c < count; ++c) {
        Channel& channel = channels_[first + c];
        const auto bits = std::bit_cast<std::uint32_t>(row[c]);
        const int bin = static_cast<int>(bits << 1 >> (kBinShift + 1)) - channel.lowest_bin;
        ++channel.counts[bits >> 31][bin & ~(bin >> 31)];
      }
    }
  }
  return true;
}

Range Spread::range(int channel) const { return joined(channels_[channel].halves[0], channels_[channel].halves[1]); }

Range Spread::range() const {
  Range all;
  for (int c = 0; c < std::ssize(channels_); ++c) all = joined(all, range(c));
  return all;
}

std::vector<float> Spread::headroom(float margin) const {
  constexpr float kWidestGap = 8;
  std::vector<float> gaps;
  float total = 0;
  float alive = 0;
  for (const Channel& channel : channels_) {
    const auto [less, more] = std::minmax({reach_of(channel.halves[0]), reach_of(channel.halves[1])});
    gaps.push_back(more == 0 ? 0 : std::log(std::min(more / std::abs(less), kWidestGap)));
    total += gaps.back();
    alive += more > 0 ? 1 : 0;
  }
  // Where halves differ much, channels fire rarely, and their tails are long.
  const float usual = total / std::max(alive, 1.F);
  for (float& gap : gaps) gap = std::exp(margin * (usual + gap / 2) + 4 * usual * usual);
  return gaps;
}

std::vector<std::pair<float, float>> Spread::bins(int channel) const {
  const Channel& own = channels_[channel];
  const Range seen = range(channel);
  std::vector<std::pair<float, float>> result;
  for (int negative = 0; negative < 2; ++negative) {
    for (int bin = 0; bin < kBins; ++bin) {
      if (own.counts[negative][bin] == 0) continue;
      const float middle = bin == 0 ? 0 : std::bit_cast<float>((2 * (own.lowest_bin + bin) + 1) << (kBinShift - 1));
      result.emplace_back(std::clamp(negative != 0 ? -middle : middle, seen.low, seen.high),
                          static_cast<float>(own.counts[negative][bin]));
    }
  }
  return result;
}

float Spread::percentile(float percent) const {
  if (percent == 0 || percent == 100) return percent == 0 ? range().low : range().high;
  std::vector<std::pair<float, float>> all;
  for (int c = 0; c < std::ssize(channels_); ++c) std::ranges::copy(bins(c), std::back_inserter(all));
  std::ranges::sort(all);
  double below = percent / 100.0 * static_cast<double>(counted_) * static_cast<double>(channels_.size());
  for (const auto& [number, count] : all) {
    below -= count;
    if (below <= 0) return number;
  }
  return range().high;
}

}  // namespace tercel::quantizer
