// From pixel values to the numbers that an input stores.
#pragma once

#include "image/kernels/rows.h"

namespace tercel::TERCEL_VARIANT {
namespace {

// Fills `bytes` bytes with the vectors that `next` gives.
template <class Next>
TERCEL_INLINE void fill_with(void* target, ptrdiff_t bytes, const Next& next) {
  auto* place = static_cast<byte*>(target);
  for (; bytes >= kVectorBytes; bytes -= kVectorBytes, place += kVectorBytes) store(next(), place);
  if (bytes > 0) store_range(next(), 0, bytes, place);
}

void normalize(const uint8_t* source, const pixels::Normalization& numbers, float* target, ptrdiff_t count) {
  static_assert(kLanes + 2 <= pixels::Normalization::kLength);
  constexpr hn::Rebind<uint8_t, decltype(kInts)> kQuarterBytes;
  const bool divides = numbers.divides;
  ptrdiff_t phase = 0;
  fill_with(target, count * 4, [&]() TERCEL_LAMBDA {
    const Floats pixels = hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(kQuarterBytes, source)));
    Floats real = pixels - hn::LoadU(kFloats, numbers.mean + phase);
    if (divides) real = real / hn::LoadU(kFloats, numbers.std + phase);
    source += kLanes;
    phase += kLanes % 3;
    phase -= phase >= 3 ? 3 : 0;
    return as_bits(real);
  });
}

void add_offset(const uint8_t* source, uint8_t offset, uint8_t* target, ptrdiff_t count) {
  fill_with(target, count, [&]() TERCEL_LAMBDA {
    const Bytes sums = hn::LoadU(kBytes, source) + hn::Set(kBytes, offset);
    source += kVectorBytes;
    return as_bits(sums);
  });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
