#include "image/resampler.h"

#include <algorithm>

#include "base/memory.h"

namespace tercel {
namespace {

constexpr std::size_t kAlignedShorts = kAlignment / sizeof(std::int16_t);

// Of the row between the two passes, where planes become pixels of four.
int summed_channels(pixels::Packing packing) {
  return packing == pixels::Packing::kPlanar ? 4 : static_cast<int>(packing);
}

}  // namespace

Resizing::Resizing(const pixels::Kernels& kernels, Image picture, const AxisMapping& x, const AxisMapping& y,
                   Interpolation interpolation)
    : kernels(kernels),
      image(std::move(picture)),
      rows(y, image.height(), interpolation),
      columns(x, image.width(), interpolation),
      left(columns.first.front()),
      right(columns.first.back() + columns.taps) {
  const pixels::Packing packing = layout_of(image.format()).packing();
  if (rows.taps > 2 || columns.taps > 2) {
    plan_sums(summed_channels(packing));
  } else if (!rows.copies || !columns.copies) {
    plan_windows(std::max(static_cast<int>(packing), 1));
  }
}

// Each window takes as many of the results as lie in it. Alpha is left out.
void Resizing::plan_windows(int pixel_bytes) {
  const int length = kernels.window_bytes;
  const int last_start = std::max(right - left, pixels::kShortestRow) * pixel_bytes - length;
  const int next = (columns.taps - 1) * pixel_bytes;
  int target = 0;
  for (std::size_t i = 0; i < columns.first.size(); ++i) {
    const int pixel = (columns.first[i] - left) * pixel_bytes;
    for (int place = pixel; place < pixel + std::min(pixel_bytes, 3); ++place, ++target) {
      if (windows.empty() || place + next >= windows.back().source + length ||
          target - windows.back().target == length / 4) {
        windows.push_back({std::min(pixel, last_start), target});
        lanes.resize(lanes.size() + length);
      }
      std::int16_t* pair = &lanes[lanes.size() - length + 2 * static_cast<std::size_t>(target - windows.back().target)];
      pair[0] = static_cast<std::int16_t>(place - windows.back().source);
      pair[1] = static_cast<std::int16_t>(pair[0] + next);
      pair[length / 2] = columns.weight(i, 0);
      pair[length / 2 + 1] = columns.weight(i, 1);
    }
  }
}

void Resizing::plan_sums(int channels) {
  const int pairs = (columns.taps + 1) / 2;
  starts.resize((columns.first.size() + 3) / 4 * 4);
  weights.resize(starts.size() * pairs);
  for (std::size_t i = 0; i < columns.first.size(); ++i) {
    starts[i] = (columns.first[i] - left) * channels;
    for (int pair = 0; pair < pairs; ++pair) {
      weights[(i / 4 * pairs + pair) * 4 + i % 4] = {columns.weight(i, 2 * pair), columns.weight(i, 2 * pair + 1)};
    }
  }
}

Resampler::Resampler(const Resizing& resizing)
    : resizing_(resizing),
      reader_(resizing.kernels, resizing.image, resizing.left, resizing.right, resizing.rows.taps),
      result_(4 * (resizing.columns.first.size() + pixels::kShortestRow)) {
  if (resizing.starts.empty()) return;
  weights_.resize((resizing.rows.taps + 1) / 2);
  for (auto& rows : sources_) rows.resize(2 * weights_.size());
  // The row of pixels, and behind it the planes that it is made of.
  sums_.resize(7 * (static_cast<std::size_t>(resizing.right - resizing.left) + pixels::kShortestRow) +
               4 * kAlignedShorts);
}

pixels::Row Resampler::row(int y) {
  if (!resizing_.starts.empty()) return summed_row(y);
  return resizing_.windows.empty() ? reader_.read(resizing_.rows.first[y]) : interpolated_row(y);
}

pixels::Row Resampler::interpolated_row(int y) {
  using enum pixels::Packing;
  const Filter& filter = resizing_.rows;
  const pixels::WeightPair weights{filter.weight(y, 0), filter.weight(y, 1)};
  // A row that does not count is not read.
  const pixels::Row& upper = reader_.read(filter.first[y] + (weights.first == 0 ? 1 : 0));
  const pixels::Row& lower = reader_.read(filter.first[y] + (weights.second == 0 ? 0 : 1));
  const pixels::TwoRows rows{{upper.data[0], upper.data[1], upper.data[2]},
                             {lower.data[0], lower.data[1], lower.data[2]},
                             upper.packing == kPlanar ? 3 : 1,
                             weights};
  const std::size_t pitch = result_.size() / 4;
  std::uint8_t* const results[] = {result_.data(), &result_[pitch], &result_[2 * pitch]};
  resizing_.kernels.interpolate(rows, {resizing_.windows.data(), resizing_.lanes.data(), std::ssize(resizing_.windows)},
                                results);
  return {upper.packing == kFour ? kThree : upper.packing, upper.blue_first, {results[0], results[1], results[2]}};
}

pixels::Row Resampler::summed_row(int y) {
  const Filter& filter = resizing_.rows;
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
    const std::int16_t weight = filter.weight(y, tap);
    if (weight != 0) take(reader_.read(last = filter.first[y] + tap), weight);
  }
  if (used % 2 != 0) take(reader_.read(last), 0);

  const pixels::Kernels& kernels = resizing_.kernels;
  const std::ptrdiff_t width = std::max(resizing_.right - resizing_.left, pixels::kShortestRow);
  void* start = sums_.data();
  std::size_t room = sums_.size() * sizeof(std::int16_t);
  auto* const summed = static_cast<std::int16_t*>(std::align(kAlignment, 1, start, room));
  const int channels = summed_channels(reader_.packing());
  if (reader_.packing() == pixels::Packing::kPlanar) {
    std::int16_t* const planes = summed + (4 * width / kAlignedShorts + 1) * kAlignedShorts;
    for (int plane = 0; plane < 3; ++plane) {
      kernels.sum_rows(sources_[plane].data(), weights_.data(), used / 2, planes + plane * width, width);
    }
    kernels.interleave(planes, summed, width);
  } else {
    kernels.sum_rows(sources_[0].data(), weights_.data(), used / 2, summed, width * channels);
  }
  kernels.sum_columns(summed, channels, resizing_.starts.data(), resizing_.weights.data(),
                      (resizing_.columns.taps + 1) / 2, result_.data(), std::ssize(resizing_.starts));
  return {pixels::Packing::kFour, blue_first, {result_.data()}};
}

}  // namespace tercel
