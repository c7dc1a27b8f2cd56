// How the numbers of each channel of an activation are spread, in memory that does not grow with the samples.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "quantize/options.h"

namespace tercel::quantizer {

class Spread {
 public:
  explicit Spread(int channels) : channels_(channels) {}

  // `numbers` have their channels last. False if one is not finite.
  bool add(std::span<const float> numbers, int64_t sample);

  // These ranges hold 0.
  Range range(int channel) const;
  Range range() const;
  // How far other samples may go beyond each channel's range, as a factor. It is told by how much the extremes of the
  // even and the odd samples differ, `margin` times.
  std::vector<float> headroom(float margin) const;
  float mean(int channel) const { return static_cast<float>(channels_[channel].sum / static_cast<double>(count_)); }
  // Of all channels together, for `percent` from 0 to 100.
  float percentile(float percent) const;

  // The histogram of a channel: a number for each bin that is not empty, and how many were like it.
  std::vector<std::pair<float, float>> bins(int channel) const;

 private:
  // A bin is an eighth of an octave, so its number is the top bits of a float. A channel has the eight octaves below
  // its largest size, for each sign. The lowest bin takes all that is smaller.
  static constexpr int kBinShift = 20;
  static constexpr int kBins = 64;

  struct Channel {
    std::array<Range, 2> halves;
    double sum = 0;
    int lowest_bin = 0;
    std::array<std::array<std::uint32_t, kBins>, 2> counts{};  // of positive and of negative numbers
  };

  std::vector<Channel> channels_;
  int64_t count_ = 0;    // in each channel
  int64_t counted_ = 0;  // of those, in the histograms
};

}  // namespace tercel::quantizer
