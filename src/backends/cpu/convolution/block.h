// A depthwise convolution, fused with the dense one before it ("expand") and the pointwise one behind it ("project").
#pragma once

#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

struct BlockLayers {
  const Layer* expand = nullptr;
  const Layer* depthwise = nullptr;
  const Layer* project = nullptr;

  const Layer& first() const { return expand != nullptr ? *expand : *depthwise; }
  const Layer& last() const { return project != nullptr ? *project : *depthwise; }
};

// What a step pays for being shared among threads, fused or not.
inline constexpr double kSharingCycles = 2500;

// A tile is a rectangle of the depthwise output, for all channels or, with no projection, for some blocks of them.
struct BlockTiling {
  Partition rows;
  Partition columns;
  ptrdiff_t block = 0;  // channels
  Partition blocks;
  double cycles = 0;  // until the last thread is done
};

// The tiling that is expected to be the fastest.
BlockTiling choose_tiling(const Machine& machine, const BlockLayers& layers);

void add_block_step(Planner& planner, const BlockLayers& layers, const BlockTiling& tiling);

}  // namespace tercel::cpu
