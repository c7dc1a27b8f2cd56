// The primitives that simd/vectors.h lists, for SSE4, AVX2 and AVX-512, with and without VNNI.
#pragma once

#if HWY_TARGET == HWY_AVX3
#define TERCEL_X86(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define TERCEL_X86(name) _mm256_##name
#else
#define TERCEL_X86(name) _mm_##name
#endif

namespace tercel::TERCEL_VARIANT {
namespace {

using Activation = std::uint8_t;
constexpr int kRegisters = HWY_TARGET == HWY_AVX3 ? 32 : 16;
constexpr bool kHasQuads = true;

constexpr bool kHasPairs = true;

TERCEL_INLINE Bits pair_products(Bits activations, Bits weights) {
  return Bits{TERCEL_X86(maddubs_epi16)(activations.raw, weights.raw)};
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool kQuadsSaturate = false;

TERCEL_INLINE Bits dot_pairs(Bits sums, Bits activations, Bits weights) {
  // Compilers split the intrinsic in two, to shorten a chain that the kernels hide by themselves.
#ifdef __AVX512VNNI__
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(activations.raw), "v"(weights.raw));
#else
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums.raw) : "x"(activations.raw), "x"(weights.raw));
#endif
  return sums;
}

TERCEL_INLINE Bits dot_quads(Bits sums, Bits activations, Bits weights) {
#ifdef __AVX512VNNI__
  return Bits{_mm512_dpbusd_epi32(sums.raw, activations.raw, weights.raw)};
#else
  return Bits{_mm256_dpbusd_avx_epi32(sums.raw, activations.raw, weights.raw)};
#endif
}
#else
constexpr bool kQuadsSaturate = true;

TERCEL_INLINE Bits dot_pairs(Bits sums, Bits activations, Bits weights) {
  return sums + Bits{TERCEL_X86(madd_epi16)(activations.raw, weights.raw)};
}

TERCEL_INLINE Bits dot_quads(Bits sums, Bits activations, Bits weights) {
  return dot_pairs(sums, pair_products(activations, weights), as_bits(hn::Set(kShorts, 1)));
}
#endif

TERCEL_INLINE Bits round_to_int(Floats x) { return Bits{TERCEL_X86(cvtps_epi32)(x.raw)}; }

// Reads the lanes as a matrix of kRows rows, and transposes it.
template <int kRows>
TERCEL_INLINE Bits transpose_lanes(Bits bits) {
  if constexpr (kLanes == 4) return bits;
  alignas(kVectorBytes) std::int32_t sources[kLanes];
  TERCEL_UNROLL for (int i = 0; i < kLanes; ++i) sources[i] = i % kRows * (kLanes / kRows) + i / kRows;
  return hn::TableLookupLanes(bits, hn::SetTableIndices(kInts, sources));
}

TERCEL_INLINE Bits pack_shorts(Bits a, Bits b) { return Bits{TERCEL_X86(packs_epi32)(a.raw, b.raw)}; }

TERCEL_INLINE Bits pack_bytes(Bits low, Bits high, int zero_point) {
  const auto offset = hn::Set(kShorts, static_cast<std::int16_t>(zero_point)).raw;
  return Bits{
      TERCEL_X86(packus_epi16)(TERCEL_X86(adds_epi16)(low.raw, offset), TERCEL_X86(adds_epi16)(high.raw, offset))};
}

TERCEL_INLINE Bits gather_quarters(Bits bits) { return transpose_lanes<kLanes / 4>(bits); }

TERCEL_INLINE Bytes shuffle_or_zero(Bytes table, Bytes index) { return hn::TableLookupBytesOr0(table, index); }

TERCEL_INLINE Bits spread_quarters(Bits bits) { return transpose_lanes<4>(bits); }

TERCEL_INLINE Floats least(Floats a, Floats b) { return Floats{TERCEL_X86(min_ps)(a.raw, b.raw)}; }
TERCEL_INLINE Floats greatest(Floats a, Floats b) { return Floats{TERCEL_X86(max_ps)(a.raw, b.raw)}; }

#if HWY_TARGET == HWY_AVX3
TERCEL_INLINE __mmask64 first_bytes(ptrdiff_t count) {
  return _bzhi_u64(~std::uint64_t{0}, static_cast<unsigned>(count));
}
TERCEL_INLINE Bits load_first(const byte* source, ptrdiff_t count) {
  return Bits{_mm512_maskz_loadu_epi8(first_bytes(count), source)};
}
TERCEL_INLINE void store_range(Bits bits, ptrdiff_t first, ptrdiff_t count, byte* target) {
  _mm512_mask_storeu_epi8(target - first, first_bytes(count) << first, bits.raw);
}
constexpr bool kHasMasks = true;
#else
TERCEL_INLINE Bits load_first(const byte* source, ptrdiff_t count) {
#if HWY_TARGET == HWY_AVX2
  if (count % 4 == 0)
    return Bits{_mm256_maskload_epi32(reinterpret_cast<const int*>(source), hn::FirstN(kInts, count / 4).raw)};
#endif
  return load_first_by_copy(source, count);
}
constexpr auto store_range = store_range_by_copy;
constexpr bool kHasMasks = false;
#endif

// The IsaExtras are in assembly, so that the compiler cannot use them anywhere else.
#ifdef __AVX512VNNI__
#define TERCEL_HAS_EXTRAS
// Entry (index % 128) of two vectors.
TERCEL_INLINE Bits permute_bytes(Bits low, Bits high, Bits index) {
  asm("vpermi2b %2, %1, %0" : "+v"(index.raw) : "v"(low.raw), "v"(high.raw));
  return index;
}

constexpr bool kHasBfloats = true;
TERCEL_INLINE Floats dot_bfloats(Floats sums, Bits activations, Bits weights) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(activations.raw), "v"(weights.raw));
  return sums;
}
TERCEL_INLINE Bits to_bfloats(Floats low, Floats high) {
  Bits result;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(result.raw) : "v"(low.raw), "v"(high.raw));
  return result;
}
#else
constexpr bool kHasBfloats = false;
TERCEL_INLINE Floats dot_bfloats(Floats /*sums*/, Bits /*activations*/, Bits /*weights*/) { __builtin_trap(); }
TERCEL_INLINE Bits to_bfloats(Floats /*low*/, Floats /*high*/) { __builtin_trap(); }
#endif

#if HWY_TARGET == HWY_AVX3
#define TERCEL_HAS_SCALING
// x - floor(x), and x * 2^floor(power).
TERCEL_INLINE Floats fraction(Floats x) {
  return Floats{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
}
TERCEL_INLINE Floats times_power_of_two(Floats x, Floats power) { return Floats{_mm512_scalef_ps(x.raw, power.raw)}; }
#endif

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
