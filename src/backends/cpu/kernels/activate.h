// The activations that kernels apply to floats as they store them.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/lanes.h"

namespace tercel::TERCEL_VARIANT {
namespace {

// `for_each(body)` calls `body(result, offset)` for each vector, with the offset in bytes of its channels. `access` is
// how their lanes are laid out.
template <class ForEach, class Access = Whole>
TERCEL_INLINE void activate(const cpu::Finish& finish, const ForEach& for_each, Access access = {}) {
  if (finish.low != -kInfinity)
    for_each([low = hn::Set(kFloats, finish.low)](Floats& x, ptrdiff_t) TERCEL_LAMBDA { x = greatest(low, x); });
  if (finish.high != kInfinity)
    for_each([high = hn::Set(kFloats, finish.high)](Floats& x, ptrdiff_t) TERCEL_LAMBDA { x = least(high, x); });
  if (const auto* slopes = reinterpret_cast<const byte*>(finish.slopes)) {
    for_each([&](Floats& x, ptrdiff_t offset)
                 TERCEL_LAMBDA { x = VectorMath::apply<Binary::kPRelu>(x, as_floats(access.get(slopes + offset))); });
  }
  if (finish.hard_swish) {
    for_each([](Floats& x, ptrdiff_t) TERCEL_LAMBDA {
      const Floats gate = hn::MulAdd(x, hn::Set(kFloats, 1.F / 6), hn::Set(kFloats, 0.5F));
      x *= VectorMath::clip(gate, hn::Zero(kFloats), hn::Set(kFloats, 1.F));
    });
  }
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
