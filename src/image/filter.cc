#include "image/filter.h"

#include <algorithm>
#include <cmath>

#include "image/kernels/table.h"

namespace tercel {
namespace {

// How far from a result's centre the centre of a pixel may be, and still count.
double reach_of(double step, Interpolation interpolation) {
  if (interpolation == Interpolation::kArea) return (step + 1) / 2;
  return interpolation == Interpolation::kAntialias ? std::max(step, 1.0) : 1;
}

}  // namespace

Filter::Filter(const AxisMapping& mapping, int source_length, Interpolation interpolation)
    : copies(mapping.step() == 1 && mapping.start == std::floor(mapping.start)), first(mapping.count) {
  const double step = mapping.step();
  const double reach = reach_of(step, interpolation);
  // The weights are a triangle; for an area, with its top cut off at the share of a pixel that is all inside.
  const double top = interpolation == Interpolation::kArea ? std::min(step, 1.0) : reach;
  taps = copies ? 1 : std::min(static_cast<int>(std::ceil(2 * reach)), source_length);
  weights.resize(first.size() * taps);
  std::vector<double> running(taps);
  std::int16_t* weight = weights.data();
  for (int i = 0; i < mapping.count; ++i) {
    const double centre = mapping.start + (i + 0.5) * step - 0.5;
    first[i] = std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, 0, source_length - taps);
    double total = 0;
    for (int tap = 0; tap < taps; ++tap) {
      running[tap] = total += std::clamp(reach - std::abs(first[i] + tap - centre), 0.0, top);
    }
    // Rounding the running sum makes the weights add up exactly, so that a flat area keeps its value.
    const double scale = (2 << pixels::kWeightBits) / total;
    int given = 0;
    for (const double sum : running) {
      const int due = (static_cast<int>(sum * scale) + 1) / 2;
      *weight++ = static_cast<std::int16_t>(due - given);
      given = due;
    }
  }
}

}  // namespace tercel
