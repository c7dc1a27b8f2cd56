// Chooses how convolutions are done, and which of them share a step.
#include "backends/cpu/convolution/block.h"
#include "backends/cpu/convolution/dense.h"
#include "backends/cpu/convolution/winograd.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

// The layers from `first` on, for as long as each alone reads the one before, and dense and depthwise ones take turns.
std::vector<Layer> series_from(const Planner& planner, Layer first) {
  std::vector<Layer> layers;
  for (std::optional<Layer> next = std::move(first); next;) {
    const Layer& layer = layers.emplace_back(std::move(*next));
    const ir::Node* reader = planner.sole_reader(layer.followers.output);
    if (reader == nullptr || !reader->is("Conv")) break;
    const ir::Call call = planner.call(*reader);
    const bool depthwise = call.shape(1).back() == 1;
    if (call.shape() != planner.call(*layer.followers.nodes[0]).output().shape ||
        depthwise == layer.filter.is_depthwise())
      break;
    next = layer_of(planner, *reader);
    if (next && !(depthwise ? next->filter.is_depthwise() : next->is_pointwise())) break;
  }
  return layers;
}

// Of writing a tensor in one step and reading it in the next, beyond what fused steps spend on it too.
double passing_cycles(const Machine& machine, const Layer& layer) {
  const int64_t bytes = layer.pixels() * layer.filter.outputs() * layer.output_size;
  const double per_byte = bytes > machine.level2_bytes / 2 || machine.threads > 1 ? 0.06 : 0.03;
  return static_cast<double>(bytes) * per_byte / machine.threads;
}

double dense_cycles(const Machine& machine, const Layer& layer) {
  const double cycles = static_cast<double>(layer.pixels()) * layer.cycles_per_pixel(machine.kernels) +
                        static_cast<double>(layer.filter.weights.size_bytes()) * 0.02 + 1000;
  const int64_t threads = machine.tiles_for(cycles, machine.threads);
  return cycles / static_cast<double>(threads) + (threads > 1 ? kSharingCycles : 0);
}

// One step: a block, or else a dense layer by itself.
struct Grouping {
  std::size_t end = 0;  // of its layers in the series
  BlockLayers block;
  BlockTiling tiling;
  double cycles = std::numeric_limits<double>::infinity();  // for this step and all after it
};

// For each layer, the best step to start there.
std::vector<Grouping> group_series(const Machine& machine, const std::vector<Layer>& layers) {
  std::vector<Grouping> best(layers.size() + 1);
  best.back().cycles = 0;
  for (std::size_t first = layers.size(); first-- > 0;) {
    const auto consider = [&](Grouping grouping) {
      grouping.cycles += passing_cycles(machine, layers[grouping.end - 1]) + best[grouping.end].cycles;
      if (grouping.cycles < best[first].cycles) best[first] = grouping;
    };
    const Layer& layer = layers[first];
    const bool dense = !layer.filter.is_depthwise();
    if (dense)
      consider({.end = first + 1,
                .cycles = std::min(dense_cycles(machine, layer), winograd_cycles(machine, layer) / machine.threads)});
    const std::size_t middle = first + (dense ? 1 : 0);
    if (dense && layer.filter.groups > 1) continue;
    for (std::size_t end = middle + 1; end <= std::min(middle + 2, layers.size()); ++end) {
      const BlockLayers block{dense ? &layer : nullptr, &layers[middle],
                              end > middle + 1 ? &layers[middle + 1] : nullptr};
      const BlockTiling tiling = choose_tiling(machine, block);
      consider({end, block, tiling, tiling.cycles});
    }
  }
  return best;
}

}  // namespace

bool make_convolution(Planner& planner, const ir::Node& node) {
  std::optional<Layer> layer = layer_of(planner, node);
  if (!layer) return false;
  std::vector<Layer> layers = series_from(planner, std::move(*layer));
  const std::vector<Grouping> best = group_series(planner.machine(), layers);
  for (std::size_t first = 0; first < layers.size(); first = best[first].end) {
    if (best[first].block.depthwise != nullptr) {
      add_block_step(planner, best[first].block, best[first].tiling);
    } else if (!add_winograd_step(planner, layers[first])) {
      add_dense_step(planner, std::move(layers[first]));
    }
  }
  return true;
}

}  // namespace tercel::cpu
