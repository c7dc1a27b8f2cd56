// Reductions and softmax. Sums follow the order that base/math.h lays down, and give its bits.
#pragma once

#include "backends/cpu/kernels/pointwise.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::ReduceArguments;
using cpu::Reduction;

template <Reduction kKind>
constexpr float kNeutral = kKind == Reduction::kSum   ? 0
                           : kKind == Reduction::kMax ? -kInfinity
                                                      : kInfinity;

template <Reduction kKind>
TERCEL_INLINE Floats combine(Floats total, Floats x) {
  return kKind == Reduction::kSum ? total + x : kKind == Reduction::kMax ? greatest(x, total) : least(x, total);
}

// Reduces `length` rows of kVectors vectors, which `read(row, vector)` gives, to one.
template <Reduction kKind, int kVectors, class Read>
TERCEL_INLINE void reduce_rows(ptrdiff_t length, Floats (&totals)[kVectors], const Read& read) {
  TERCEL_UNROLL for (Floats& total : totals) total = hn::Set(kFloats, kNeutral<kKind>);
  for (ptrdiff_t start = 0; start < length; start += kSumRun) {
    Floats runs[kVectors];
    TERCEL_UNROLL for (Floats& run : runs) run = hn::Set(kFloats, kNeutral<kKind>);
    for (ptrdiff_t row = start; row < HWY_MIN(start + kSumRun, length); ++row) {
      TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) runs[v] = combine<kKind>(runs[v], read(row, v));
    }
    TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = combine<kKind>(totals[v], runs[v]);
  }
}

// Up to a vector of real numbers; lanes past `count` hold `fill`.
TERCEL_INLINE Floats read_real(const byte* source, ptrdiff_t count, const ByteScale* scale, float fill) {
  if (count >= kLanes) return scale == nullptr ? as_floats(load(source)) : to_real(load_widened(source), *scale);
  if (count <= 0) return hn::Set(kFloats, fill);
  const Floats some = scale == nullptr ? as_floats(load_first(source, 4 * count))
                                       : to_real(widen_quarter(load_first(source, count), 0), *scale);
  return hn::IfThenElse(hn::FirstN(kFloats, count), some, hn::Set(kFloats, fill));
}

template <Reduction kKind>
TERCEL_INLINE float reduce_line(const byte* line, ptrdiff_t length, const ByteScale* scale) {
  constexpr int kVectors = kPartialSums / kLanes;
  const ptrdiff_t size = scale == nullptr ? 4 : 1;
  Floats totals[kVectors];
  reduce_rows<kKind>((length + kPartialSums - 1) / kPartialSums, totals, [&](ptrdiff_t row, int v) TERCEL_LAMBDA {
    const ptrdiff_t first = row * kPartialSums + v * kLanes;
    return read_real(line + first * size, length - first, scale, kNeutral<kKind>);
  });
  alignas(kVectorBytes) float partial[kPartialSums];
  TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(totals[v], kFloats, partial + v * kLanes);
  float total = kNeutral<kKind>;
  for (ptrdiff_t i = 0; i < HWY_MIN(length, kPartialSums); ++i) {
    total = kKind == Reduction::kSum   ? total + partial[i]
            : kKind == Reduction::kMax ? HWY_MAX(partial[i], total)
                                       : HWY_MIN(partial[i], total);
  }
  return total;
}

template <Reduction kKind>
void reduce_dense(const ReduceArguments& arguments) {
  for (ptrdiff_t line = 0; line < arguments.lines; ++line) {
    reinterpret_cast<float*>(arguments.output)[line] =
        reduce_line<kKind>(arguments.input.data + line * arguments.input.row_stride, arguments.length,
                           arguments.scale) *
        arguments.factor;
  }
}

template <Reduction kKind>
void reduce_across(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  const auto reduce_some = [&]<int kVectors>(ptrdiff_t first, ptrdiff_t count, const ByteScale* scale) TERCEL_LAMBDA {
    const ptrdiff_t size = scale == nullptr ? 4 : 1;
    Floats totals[kVectors];
    reduce_rows<kKind>(arguments.length, totals, [&](ptrdiff_t row, int v) TERCEL_LAMBDA {
      return read_real(arguments.input.data + row * arguments.input.row_stride + (first + v * kLanes) * size, count,
                       scale, 0);
    });
    TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
      store_first(as_bits(totals[v] * hn::Set(kFloats, arguments.factor)), arguments.output + 4 * (first + v * kLanes),
                  4 * count);
    }
  };
  const auto reduce_all = [&](const ByteScale* scale) TERCEL_LAMBDA {
    ptrdiff_t first = 0;
    for (; first + 4 * kLanes <= arguments.lines; first += 4 * kLanes)
      reduce_some.template operator()<4>(first, kLanes, scale);
    for (; first + 2 * kLanes <= arguments.lines; first += 2 * kLanes)
      reduce_some.template operator()<2>(first, kLanes, scale);
    for (; first < arguments.lines; first += kLanes)
      reduce_some.template operator()<1>(first, HWY_MIN(kLanes, arguments.lines - first), scale);
  };
  if (arguments.scale == nullptr) {
    reduce_all(nullptr);
  } else {
    const ByteScale scale = *arguments.scale;
    reduce_all(&scale);
  }
}

void softmax_dense(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  for (ptrdiff_t line = 0; line < arguments.lines; ++line) {
    const byte* source = arguments.input.data + line * arguments.input.row_stride;
    byte* target = arguments.output + line * arguments.input.row_stride;
    const Floats highest = hn::Set(kFloats, reduce_line<Reduction::kMax>(source, arguments.length, nullptr));
    for_each_vector(4 * arguments.length, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
      access.put(as_bits(VectorMath::exp(as_floats(access.get(source + offset)) - highest)), target + offset);
    });
    const Floats factor = hn::Set(kFloats, 1 / reduce_line<Reduction::kSum>(target, arguments.length, nullptr));
    for_each_vector(4 * arguments.length, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
      access.put(as_bits(as_floats(access.get(target + offset)) * factor), target + offset);
    });
  }
}

void softmax_across(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  const ptrdiff_t stride = arguments.input.row_stride;
  for_each_vector(4 * arguments.lines, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    const auto read = [&](ptrdiff_t row, int)
                          TERCEL_LAMBDA { return as_floats(access.get(arguments.input.data + row * stride + offset)); };
    byte* target = arguments.output + offset;
    Floats highest[1];
    reduce_rows<Reduction::kMax>(arguments.length, highest, read);
    Floats total[1];
    reduce_rows<Reduction::kSum>(arguments.length, total, [&](ptrdiff_t row, int) TERCEL_LAMBDA {
      const Floats power = VectorMath::exp(read(row, 0) - highest[0]);
      access.put(as_bits(power), target + row * stride);
      return power;
    });
    const Floats factor = hn::Set(kFloats, 1.F) / total[0];
    for (ptrdiff_t row = 0; row < arguments.length; ++row)
      access.put(as_bits(as_floats(access.get(target + row * stride)) * factor), target + row * stride);
  });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
