// Pooling over NHWC pixels, a vector of channels at a time. Taps are taken in the reference's order.
#pragma once

#include <limits>

#include "backends/cpu/kernels/table.h"
#include "simd/access.h"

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

template <class Rule>
void pool(const cpu::PoolArguments& given) {
  const cpu::PoolArguments arguments = given;  // a copy, which stores cannot alias
  const auto reduce = [&](const auto& sources, const auto& targets, auto access) TERCEL_LAMBDA {
    Bits results[kTogether];
    TERCEL_UNROLL for (Bits& result : results) result = Rule::start();
    for (ptrdiff_t y = 0, row = 0; y < arguments.rows; ++y, row += arguments.taps.row_stride) {
      for (ptrdiff_t x = 0, tap = row; x < arguments.columns; ++x, tap += arguments.taps.column_stride) {
        TERCEL_UNROLL for (int i = 0; i < kTogether; ++i) results[i] =
            Rule::add(results[i], access.get(sources[i] + tap));
      }
    }
    TERCEL_UNROLL for (int i = 0; i < kTogether; ++i)
        access.put(Rule::finish(results[i], arguments.factor), targets[i]);
  };
  for_each_group({arguments.taps.data, arguments.window_stride}, {arguments.output, arguments.output_stride},
                 arguments.count, arguments.bytes, reduce);
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
