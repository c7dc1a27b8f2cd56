// Vectors, for code that is compiled once for each instruction set.
//
// The build names the variant in TERCEL_VARIANT. Everything here and in the kernels has internal linkage, or the linker
// could hand one variant's copy of a function to all.
//
// An instruction set is one file of primitives, which defines:
//
//   Activation              the 8-bit type that its dot product takes beside int8 weights
//   kRegisters              how many vector registers there are
//   kHasQuads, dot_quads    sums += the four products of Activation and int8 in each 32-bit lane
//   kQuadsSaturate          true if dot_quads is exact only while each pair of products stays within int16
//   pair_products           where it is: those int16 sums of two products
//   kHasPairs, dot_pairs    the same for two products of int16 and int16
//   kHasBfloats             if true: dot_bfloats, the same for bfloat16 and float sums, and to_bfloats, which rounds
//   two
//                           vectors of floats to one
//   round_to_int            to nearest, ties to even; the result must fit
//   pack_shorts             each 128-bit block of two vectors of int32, saturated to one block of int16
//   pack_bytes              the same from int16, plus a zero point, to Activation
//   gather_quarters         puts in order the 32-bit lanes that those two have made of four vectors
//   spread_quarters         its inverse, so that zipping each 128-bit block leaves the whole in order
//   shuffle_or_zero         entry (index % 16) of each 128-bit block, or zero for an index of 128 and more
//   least, greatest         a < b ? a : b, and a > b ? a : b, so that NaN in either gives b
//   load_first, store_range some bytes of a vector, touching no others
//   kHasMasks               true if those two cost no more than whole vectors
#pragma once

#include <hwy/highway.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/math.h"
#include "base/strided.h"

#define TERCEL_UNROLL _Pragma("GCC unroll 36")
#define TERCEL_LAMBDA __attribute__((always_inline))

namespace tercel::TERCEL_VARIANT {
namespace {

static_assert(HWY_TARGET == TERCEL_HIGHWAY_TARGET, "the compiler flags do not give the intended Highway target");

namespace hn = hwy::HWY_NAMESPACE;
using std::byte;
using std::ptrdiff_t;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr hn::ScalableTag<std::uint32_t> kWords;
constexpr hn::ScalableTag<std::int16_t> kShorts;
constexpr hn::ScalableTag<std::uint8_t> kBytes;
using Floats = hn::Vec<decltype(kFloats)>;
using Bytes = hn::Vec<decltype(kBytes)>;
using Bits = hn::Vec<decltype(kInts)>;  // int32 lanes, or smaller integers packed into them

constexpr ptrdiff_t kLanes = hn::MaxLanes(kFloats);
constexpr ptrdiff_t kVectorBytes = 4 * kLanes;

TERCEL_INLINE Bits load(const byte* source) {
  return hn::BitCast(kInts, hn::LoadU(kBytes, reinterpret_cast<const std::uint8_t*>(source)));
}
TERCEL_INLINE void store(Bits bits, byte* target) {
  hn::StoreU(hn::BitCast(kBytes, bits), kBytes, reinterpret_cast<std::uint8_t*>(target));
}
TERCEL_INLINE Floats as_floats(Bits bits) { return hn::BitCast(kFloats, bits); }
template <class Vector>
TERCEL_INLINE Bits as_bits(Vector vector) {
  return hn::BitCast(kInts, vector);
}

// `kSize` bytes from `first` on. Compilers keep the buffer in registers.
template <ptrdiff_t kSize>
TERCEL_INLINE void store_piece(Bits bits, ptrdiff_t first, byte* target) {
  alignas(kVectorBytes) byte buffer[kVectorBytes];
  store(bits, buffer);
  std::memcpy(target, buffer + first, kSize);
}

// Four bytes in every lane.
TERCEL_INLINE Bits broadcast(const byte* source) {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return hn::Set(kInts, word);
}

// Eight bytes in every pair of lanes.
TERCEL_INLINE Bits broadcast_two(const byte* source) {
  std::int64_t words = 0;
  std::memcpy(&words, source, sizeof(words));
  return as_bits(hn::Set(hn::ScalableTag<std::int64_t>(), words));
}

// Copies up to 2 * kSize bytes as two overlapping pieces, with no call and no loop.
template <ptrdiff_t kSize = kVectorBytes / 2>
TERCEL_INLINE void copy_few(const byte* source, byte* target, ptrdiff_t count) {
  if (count >= kSize) {
    std::memcpy(target, source, kSize);
    std::memcpy(target + count - kSize, source + count - kSize, kSize);
  } else if constexpr (kSize > 1) {
    copy_few<kSize / 2>(source, target, count);
  }
}

// For instruction sets without masks.
TERCEL_INLINE Bits load_first_by_copy(const byte* source, ptrdiff_t count) {
  alignas(kVectorBytes) byte buffer[kVectorBytes] = {};
  copy_few(source, buffer, count);
  return load(buffer);
}
TERCEL_INLINE void store_range_by_copy(Bits bits, ptrdiff_t first, ptrdiff_t count, byte* target) {
  alignas(kVectorBytes) byte buffer[kVectorBytes];
  store(bits, buffer);
  copy_few(buffer + first, target, count);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT

#if HWY_TARGET == HWY_EMU128
#include "simd/primitives_portable.h"
#elif HWY_ARCH_X86
#include "simd/primitives_x86.h"
#else
#include "simd/primitives_neon.h"
#endif

namespace tercel::TERCEL_VARIANT {
namespace {

constexpr hn::ScalableTag<Activation> kActivations;

// Four vectors of int32, plus a zero point, saturated to one vector of Activation, in order.
TERCEL_INLINE Bits narrow(Bits a, Bits b, Bits c, Bits d, int zero_point) {
  return gather_quarters(pack_bytes(pack_shorts(a, b), pack_shorts(c, d), zero_point));
}

TERCEL_INLINE Bits clamp_activations(Bits bits, int low, int high) {
  const auto bound = [](int value) TERCEL_LAMBDA { return hn::Set(kActivations, static_cast<Activation>(value)); };
  return as_bits(hn::Min(hn::Max(hn::BitCast(kActivations, bits), bound(low)), bound(high)));
}

// kLanes activations in memory, as int32.
TERCEL_INLINE Bits load_widened(const byte* source) {
  return hn::PromoteTo(
      kInts, hn::LoadU(hn::Rebind<Activation, decltype(kInts)>(), reinterpret_cast<const Activation*>(source)));
}

// Quarter number `index` of a vector of activations, as int32. Compilers keep the buffer in registers.
TERCEL_INLINE Bits widen_quarter(Bits bits, int index) {
  alignas(kVectorBytes) byte buffer[kVectorBytes];
  store(bits, buffer);
  return load_widened(buffer + index * kLanes);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
