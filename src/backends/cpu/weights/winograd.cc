// Transforms 3x3 weights for Winograd's algorithm, to match kernels/winograd.h.
#include <cstring>
#include <numbers>

#include "backends/cpu/weights/panel_writer.h"

namespace tercel::cpu {
namespace {

using WeightTransform = std::vector<std::array<float, 3>>;

// Row k evaluates the filter's polynomial at point k, and divides by that point's distances from the others.
WeightTransform weight_transform(const WinogradKernel& kernel) {
  if (kernel.arithmetic != Arithmetic::kFloat) {  // the same times 2, and times 24 or 6
    if (kernel.size == 2) return {{-2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
    return {{6, 0, 0}, {-1, -1, -1}, {-1, 1, -1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};
  }
  constexpr double kRoot = std::numbers::sqrt2;
  const std::vector<double> points =
      kernel.size == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, 1 / kRoot, -1 / kRoot, kRoot, -kRoot};
  WeightTransform rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({static_cast<float>(1 / divisor), static_cast<float>(point / divisor),
                    static_cast<float>(point * point / divisor)});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// target = the weighted sum of three planes that lie one after another.
void mix_planes(const Kernels& kernels, Arithmetic arithmetic, const byte* planes, int64_t bytes,
                const std::array<float, 3>& factors, byte* target) {
  const std::array sources = {planes, planes + bytes, planes + 2 * bytes};
  if (arithmetic == Arithmetic::kFloat) {
    kernels.mix(sources.data(), factors.data(), 3, target, bytes / 4);
    return;
  }
  const auto* numbers = reinterpret_cast<const std::int16_t*>(planes);
  auto* __restrict sums = reinterpret_cast<std::int16_t*>(target);
  const int64_t count = bytes / 2;
  const auto factor = [&](int i) { return static_cast<std::int16_t>(factors[i]); };
  const std::array<std::int16_t, 3> whole = {factor(0), factor(1), factor(2)};
  for (int64_t i = 0; i < count; ++i)
    sums[i] = static_cast<std::int16_t>(whole[0] * numbers[i] + whole[1] * numbers[count + i] +
                                        whole[2] * numbers[2 * count + i]);
}

// The weights of some channels as a matrix with a row for each, whose nine pixels are each a whole number of lanes.
const byte* lane_matrix(const Kernels& kernels, const Filter& filter, Span channels,
                        std::vector<std::int16_t>& integers) {
  const int64_t depth = filter.depth();
  if (!filter.quantization) return bytes_of(filter.weights) + channels.first * 36 * depth;
  const int64_t padded = round_up<int64_t>(depth, 2);
  integers.resize(channels.count * 9 * padded);
  for (int64_t c = 0; c < channels.count; ++c) {
    std::int16_t* row = &integers[c * 9 * padded];
    centre_weights(kernels, filter, channels.first + c, row);
    for (int64_t pixel = 8; pixel >= 0 && padded != depth; --pixel) {
      std::memmove(row + pixel * padded, row + pixel * depth, 2 * depth);
      row[pixel * padded + depth] = 0;
    }
  }
  return reinterpret_cast<const byte*>(integers.data());
}

}  // namespace

std::optional<WinogradBias> winograd_bias(const Kernels& kernels, const Filter& filter) {
  WinogradBias result;
  if (!filter.quantization) {
    result.bits.resize(filter.bias.size());
    std::memcpy(result.bits.data(), filter.bias.data(), 4 * filter.bias.size());
    return result;
  }
  std::vector<std::int16_t> weights(9 * filter.depth());
  for (int64_t channel = 0; channel < filter.outputs(); ++channel) {
    const WeightTotals totals = centre_weights(kernels, filter, channel, weights.data());
    if (totals.wide) return std::nullopt;
    result.bits.push_back(
        static_cast<std::int32_t>(filter.product.bias[channel] - int64_t{filter.input_zero_point} * totals.sum));
    result.largest_sum = std::max(result.largest_sum, 255 * ((int64_t{totals.magnitude} + std::abs(totals.sum)) / 2));
  }
  return result;
}

PackedWeights pack_winograd(const Kernels& kernels, Shelf& shelf, const Filter& filter, const WinogradKernel& kernel,
                            int group_channels) {
  const WeightTransform transform = weight_transform(kernel);
  const int64_t side = kernel.size + 2;
  const int per_lane = elements_per_lane(kernel.arithmetic);
  const auto depth = static_cast<ptrdiff_t>(divide_up<int64_t>(filter.depth(), per_lane));
  const Form form =
      depth % 2 == 0 ? choose_form(kernels, kernel.arithmetic, filter.outputs(), 1, filter.depth()).form : Form::kDense;
  const ptrdiff_t fold = form == Form::kFolded ? 2 : 1;
  std::vector<Tap> taps(depth / fold);
  for (int i = 0; i < depth / fold; ++i) taps[i].channel = static_cast<int>(i * fold);
  PanelWriter writer(kernels, shelf, kernel.arithmetic, form);
  writer.reserve(side * side * divide_up<int64_t>(filter.outputs(), kernels.lanes),
                 side * side * depth * round_up<int64_t>(filter.outputs(), kernels.lanes));
  writer.set_taps(taps);

  std::vector<std::int16_t> integers;
  std::vector<byte> spatial(36 * depth * kMaxPanelChannels);
  std::vector<byte> half(spatial.size() / 3);
  for (ptrdiff_t first = 0; first < filter.outputs(); first += group_channels) {
    const std::vector<Span> panels = cut_into_panels(
        {first, std::min<ptrdiff_t>(group_channels, filter.outputs() - first)}, kernels.panel_lanes(kernel.arithmetic));
    std::vector<Block> places;
    for (int64_t point = 0; point < side * side; ++point) {
      for (const Span channels : panels) places.push_back(writer.add_bare(channels));
    }
    for (std::size_t p = 0; p < panels.size(); ++p) {
      // Each of the nine pixels of the filter is a plane in the panel's layout, and planes are mixed whole.
      const ptrdiff_t row_bytes = places[p].row_stride;
      const int64_t plane = depth / fold * row_bytes;
      if (4 * fold * panels[p].count < row_bytes) std::ranges::fill(spatial, byte{0});
      kernels.copy({lane_matrix(kernels, filter, panels[p], integers), 4 * fold, 36 * depth},
                   {spatial.data(), row_bytes, 4 * fold}, 9 * depth / fold, panels[p].count, 4 * fold);
      for (int64_t x = 0; x < side; ++x) {
        for (int64_t row = 0; row < 3; ++row)
          mix_planes(kernels, kernel.arithmetic, &spatial[3 * row * plane], plane, transform[x], &half[row * plane]);
        for (int64_t y = 0; y < side; ++y)
          mix_planes(kernels, kernel.arithmetic, half.data(), plane, transform[y],
                     places[(x * side + y) * panels.size() + p].data);
      }
    }
  }
  // Sums go to scratch memory, where whole vectors fit.
  for (Panel& panel : writer.weights().panels) panel.channels = round_up(panel.channels, kernels.lanes);
  return std::move(writer.weights());
}

}  // namespace tercel::cpu
