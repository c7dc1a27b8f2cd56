// Pooling over NHWC pixels, a vector of channels at a time. Taps are taken in the reference's order.
#pragma once

#include <limits>

#include "backends/cpu/kernels/table.h"
#include "simd/vectors.h"

namespace tercel::TERCEL_VARIANT {
namespace {

struct FloatMaximum {
  static TERCEL_INLINE Bits start() { return as_bits(hn::Set(kFloats, -kInfinity)); }
  static TERCEL_INLINE Bits add(Bits best, Bits tap) { return as_bits(greatest(as_floats(tap), as_floats(best))); }
  static TERCEL_INLINE Bits finish(Bits best, float /*factor*/) { return best; }
};

struct ActivationMaximum {
  static constexpr Activation kLowest = std::numeric_limits<Activation>::lowest();
  static TERCEL_INLINE Bits start() { return as_bits(hn::Set(kActivations, kLowest)); }
  static TERCEL_INLINE Bits add(Bits best, Bits tap) {
    return as_bits(hn::Max(hn::BitCast(kActivations, best), hn::BitCast(kActivations, tap)));
  }
  static TERCEL_INLINE Bits finish(Bits best, float /*factor*/) { return best; }
};

struct FloatAverage {
  static TERCEL_INLINE Bits start() { return hn::Zero(kInts); }
  static TERCEL_INLINE Bits add(Bits sum, Bits tap) { return as_bits(as_floats(sum) + as_floats(tap)); }
  static TERCEL_INLINE Bits finish(Bits sum, float factor) {
    return as_bits(as_floats(sum) * hn::Set(kFloats, factor));
  }
};

// Several windows at once share the loop over taps, and hide each other's latency.
template <class Rule, int kWindows>
TERCEL_INLINE void pool_windows(const cpu::PoolArguments& arguments, ptrdiff_t first) {
  for_each_vector(arguments.bytes, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    Bits results[kWindows];
    TERCEL_UNROLL for (Bits& result : results) result = Rule::start();
    const byte* row = arguments.taps.data + first * arguments.window_stride + offset;
    for (ptrdiff_t y = 0; y < arguments.rows; ++y, row += arguments.taps.row_stride) {
      const byte* tap = row;
      for (ptrdiff_t x = 0; x < arguments.columns; ++x, tap += arguments.taps.column_stride) {
        TERCEL_UNROLL for (int w = 0; w < kWindows; ++w) results[w] =
            Rule::add(results[w], access.get(tap + w * arguments.window_stride));
      }
    }
    TERCEL_UNROLL for (int w = 0; w < kWindows; ++w) {
      access.put(Rule::finish(results[w], arguments.factor),
                 arguments.output + (first + w) * arguments.output_stride + offset);
    }
  });
}

template <class Rule>
void pool(const cpu::PoolArguments& given) {
  constexpr int kTogether = 4;
  const cpu::PoolArguments arguments = given;  // a copy, which stores cannot alias
  ptrdiff_t first = 0;
  for (; first + kTogether <= arguments.count; first += kTogether) pool_windows<Rule, kTogether>(arguments, first);
  for (; first < arguments.count; ++first) pool_windows<Rule, 1>(arguments, first);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
