// What the kernels for pixels share.
#pragma once

#include "image/kernels/table.h"
#include "simd/vectors.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using std::int16_t;
using std::uint8_t;

constexpr hn::ScalableTag<std::uint16_t> kPairs;  // two neighbouring bytes in each lane
constexpr hn::Rebind<uint8_t, decltype(kShorts)> kHalfBytes;
using Shorts = hn::Vec<decltype(kShorts)>;

static_assert(kVectorBytes <= pixels::kShortestRow);

// Calls `body` with the start of each piece of `length` in a row. The last piece may overlap the one before it.
template <class Body>
TERCEL_INLINE void in_pieces(ptrdiff_t count, ptrdiff_t length, const Body& body) {
  for (ptrdiff_t x = 0; x < count; x += length) body(HWY_MIN(x, count - length));
}

// Sums of the products of pairs, in the vectors that `Ints` describes.
template <class Ints>
struct PairSums {
  using Halves = hn::Vec<hn::Repartition<int16_t, Ints>>;

  hn::Vec<Ints> main = hn::Zero(Ints());
  hn::Vec<Ints> spare = hn::Zero(Ints());

  TERCEL_INLINE void add(Halves pairs, Halves weights) {
    main = hn::ReorderWidenMulAccumulate(Ints(), pairs, weights, main, spare);
  }
  TERCEL_INLINE void add(Halves pairs, const pixels::WeightPair& weights) {
    std::int32_t both = 0;
    std::memcpy(&both, &weights, sizeof(both));
    add(pairs, hn::BitCast(hn::Repartition<int16_t, Ints>(), hn::Set(Ints(), both)));
  }
  template <int kShift>
  TERCEL_INLINE hn::Vec<Ints> rounded() const {
    return hn::ShiftRight<kShift>(hn::RearrangeToOddPlusEven(main, spare) + hn::Set(Ints(), 1 << (kShift - 1)));
  }
};

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
