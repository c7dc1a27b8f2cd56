// From integer sums to activations, with the roundings of graph/quantization.h.
//
// Behind a ReLU, whose zero point is the lowest number, only sums from 0 up matter. The bias then holds kSumShift, so
// that a sum's bits are the float 2^23 + sum, and one fused multiply-add gives exactly the rounded sum * multiplier.
// Sums outside that range come out wrong, but on the right side, and saturate. weights/panel_writer.cc checks the
// bounds.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/access.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::Finish;

constexpr bool kShiftsSums = HWY_NATIVE_FMA && std::is_unsigned_v<Activation>;

// A panel's row of multipliers is followed by a row of -2^23 times each.
template <bool kShifted>
TERCEL_INLINE Bits scale_sums(Bits sums, const byte* multipliers, ptrdiff_t row_bytes) {
  const Floats multiplier = as_floats(load(multipliers));
  return round_to_int(kShifted ? hn::MulAdd(as_floats(sums), multiplier, as_floats(load(multipliers + row_bytes)))
                               : hn::ConvertTo(kFloats, sums) * multiplier);
}

// Calls `body.operator()<kShifted>(zero_point)`.
template <class Body>
TERCEL_INLINE void with_shift(const Finish& finish, const Body& body) {
  if (kShiftsSums && finish.shifted) {
    body.template operator()<true>(0);
  } else {
    body.template operator()<false>(finish.zero_point);
  }
}

template <std::size_t kCount>
TERCEL_INLINE void clamp_all(Bits (&vectors)[kCount], const Finish& finish) {
  if (finish.highest - finish.lowest == 255) return;
  TERCEL_UNROLL for (Bits& bytes : vectors) bytes = clamp_activations(bytes, finish.lowest, finish.highest);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
