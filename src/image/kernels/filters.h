// The two passes of resizing. Both multiply pairs of 16-bit numbers by pairs of weights, and are exact until they
// round.
//
//   down the picture   | a0 b0 | a1 b1 | ...      rows a and b, zipped; a whole vector of columns at once
//   along a row        | r0 r1 | g0 g1 | b0 b1 |  two neighbours; one result at once, as each has its own weights
#pragma once

#include "image/kernels/rows.h"

namespace tercel::TERCEL_VARIANT {
namespace {

void sum_rows(const uint8_t* const* rows, const pixels::WeightPair* weights, int pairs, int16_t* __restrict target,
              ptrdiff_t count) {
  constexpr ptrdiff_t kHalf = kVectorBytes / 2;
  constexpr int kShift = pixels::kWeightBits - pixels::kFractionBits;
  in_pieces(count, kVectorBytes, [&](ptrdiff_t x) TERCEL_LAMBDA {
    PairSums<hn::ScalableTag<std::int32_t>> sums[4];
    for (int pair = 0; pair < pairs; ++pair) {
      TERCEL_UNROLL for (int half = 0; half < 2; ++half) {
        const Shorts a = hn::PromoteTo(kShorts, hn::LoadU(kHalfBytes, rows[2 * pair] + x + half * kHalf));
        const Shorts b = hn::PromoteTo(kShorts, hn::LoadU(kHalfBytes, rows[2 * pair + 1] + x + half * kHalf));
        sums[2 * half].add(hn::InterleaveLower(kShorts, a, b), weights[pair]);
        sums[2 * half + 1].add(hn::InterleaveUpper(kShorts, a, b), weights[pair]);
      }
    }
    // Packing, like zipping, works on each 128-bit block by itself, and so restores the order.
    TERCEL_UNROLL for (int half = 0; half < 2; ++half) {
      hn::StoreU(hn::ReorderDemote2To(kShorts, sums[2 * half].template rounded<kShift>(),
                                      sums[2 * half + 1].template rounded<kShift>()),
                 kShorts, target + x + half * kHalf);
    }
  });
}

void interleave_planes(const int16_t* planes, int16_t* target, ptrdiff_t count) {
  in_pieces(count, kVectorBytes / 2, [&](ptrdiff_t x) TERCEL_LAMBDA {
    const auto plane = [&](int i) TERCEL_LAMBDA { return hn::LoadU(kShorts, planes + i * count + x); };
    hn::StoreInterleaved4(plane(0), plane(1), plane(2), hn::Zero(kShorts), kShorts, target + 4 * x);
  });
}

// `weights` is [count / 4][pairs][4].
void sum_columns(const int16_t* row, int channels, const std::int32_t* starts, const pixels::WeightPair* weights,
                 int pairs, uint8_t* __restrict target, ptrdiff_t count) {
  constexpr hn::FixedTag<int16_t, 8> kBlock;
  constexpr hn::FixedTag<uint8_t, 8> kTwoPixels;
  constexpr int kShift = pixels::kWeightBits + pixels::kFractionBits;
  int16_t zipping[8];
  for (int lane = 0; lane < 8; ++lane) {
    const int source = HWY_MIN(lane / 2, channels - 1) + lane % 2 * channels;
    zipping[lane] = static_cast<int16_t>(2 * source * 0x101 + 0x100);  // the indices of its two bytes
  }
  const auto order = hn::LoadU(kBlock, zipping);
  for (ptrdiff_t x = 0; x < count; x += 4) {
    PairSums<hn::FixedTag<std::int32_t, 4>> sums[4];
    const int16_t* source = row;
    for (int pair = 0; pair < pairs; ++pair, source += 2 * channels) {
      TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
        sums[i].add(hn::TableLookupBytes(hn::LoadU(kBlock, source + starts[x + i]), order), *weights++);
      }
    }
    TERCEL_UNROLL for (int i = 0; i < 4; i += 2) {
      const auto two =
          hn::ReorderDemote2To(kBlock, sums[i].template rounded<kShift>(), sums[i + 1].template rounded<kShift>());
      hn::StoreU(hn::DemoteTo(kTwoPixels, two), kTwoPixels, target + 4 * (x + i));
    }
  }
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
