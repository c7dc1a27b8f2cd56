// Chooses how a convolution is done, and which of its neighbours join it.
#include "backends/cpu/convolution/block.h"
#include "backends/cpu/convolution/dense.h"
#include "backends/cpu/convolution/winograd.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

// The convolution that alone reads a layer's output, if it is of the kind that `suits` asks for.
template <class Suits>
std::optional<Layer> next_layer(const Planner& planner, const Layer& layer, const Suits& suits) {
  const ir::Node* reader = planner.sole_reader(layer.followers.output);
  if (reader == nullptr || !reader->is("Conv") ||
      planner.call(*reader).shape() != planner.call(*layer.followers.nodes[0]).output().shape ||
      !suits(planner.call(*reader))) {
    return std::nullopt;
  }
  return layer_of(planner, *reader);
}

// What a dense layer costs as a step of its own, with the passage through memory of the tensor that fusion would spare.
double cycles_alone(const Machine& machine, const Layer& layer, int64_t spared_bytes) {
  const double cycles = static_cast<double>(layer.pixels()) * layer.cycles_per_pixel(machine.kernels) +
                        static_cast<double>(spared_bytes) *
                            (spared_bytes > machine.level2_bytes / 2 || machine.threads > 1 ? 0.08 : 0.02) +
                        static_cast<double>(layer.filter.weights.size_bytes()) * 0.02 + 1000;
  const int64_t threads = machine.tiles_for(cycles, machine.threads);
  return cycles / static_cast<double>(threads) + (threads > 1 ? 2500 : 0);
}

// Adds the block that starts with `expand`, or else with `depthwise`. False if `expand` is better left by itself.
bool add_block(Planner& planner, const Layer* expand, const Layer& depthwise) {
  const Machine& machine = planner.machine();
  std::optional<Layer> project =
      next_layer(planner, depthwise, [](const ir::Call& call) { return element_count(call.shape(1), 1, 3) == 1; });
  if (project && (!project->is_pointwise() || project->filter.is_depthwise())) project.reset();
  const int64_t channels = depthwise.filter.outputs();
  const double expanding =
      expand == nullptr ? 0 : cycles_alone(machine, *expand, expand->pixels() * channels * expand->output_size());
  const double projecting =
      project ? cycles_alone(machine, *project, project->pixels() * channels * project->input_size()) : 0;

  BlockLayers best;
  BlockTiling best_tiling{.cycles = std::numeric_limits<double>::infinity()};
  for (const bool expands : {false, true}) {
    for (const bool projects : {false, true}) {
      if ((expands && expand == nullptr) || (projects && !project)) continue;
      const BlockLayers layers{expands ? expand : nullptr, &depthwise, projects ? &*project : nullptr};
      BlockTiling tiling = choose_tiling(machine, layers);
      tiling.cycles += (expands ? 0 : expanding) + (projects ? 0 : projecting);
      if (tiling.cycles < best_tiling.cycles) std::tie(best, best_tiling) = std::pair(layers, tiling);
    }
  }
  if (best.expand != expand) return false;
  add_block_step(planner, best, best_tiling);
  return true;
}

}  // namespace

bool make_convolution(Planner& planner, const ir::Node& node) {
  std::optional<Layer> layer = layer_of(planner, node);
  if (!layer) return false;
  if (layer->filter.is_depthwise()) return add_block(planner, nullptr, *layer);
  if (add_winograd_step(planner, *layer)) return true;
  if (layer->filter.groups == 1) {
    const std::optional<Layer> depthwise =
        next_layer(planner, *layer, [](const ir::Call& call) { return call.shape(1).back() == 1; });
    if (depthwise && depthwise->filter.is_depthwise() && add_block(planner, &*layer, *depthwise)) return true;
  }
  add_dense_step(planner, std::move(*layer));
  return true;
}

}  // namespace tercel::cpu
