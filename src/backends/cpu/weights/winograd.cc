// Transforms 3x3 weights for Winograd's algorithm, to match kernels/winograd.h.
#include <numbers>

#include "backends/cpu/weights/panel_writer.h"

namespace tercel::cpu {
namespace {

// Row k evaluates the filter's polynomial at point k, and divides by that point's distances from the others.
std::vector<std::array<float, 3>> weight_transform(int size) {
  constexpr double kRoot = std::numbers::sqrt2;
  const std::vector<double> points =
      size == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 1 / kRoot, -1 / kRoot, kRoot, -kRoot};
  std::vector<std::array<float, 3>> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({static_cast<float>(1 / divisor), static_cast<float>(point / divisor),
                    static_cast<float>(point * point / divisor)});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

}  // namespace

PackedWeights pack_winograd(const Kernels& kernels, const Filter& filter, int size, int group_channels) {
  const std::vector<std::array<float, 3>> transform = weight_transform(size);
  const int64_t side = size + 2;
  const int64_t depth = filter.depth();
  const MultiplyKernel& kernel = kernels.multiply(Arithmetic::kFloat, false);
  PanelWriter writer(kernels, Arithmetic::kFloat, false);
  writer.reserve(side * side * divide_up<int64_t>(filter.outputs(), kernels.lanes),
                 side * side * depth * round_up<int64_t>(filter.outputs(), kernels.lanes));
  std::vector<Tap> taps(depth);
  for (int i = 0; i < depth; ++i) taps[i].channel = i;
  writer.set_taps(taps);

  std::vector<float> spatial;
  std::vector<float> half(3 * depth * kMaxPanelChannels);
  for (ptrdiff_t first = 0; first < filter.outputs(); first += group_channels) {
    const std::vector<Span> panels =
        cut_into_panels(kernels, kernel, {first, std::min<ptrdiff_t>(group_channels, filter.outputs() - first)});
    std::vector<Block> places;
    for (int64_t point = 0; point < side * side; ++point) {
      for (const Span channels : panels) places.push_back(writer.add_floats(channels, nullptr));
    }
    for (std::size_t p = 0; p < panels.size(); ++p) {
      // Each of the nine pixels of the filter is a plane in the panel's layout, and planes are mixed whole.
      const ptrdiff_t row_bytes = places[p].row_stride;
      const int64_t plane = depth * row_bytes / 4;
      spatial.assign(9 * plane, 0);
      kernels.copy({bytes_of(filter.weights) + panels[p].first * 36 * depth, 4, static_cast<ptrdiff_t>(36 * depth)},
                   {reinterpret_cast<byte*>(spatial.data()), row_bytes, 4}, 9 * depth, panels[p].count, 4);
      const auto mix_three = [&](const float* planes, int64_t point, void* target) {
        const auto* bytes = reinterpret_cast<const byte*>(planes);
        const std::array sources = {bytes, bytes + 4 * plane, bytes + 8 * plane};
        kernels.mix(sources.data(), transform[point].data(), 3, static_cast<byte*>(target), plane);
      };
      for (int64_t x = 0; x < side; ++x) {
        for (int64_t row = 0; row < 3; ++row) mix_three(&spatial[3 * row * plane], x, &half[row * plane]);
        for (int64_t y = 0; y < side; ++y) mix_three(half.data(), y, places[(x * side + y) * panels.size() + p].data);
      }
    }
  }
  return std::move(writer.weights());
}

}  // namespace tercel::cpu
