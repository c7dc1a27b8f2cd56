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
//   kHasPairs, dot_pairs    the same for two products of int16 and int16
//   round_to_int            to nearest, ties to even; the result must fit
//   narrow                  four vectors of int32, plus a zero point, saturated to one vector of Activation, in order
//   shuffle_or_zero         entry (index % 16) of each 128-bit block, or zero for an index of 128 and more
//   spread_quarters         deals 32-bit lanes out so that zipping each 128-bit block leaves the whole in order
//   least, greatest         a < b ? a : b, and a > b ? a : b, so that NaN in either gives b
//   load_first, store_first the first bytes of a vector, touching no others
#pragma once

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/math.h"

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

// Four bytes in every lane.
TERCEL_INLINE Bits broadcast(const byte* source) {
  std::int32_t word = 0;
  std::memcpy(&word, source, sizeof(word));
  return hn::Set(kInts, word);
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
TERCEL_INLINE void store_first_by_copy(Bits bits, byte* target, ptrdiff_t count) {
  alignas(kVectorBytes) byte buffer[kVectorBytes];
  store(bits, buffer);
  copy_few(buffer, target, count);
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

// For base/math.h.
struct VectorLanes {
  using Vector = Floats;
  static TERCEL_INLINE Floats set(float value) { return hn::Set(kFloats, value); }
  static TERCEL_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
  static TERCEL_INLINE Floats select(hn::Mask<decltype(kFloats)> mask, Floats yes, Floats no) {
    return hn::IfThenElse(mask, yes, no);
  }
  static TERCEL_INLINE Floats min(Floats a, Floats b) { return least(a, b); }
  static TERCEL_INLINE Floats max(Floats a, Floats b) { return greatest(a, b); }
  static TERCEL_INLINE Floats abs(Floats x) { return hn::AndNot(set(-0.F), x); }
  static TERCEL_INLINE Floats copy_sign(Floats magnitude, Floats sign) {
    return hn::Or(abs(magnitude), hn::And(sign, set(-0.F)));
  }
  static TERCEL_INLINE Floats sqrt(Floats x) { return hn::Sqrt(x); }
  static TERCEL_INLINE Floats floor(Floats x) { return copy_sign(hn::Floor(x), x); }
  static TERCEL_INLINE Floats round(Floats x) { return round_to_even(x); }
  static TERCEL_INLINE Floats shift_left_23(Floats x) {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kWords, x)));
  }
  static TERCEL_INLINE Floats exponent_field(Floats x) {
    return hn::ConvertTo(kFloats, as_bits(hn::ShiftRight<23>(hn::BitCast(kWords, x))));
  }
  static TERCEL_INLINE Floats mantissa(Floats x) {
    return hn::Or(hn::And(x, as_floats(hn::Set(kInts, 0x7FFFFF))), set(1));
  }

 private:
  // Adding 2^23 drops a smaller number's fraction.
  static TERCEL_INLINE Floats round_to_even(Floats x) {
    return select(abs(x) < set(0x1p23F), copy_sign(abs(x) + set(0x1p23F) - set(0x1p23F), x), x);
  }
};
using VectorMath = Math<VectorLanes>;

// How a loop body reaches memory: whole vectors, or the part of one that is left at the end of a row.
struct Whole {
  static TERCEL_INLINE Bits get(const byte* source) { return load(source); }
  static TERCEL_INLINE void put(Bits bits, byte* target) { store(bits, target); }
};
struct Part {
  ptrdiff_t count;  // in bytes
  TERCEL_INLINE Bits get(const byte* source) const { return load_first(source, count); }
  TERCEL_INLINE void put(Bits bits, byte* target) const { store_first(bits, target, count); }
};

// Calls `body(offset, access)` for each vector of a row of `bytes` bytes.
template <class Body>
TERCEL_INLINE void for_each_vector(ptrdiff_t bytes, const Body& body) {
  ptrdiff_t offset = 0;
  for (; offset + kVectorBytes <= bytes; offset += kVectorBytes) body(offset, Whole{});
  if (offset < bytes) body(offset, Part{bytes - offset});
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
