// The primitives that simd/vectors.h lists, for aarch64 with the dot-product extension.
#pragma once

namespace tercel::TERCEL_VARIANT {
namespace {

using Activation = std::int8_t;
constexpr int kRegisters = 32;
constexpr bool kHasQuads = true;
constexpr bool kQuadsSaturate = false;
constexpr bool kHasPairs = false;
constexpr bool kHasBfloats = false;
TERCEL_INLINE Floats dot_bfloats(Floats /*sums*/, Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }
TERCEL_INLINE Bits to_bfloats(Floats /*low*/, Floats /*high*/) { __builtin_trap(); }

TERCEL_INLINE Bits dot_quads(Bits sums, Bits activations, Bits weights) {
  return Bits(vdotq_s32(sums.raw, vreinterpretq_s8_s32(weights.raw), vreinterpretq_s8_s32(activations.raw)));
}
TERCEL_INLINE Bits dot_pairs(Bits /*sums*/, Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }

TERCEL_INLINE Bits pair_products(Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }

TERCEL_INLINE Bits round_to_int(Floats x) { return Bits(vcvtnq_s32_f32(x.raw)); }

TERCEL_INLINE Bits pack_shorts(Bits a, Bits b) {
  return Bits(vreinterpretq_s32_s16(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw)));
}

TERCEL_INLINE Bits pack_bytes(Bits low, Bits high, int zero_point) {
  const auto moved = [&](Bits shorts) TERCEL_LAMBDA {
    return vqaddq_s16(vreinterpretq_s16_s32(shorts.raw), vdupq_n_s16(static_cast<std::int16_t>(zero_point)));
  };
  return Bits(vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(moved(low)), moved(high))));
}

TERCEL_INLINE Bits gather_quarters(Bits bits) { return bits; }

TERCEL_INLINE Bytes shuffle_or_zero(Bytes table, Bytes index) {
  return hn::TableLookupBytesOr0(table, hn::And(index, hn::Set(kBytes, 0x8F)));
}

TERCEL_INLINE Bits spread_quarters(Bits bits) { return bits; }

// NEON's own minimum and maximum treat NaN and the sign of zero differently from other CPUs.
TERCEL_INLINE Floats least(Floats a, Floats b) { return hn::IfThenElse(a < b, a, b); }
TERCEL_INLINE Floats greatest(Floats a, Floats b) { return hn::IfThenElse(a > b, a, b); }

constexpr auto load_first = load_first_by_copy;
constexpr auto store_range = store_range_by_copy;
constexpr bool kHasMasks = false;

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
