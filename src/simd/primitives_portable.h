// The primitives that simd/vectors.h lists, in plain C++ over Highway's emulated vectors.
#pragma once

namespace tercel::TERCEL_VARIANT {
namespace {

using Activation = std::uint8_t;
constexpr int kRegisters = 16;
constexpr bool kHasQuads = false;
constexpr bool kQuadsSaturate = false;
constexpr bool kHasPairs = true;

TERCEL_INLINE Bits dot_quads(Bits /*sums*/, Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }

TERCEL_INLINE Bits dot_pairs(Bits sums, Bits activations, Bits weights) {
  const auto a = hn::BitCast(kShorts, activations);
  const auto w = hn::BitCast(kShorts, weights);
  Bits products;
  for (ptrdiff_t i = 0; i < kLanes; ++i)
    products.raw[i] = a.raw[2 * i] * w.raw[2 * i] + a.raw[2 * i + 1] * w.raw[2 * i + 1];
  return sums + products;
}

// No faster than floats. They show on any CPU what the precision does to a model.
constexpr bool kHasBfloats = true;

TERCEL_INLINE Floats dot_bfloats(Floats sums, Bits activations, Bits weights) {
  const auto upper = [](Bits pairs) { return as_floats(hn::And(pairs, hn::Set(kInts, -0x10000))); };
  const auto lower = [](Bits pairs) { return as_floats(hn::ShiftLeft<16>(pairs)); };
  return sums + upper(activations) * upper(weights) + lower(activations) * lower(weights);
}

TERCEL_INLINE Bits to_bfloats(Floats low, Floats high) {
  auto result = hn::Zero(kShorts);
  for (ptrdiff_t i = 0; i < 2 * kLanes; ++i) {
    const float number = (i < kLanes ? low : high).raw[i % kLanes];
    const auto bits = std::bit_cast<std::uint32_t>(number);
    result.raw[i] = static_cast<std::int16_t>(
        (__builtin_isnan(number) ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16);
  }
  return as_bits(result);
}

TERCEL_INLINE Bits pair_products(Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }

TERCEL_INLINE Bits round_to_int(Floats x) {
  constexpr double kShifter = 0x1.8p52;  // adding it drops the fraction
  Bits result;
  for (ptrdiff_t i = 0; i < kLanes; ++i) result.raw[i] = static_cast<std::int32_t>(x.raw[i] + kShifter - kShifter);
  return result;
}

TERCEL_INLINE Bits pack_shorts(Bits a, Bits b) {
  auto result = hn::Zero(kShorts);
  for (ptrdiff_t i = 0; i < 2 * kLanes; ++i)
    result.raw[i] = static_cast<std::int16_t>(HWY_MIN(HWY_MAX((i < kLanes ? a : b).raw[i % kLanes], -32768), 32767));
  return as_bits(result);
}

TERCEL_INLINE Bits pack_bytes(Bits low, Bits high, int zero_point) {
  const std::array parts = {hn::BitCast(kShorts, low), hn::BitCast(kShorts, high)};
  auto result = hn::Zero(kBytes);
  for (ptrdiff_t i = 0; i < kVectorBytes; ++i) {
    const int number = parts[i / (2 * kLanes)].raw[i % (2 * kLanes)] + zero_point;
    result.raw[i] = static_cast<Activation>(HWY_MIN(HWY_MAX(number, 0), 255));
  }
  return as_bits(result);
}

TERCEL_INLINE Bits gather_quarters(Bits bits) { return bits; }

TERCEL_INLINE Bytes shuffle_or_zero(Bytes table, Bytes index) {
  for (std::uint8_t& entry : index.raw) entry = entry < 0x80 ? table.raw[entry % 16] : 0;
  return index;
}

TERCEL_INLINE Bits spread_quarters(Bits bits) { return bits; }

TERCEL_INLINE Floats least(Floats a, Floats b) { return hn::IfThenElse(a < b, a, b); }
TERCEL_INLINE Floats greatest(Floats a, Floats b) { return hn::IfThenElse(a > b, a, b); }

constexpr auto load_first = load_first_by_copy;
constexpr auto store_range = store_range_by_copy;
constexpr bool kHasMasks = false;

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
