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

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
