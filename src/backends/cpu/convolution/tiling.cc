// The cost of a fused block, for each way of cutting it into tiles.
#include "backends/cpu/convolution/block.h"

namespace tercel::cpu {
namespace {

// Counts of parts that are worth trying: all small ones, and then steps of about a quarter.
Ints part_counts(int64_t length, int64_t shortest) {
  Ints counts;
  for (int64_t count = 1; count <= std::max<int64_t>(length / shortest, 1);
       count += std::max<int64_t>(count / 8 * 2, 1))
    counts.push_back(count);
  return counts;
}

// The input pixels that `outputs` read along an axis, padding aside, and their average over all parts.
double average_inside(const ir::WindowAxis& axis, const Partition& parts) {
  const auto count = static_cast<double>(parts.parts());
  const double shared = static_cast<double>(axis.extent() - axis.stride) * (count - 1);
  return std::min((static_cast<double>(axis.input) + shared) / count, static_cast<double>(axis.input));
}

double weight_bytes(const Layer* layer) {
  return layer == nullptr
             ? 0
             : static_cast<double>(layer->filter.weights.size()) * 4 / elements_per_lane(layer->arithmetic);
}

double tiling_cycles(const Machine& machine, const BlockLayers& layers, const BlockTiling& tiling) {
  const Kernels& kernels = machine.kernels;
  const Layer& depthwise = *layers.depthwise;
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const double channels = real(depthwise.filter.outputs());
  const double blocks = real(tiling.blocks.longest());
  const double share = std::min(blocks * real(tiling.block) / channels, 1.0);
  const double pixels = real(tiling.rows.longest() * tiling.columns.longest());
  const double inside = average_inside(depthwise.y, tiling.rows) * average_inside(depthwise.x, tiling.columns);
  const double window = real((tiling.rows.longest() - 1) * depthwise.y.stride + depthwise.y.extent()) *
                        real((tiling.columns.longest() - 1) * depthwise.x.stride + depthwise.x.extent());
  const bool integer = in_integers(depthwise.arithmetic);
  const bool interleaves = integer && depthwise.slide == nullptr;

  double cycles = share * (pixels * depthwise.cycles_per_pixel(kernels) +
                           (interleaves ? window * channels * 0.8 / kernels.lanes : 0));
  cycles += 1000 + 3 * (pixels + inside) + blocks * (interleaves ? 600 : 400);
  const double window_bytes = window * real(tiling.block) * (interleaves ? 3 : real(depthwise.input_size()));
  double kept_bytes = window_bytes;  // what is read again and again while the tile runs
  if (layers.expand == nullptr && depthwise.slide != nullptr) kept_bytes = 0;
  if (depthwise.changes_size()) kept_bytes += pixels * real(tiling.block * depthwise.result_size());
  if (const Layer* expand = layers.expand) {
    if (expand->changes_size()) kept_bytes += inside * real(kMaxPanelChannels * expand->result_size());
    // Each follower that the kernel cannot do is another pass.
    const double passes = real(std::ranges::count_if(expand->followers.links, [&](const Link& link) {
      const Unary kind = link.parameters.function.kind;
      return link.kernel != kernels.clamp_bytes && kind != Unary::kClip && kind != Unary::kLeakyRelu &&
             kind != Unary::kHardSwish;
    }));
    cycles += share * inside * (expand->cycles_per_pixel(kernels) + passes * channels * 3 / kernels.lanes);
    kept_bytes += inside * real(expand->input_channels() * expand->y.stride * expand->x.stride) * 4 /
                  elements_per_lane(expand->arithmetic);
  } else if (depthwise.slide == nullptr) {
    cycles += share * inside * channels * real(depthwise.input_size()) * 0.09;
  }
  if (const Layer* project = layers.project) {
    cycles += pixels * project->cycles_per_pixel(kernels);
    kept_bytes +=
        pixels * channels * (real(project->input_size()) + (elements_per_lane(project->arithmetic) == 2 ? 0.5 : 0));
  }
  // Each tile reads its weights anew, and few pixels leave the kernel waiting for them.
  const double weights = share * weight_bytes(layers.expand) + weight_bytes(layers.project);
  cycles += weights * (weights + kept_bytes > real(machine.level2_bytes) ? 0.06 : 0.02);

  const double overflow = std::max(kept_bytes / real(machine.level2_bytes) - 0.5, 0.0);
  cycles *= 1 + std::min(0.08 * overflow, 0.1 + 0.01 * overflow) + 0.03 * std::max(cycles / kTileCycles - 2, 0.0);

  const int64_t tiles = depthwise.images * tiling.rows.parts() * tiling.columns.parts() * tiling.blocks.parts();

  const double one_thread = real(tiles) * cycles * real(depthwise.y.output * depthwise.x.output) /
                            (pixels * real(tiling.rows.parts() * tiling.columns.parts()));
  return machine.threads == 1 || tiles == 1
             ? one_thread
             : real(divide_up<int64_t>(tiles, machine.threads)) * cycles + kSharingCycles;
}

}  // namespace

BlockTiling choose_tiling(const Machine& machine, const BlockLayers& layers) {
  const Layer& depthwise = *layers.depthwise;
  const Kernels& kernels = machine.kernels;
  const ptrdiff_t channels = depthwise.filter.outputs();
  // Copying wants whole cache lines, and a sliding kernel long stretches of them.
  const ptrdiff_t lines = depthwise.slide != nullptr ? 8 : 1;
  const ptrdiff_t wanted = layers.expand != nullptr
                               ? kernels.panel_lanes(layers.expand->arithmetic)
                               : lines * static_cast<ptrdiff_t>(kAlignment) / depthwise.input_size();
  const ptrdiff_t unit = depthwise.slide != nullptr && in_integers(depthwise.arithmetic)
                             ? ptrdiff_t{4} * kernels.lanes
                             : kernels.panel_lanes(depthwise.arithmetic, Form::kDepthwise);
  const ptrdiff_t block = std::min(round_up(wanted, unit), round_up<ptrdiff_t>(channels, kernels.lanes));
  const int64_t blocks = divide_up(channels, block);

  BlockTiling best{.cycles = std::numeric_limits<double>::infinity()};
  for (const int64_t across : part_counts(depthwise.x.output, 12)) {
    for (const int64_t down : part_counts(depthwise.y.output, 2)) {
      BlockTiling tiling{Partition(depthwise.y.output, down), Partition(depthwise.x.output, across), block,
                         Partition(blocks, 1)};
      for (int64_t parts = 1; parts <= (layers.project != nullptr ? 1 : std::min<int64_t>(blocks, 64));
           parts = parts < machine.threads ? machine.threads : 2 * parts) {
        tiling.blocks = Partition(blocks, parts);
        tiling.cycles = tiling_cycles(machine, layers, tiling);

        if (tiling.cycles < best.cycles) best = tiling;
      }
    }
  }
  return best;
}

}  // namespace tercel::cpu
