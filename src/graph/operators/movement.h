// The settings of operators that rearrange, for the passes that reason about them.
#pragma once

#include "graph/operator.h"

namespace tercel::ir {

Ints permutation_of(const Call& transpose);

// What Slice takes along one axis.
struct SliceRange {
  int64_t first = 0;
  int64_t count = 0;  // may be kFreeAxis
  int64_t step = 1;
};
// One for every axis.
std::vector<SliceRange> slice_ranges(const Call& slice);

// What Pad puts before every axis, and then after every axis. Negative amounts crop.
Ints pad_amounts(const Call& pad);
// True if a Pad fills with a constant that is known to be zero.
bool pads_with_zero(const Call& pad);

// DepthToSpace and SpaceToDepth are a reshape to `split`, a transposition, and a reshape to the output.
struct BlockShuffle {
  Shape split;
  Ints permutation;
};
BlockShuffle block_shuffle_of(const Call& call);

}  // namespace tercel::ir
