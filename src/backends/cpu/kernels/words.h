// Elementwise kernels for 16-bit numbers.
#pragma once

#include "backends/cpu/kernels/pointwise.h"

namespace tercel::TERCEL_VARIANT {
namespace {

constexpr hn::Rebind<std::int16_t, decltype(kInts)> kHalfShorts;

// Calls `body(a, b, output, count)` for each kLanes elements of each row, or fewer at its end.
template <class Body>
TERCEL_INLINE void for_each_lanes(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
                                  const Body& body) {
  for (ptrdiff_t row = 0; row < rows; ++row) {
    const auto visit = [&](ptrdiff_t i, ptrdiff_t count) TERCEL_LAMBDA {
      const auto at = [&](auto block)
                          TERCEL_LAMBDA { return block.data + row * block.row_stride + i * block.column_stride; };
      body(at(a), at(b), at(output), count);
    };
    ptrdiff_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) visit(i, kLanes);
    if (i < columns) visit(i, columns - i);
  }
}

TERCEL_INLINE Bits load_lanes(const byte* source, ptrdiff_t count) {
  return count == kLanes ? load(source) : load_first(source, 4 * count);
}

TERCEL_INLINE auto load_words(const byte* source, ptrdiff_t count) {
  return count == kLanes ? hn::LoadU(kHalfShorts, reinterpret_cast<const std::int16_t*>(source))
                         : hn::LowerHalf(kHalfShorts, hn::BitCast(kShorts, load_first(source, 2 * count)));
}

template <class Vector>
TERCEL_INLINE void store_bytes(Vector vector, ptrdiff_t bytes, byte* target) {
  const hn::DFromV<Vector> tag;
  alignas(kVectorBytes) hn::TFromV<Vector> buffer[kLanes];
  hn::Store(vector, tag, buffer);
  copy_few<sizeof(buffer)>(reinterpret_cast<const byte*>(buffer), target, bytes);
}

void quantize_words(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                    const PointwiseParameters& parameters) {
  const ByteScale scale = parameters.output;
  const Stepper steps_of(parameters, 0x1p17F);
  for_each_lanes(
      a, a, output, rows, columns, [&](const byte* source, const byte*, byte* target, ptrdiff_t count) TERCEL_LAMBDA {
        const auto words = hn::DemoteTo(
            kHalfShorts, steps_of(as_floats(load_lanes(source, count))) + hn::Set(kInts, scale.zero_point));
        store_bytes(hn::Xor(words, hn::Set(kHalfShorts, static_cast<std::int16_t>(scale.flip))), 2 * count, target);
      });
}

void dequantize_words(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                      const PointwiseParameters& parameters) {
  const ByteScale scale = parameters.a;
  for_each_lanes(a, a, output, rows, columns,
                 [&](const byte* source, const byte*, byte* target, ptrdiff_t count) TERCEL_LAMBDA {
                   const auto words =
                       hn::Xor(load_words(source, count), hn::Set(kHalfShorts, static_cast<std::int16_t>(scale.flip)));
                   store_bytes(to_real(hn::PromoteTo(kInts, words), scale), 4 * count, target);
                 });
}

void from_halves(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                 const PointwiseParameters& /*parameters*/) {
  for_each_lanes(
      a, a, output, rows, columns, [&](const byte* source, const byte*, byte* target, ptrdiff_t count) TERCEL_LAMBDA {
        // Moved into place, the bits of a finite half are a float 2^112 times too small, unless they are subnormal.
        const Bits half = hn::PromoteTo(kInts, load_words(source, count));
        const Bits size = hn::And(half, hn::Set(kInts, 0x7FFF));
        const Bits rebased =
            hn::ShiftLeft<13>(size) +
            hn::IfThenElse(size < hn::Set(kInts, 0x7C00), hn::Set(kInts, 112 << 23), hn::Set(kInts, 224 << 23));
        const Bits tiny = as_bits(hn::ConvertTo(kFloats, size) * hn::Set(kFloats, 0x1p-24F));
        store_bytes(hn::Or(hn::IfThenElse(size < hn::Set(kInts, 0x400), tiny, rebased),
                           hn::ShiftLeft<31>(hn::ShiftRight<15>(half))),
                    4 * count, target);
      });
}

template <bool kHigh>
void bytes_of_words(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                    const PointwiseParameters& /*parameters*/) {
  for_each_lanes(a, a, output, rows, columns,
                 [&](const byte* source, const byte*, byte* target, ptrdiff_t count) TERCEL_LAMBDA {
                   const auto words = load_words(source, count);
                   const auto low = hn::And(kHigh ? hn::ShiftRight<8>(words) : words, hn::Set(kHalfShorts, 0xFF));
                   store_bytes(hn::DemoteTo(hn::Rebind<std::uint8_t, decltype(kInts)>(), low), count, target);
                 });
}

// The total has 40 bits. Its top 24 and its low 16 are each exact as floats, so that adding them rounds just once.
void join_sums(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
               const PointwiseParameters& /*parameters*/) {
  for_each_lanes(a, b, output, rows, columns,
                 [&](const byte* low_sums, const byte* high_sums, byte* target, ptrdiff_t count) TERCEL_LAMBDA {
                   const Bits byte_mask = hn::Set(kInts, 0xFF);
                   const Bits low = load_lanes(low_sums, count);
                   const Bits high = load_lanes(high_sums, count) + hn::ShiftRight<8>(low);
                   const Bits bottom = hn::Or(hn::ShiftLeft<8>(hn::And(high, byte_mask)), hn::And(low, byte_mask));
                   store_bytes(hn::ConvertTo(kFloats, hn::ShiftRight<8>(high)) * hn::Set(kFloats, 0x1p16F) +
                                   hn::ConvertTo(kFloats, bottom),
                               4 * count, target);
                 });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
