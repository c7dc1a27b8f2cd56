// Resizing with two taps along each axis, in one step. Only the bytes that count are picked out of the two rows.
//
//   a window of a row    | . . a b . . . . c d . . . e f . |
//   its picked pairs     | a b | c d | e f | ...              16 bits each; a result has one pair from each row
#pragma once

#include "image/kernels/rows.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using Pairs = hn::Vec<decltype(kPairs)>;

// For each lane, the byte of a window at its entry of `places`, times 256.
#if HWY_TARGET == HWY_AVX3
TERCEL_INLINE Pairs pick_raised(const uint8_t* window, Pairs places) {
  const Pairs both{_mm512_permutexvar_epi16(hn::ShiftRight<1>(places).raw, hn::LoadU(kBytes, window).raw)};
  return hn::IfThenElse(hn::TestBit(places, hn::Set(kPairs, 1)), hn::And(both, hn::Set(kPairs, 0xFF00)),
                        hn::ShiftLeft<8>(both));
}
#else
TERCEL_INLINE Pairs pick_raised(const uint8_t* window, Pairs places) {
  const Bytes indices = hn::BitCast(kBytes, hn::Or(hn::ShiftLeft<8>(places), hn::Set(kPairs, 0xC0)));
  Bytes picked = hn::Zero(kBytes);
  TERCEL_UNROLL for (int first = 0; first < kVectorBytes; first += 16) {
    // Those outside this block come to 128 or more.
    const Bytes within =
        hn::SaturatedAdd(indices - hn::Set(kBytes, static_cast<uint8_t>(first)), hn::Set(kBytes, 0x70));
    picked = hn::Or(picked, shuffle_or_zero(hn::LoadDup128(kBytes, window + first), within));
  }
  return hn::BitCast(kPairs, picked);
}
#endif

template <int kPlanes>
void interpolate_planes(const pixels::TwoRows& two, const pixels::Windows& plan, uint8_t* const* results) {
  constexpr hn::Rebind<uint8_t, decltype(kInts)> kQuarterBytes;
  const pixels::TwoRows rows = two;
  const auto [windows, lanes, count] = plan;
  uint8_t* const targets[] = {results[0], results[1], results[2]};
  const Pairs upper_weight = hn::Set(kPairs, static_cast<std::uint16_t>(2 * rows.weights.first));
  const Pairs lower_weight = hn::Set(kPairs, static_cast<std::uint16_t>(2 * rows.weights.second));
  for (ptrdiff_t i = 0; i < count; ++i) {
    const auto [source, target] = windows[i];
    const Pairs places = hn::BitCast(kPairs, hn::LoadU(kShorts, lanes + i * kVectorBytes));
    const Shorts weights = hn::LoadU(kShorts, lanes + i * kVectorBytes + kVectorBytes / 2);
    TERCEL_UNROLL for (int plane = 0; plane < kPlanes; ++plane) {
      const Pairs columns = hn::MulHigh(pick_raised(rows.upper[plane] + source, places), upper_weight) +
                            hn::MulHigh(pick_raised(rows.lower[plane] + source, places), lower_weight);
      PairSums<hn::ScalableTag<std::int32_t>> sums;
      sums.add(hn::BitCast(kShorts, columns), weights);
      const Bits levels = sums.template rounded<pixels::kWeightBits + pixels::kFractionBits>();
      hn::StoreU(hn::DemoteTo(kQuarterBytes, levels), kQuarterBytes, targets[plane] + target);
    }
  }
}

void interpolate(const pixels::TwoRows& rows, const pixels::Windows& plan, uint8_t* const* results) {
  (rows.planes == 1 ? interpolate_planes<1> : interpolate_planes<3>)(rows, plan, results);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
