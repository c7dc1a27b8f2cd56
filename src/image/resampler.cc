#include "image/resampler.h"

#include <algorithm>
#include <cmath>

#include "base/memory.h"

namespace tercel {
namespace {

// How far from a result's centre the centre of a pixel may be, and still count.
double reach_of(double step, Interpolation interpolation) {
  if (interpolation == Interpolation::kArea) return (step + 1) / 2;
  return interpolation == Interpolation::kAntialias ? std::max(step, 1.0) : 1;
}

constexpr std::size_t kAlignedShorts = kAlignment / sizeof(std::int16_t);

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

Resizing::Resizing(const pixels::Kernels& kernels, Image image, const AxisMapping& x, const AxisMapping& y,
                   Interpolation interpolation)
    : kernels(kernels), image(std::move(image)), rows(y, this->image.height(), interpolation) {
  const Filter columns(x, this->image.width(), interpolation);
  const PixelLayout& layout = layout_of(this->image.format());
  copies_columns = columns.copies;
  left = columns.first.front();
  right = columns.first.back() + columns.taps;
  channels = layout.coding == Coding::kDirect ? layout.bytes : layout.coding == Coding::kGray16 ? 1 : 4;
  pairs = (columns.taps + 1) / 2;
  starts.resize((columns.first.size() + 3) / 4 * 4);
  weights.resize(starts.size() * pairs);
  for (std::size_t i = 0; i < columns.first.size(); ++i) {
    starts[i] = (columns.first[i] - left) * channels;
    for (int tap = 0; tap < columns.taps; ++tap) {
      pixels::WeightPair& pair = weights[(i / 4 * pairs + tap / 2) * 4 + i % 4];
      (tap % 2 == 0 ? pair.first : pair.second) = columns.weights[i * columns.taps + tap];
    }
  }
}

Resampler::Resampler(const Resizing& resizing)
    : resizing_(resizing),
      reader_(resizing.kernels, resizing.image, resizing.left, resizing.right, resizing.rows.taps),
      weights_((resizing.rows.taps + 1) / 2),
      // The row of pixels, and behind it the planes that it is made of.
      sums_(7 * (static_cast<std::size_t>(resizing.right - resizing.left) + pixels::kShortestRow) + 4 * kAlignedShorts),
      result_(4 * (resizing.starts.size() + pixels::kShortestRow)) {
  for (auto& rows : sources_) rows.resize(2 * weights_.size());
}

pixels::Row Resampler::row(int y) {
  const Filter& filter = resizing_.rows;
  if (filter.copies && resizing_.copies_columns) return reader_.read(filter.first[y]);

  bool blue_first = false;
  int used = 0;
  const auto take = [&](const pixels::Row& row, std::int16_t weight) {
    for (int plane = 0; plane < 3; ++plane) sources_[plane][used] = row.data[plane];
    (used % 2 == 0 ? weights_[used / 2].first : weights_[used / 2].second) = weight;
    blue_first = row.blue_first;
    ++used;
  };
  int last = 0;
  for (int tap = 0; tap < filter.taps; ++tap) {
    const std::int16_t weight = filter.weights[static_cast<std::size_t>(y) * filter.taps + tap];
    if (weight != 0) take(reader_.read(last = filter.first[y] + tap), weight);
  }
  if (used % 2 != 0) take(reader_.read(last), 0);

  const pixels::Kernels& kernels = resizing_.kernels;
  const std::ptrdiff_t width = std::max(resizing_.right - resizing_.left, pixels::kShortestRow);
  void* start = sums_.data();
  std::size_t room = sums_.size() * sizeof(std::int16_t);
  auto* const summed = static_cast<std::int16_t*>(std::align(kAlignment, 1, start, room));
  if (reader_.packing() == pixels::Packing::kPlanar) {
    std::int16_t* const planes = summed + (4 * width / kAlignedShorts + 1) * kAlignedShorts;
    for (int plane = 0; plane < 3; ++plane) {
      kernels.sum_rows(sources_[plane].data(), weights_.data(), used / 2, planes + plane * width, width);
    }
    kernels.interleave(planes, summed, width);
  } else {
    kernels.sum_rows(sources_[0].data(), weights_.data(), used / 2, summed, width * resizing_.channels);
  }
  kernels.sum_columns(summed, resizing_.channels, resizing_.starts.data(), resizing_.weights.data(), resizing_.pairs,
                      result_.data(), std::ssize(resizing_.starts));
  return {pixels::Packing::kFour, blue_first, {result_.data()}};
}

}  // namespace tercel
