// Reductions and softmax. Sums follow the order that base/math.h lays down, and give its bits.
#pragma once

#include "backends/cpu/kernels/pointwise.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::ReduceArguments;
using cpu::Reduction;

constexpr PointwiseParameters kNoParameters;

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

// Up to a vector of real numbers.
TERCEL_INLINE Floats read_real(const byte* source, ptrdiff_t count, const ByteScale* scale) {
  if (count >= kLanes) return scale == nullptr ? as_floats(load(source)) : to_real(load_widened(source), *scale);
  return scale == nullptr ? as_floats(load_first(source, 4 * count))
                          : to_real(widen_quarter(load_first(source, count), 0), *scale);
}

// Reduces `change(x)` for each x of a dense line. With kAnyOrder, a sum need not have the reference's bits.
template <Reduction kKind, bool kAnyOrder, class Change>
TERCEL_INLINE float reduce_line(const byte* line, ptrdiff_t length, const ByteScale* scale, const Change& change) {
  constexpr int kVectors = kPartialSums / kLanes;
  const ptrdiff_t size = scale == nullptr ? 4 : 1;
  Floats totals[kVectors];
  reduce_rows<kKind>((length + kPartialSums - 1) / kPartialSums, totals, [&](ptrdiff_t row, int v) TERCEL_LAMBDA {
    const ptrdiff_t first = row * kPartialSums + v * kLanes;
    const ptrdiff_t count = length - first;
    if (HWY_LIKELY(count >= kLanes)) return change(read_real(line + first * size, kLanes, scale));
    const Floats neutral = hn::Set(kFloats, kNeutral<kKind>);
    return count <= 0 ? neutral
                      : hn::IfThenElse(hn::FirstN(kFloats, count), change(read_real(line + first * size, count, scale)),
                                       neutral);
  });
  if constexpr (kAnyOrder || kKind != Reduction::kSum) {
    TERCEL_UNROLL for (int v = 1; v < kVectors; ++v) totals[0] = combine<kKind>(totals[0], totals[v]);
    return hn::GetLane(kKind == Reduction::kSum   ? hn::SumOfLanes(kFloats, totals[0])
                       : kKind == Reduction::kMax ? hn::MaxOfLanes(kFloats, totals[0])
                                                  : hn::MinOfLanes(kFloats, totals[0]));
  }
  alignas(kVectorBytes) float partial[kPartialSums];
  TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(totals[v], kFloats, partial + v * kLanes);
  float total = 0;
  for (ptrdiff_t i = 0; i < HWY_MIN(length, kPartialSums); ++i) total += partial[i];
  return total;
}

template <Reduction kKind, bool kAnyOrder = false>
TERCEL_INLINE float reduce_line(const byte* line, ptrdiff_t length, const ByteScale* scale) {
  return reduce_line<kKind, kAnyOrder>(line, length, scale, [](Floats x) TERCEL_LAMBDA { return x; });
}

TERCEL_INLINE Floats squared(Floats x) { return x * x; }

template <Reduction kKind>
void reduce_dense(const ReduceArguments& arguments) {
  for (ptrdiff_t line = 0; line < arguments.lines; ++line) {
    reinterpret_cast<float*>(arguments.output)[line] =
        reduce_line<kKind>(arguments.input.data + line * arguments.input.row_stride, arguments.length,
                           arguments.scale) *
        arguments.factor;
  }
}

// Calls `body.operator()<kVectors>(first, count, scale)` for some vectors of `count` lines each, until all are covered.
template <class Body>
TERCEL_INLINE void for_each_strip(const ReduceArguments& arguments, const Body& body) {
  const auto cover_all = [&](const ByteScale* scale) TERCEL_LAMBDA {
    ptrdiff_t first = 0;
    for (; first + 4 * kLanes <= arguments.lines; first += 4 * kLanes)
      body.template operator()<4>(first, kLanes, scale);
    for (; first + 2 * kLanes <= arguments.lines; first += 2 * kLanes)
      body.template operator()<2>(first, kLanes, scale);
    for (; first < arguments.lines; first += kLanes)
      body.template operator()<1>(first, HWY_MIN(kLanes, arguments.lines - first), scale);
  };
  if (arguments.scale == nullptr) {
    cover_all(nullptr);
  } else {
    const ByteScale scale = *arguments.scale;
    cover_all(&scale);
  }
}

TERCEL_INLINE Floats read_across(const ReduceArguments& arguments, ptrdiff_t row, ptrdiff_t line, ptrdiff_t count,
                                 const ByteScale* scale) {
  return read_real(arguments.input.data + row * arguments.input.row_stride + line * (scale == nullptr ? 4 : 1), count,
                   scale);
}

template <Reduction kKind, bool kDeviations>
void reduce_across(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  for_each_strip(arguments, [&]<int kVectors>(ptrdiff_t first, ptrdiff_t count, const ByteScale* scale) TERCEL_LAMBDA {
    Floats totals[kVectors];
    Floats means[kVectors];
    TERCEL_UNROLL for (int v = 0; v < kVectors && kDeviations; ++v) means[v] =
        read_real(reinterpret_cast<const byte*>(arguments.means + first + v * kLanes), count, nullptr);
    reduce_rows<kKind>(arguments.length, totals, [&](ptrdiff_t row, int v) TERCEL_LAMBDA {
      const Floats x = read_across(arguments, row, first + v * kLanes, count, scale);
      return kDeviations ? squared(x - means[v]) : x;
    });
    TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
      store_range(as_bits(totals[v] * hn::Set(kFloats, arguments.factor)), 0, 4 * count,
                  arguments.output + 4 * (first + v * kLanes));
    }
  });
}

// For lines short enough for a byte to hold a position.
template <bool kGreatest>
void arg_extreme_bytes(const ReduceArguments& arguments) {
  for_each_vector<Prefix>(arguments.lines, [&]<class Access>(ptrdiff_t first, Access access) TERCEL_LAMBDA {
    const auto read = [&](ptrdiff_t row) TERCEL_LAMBDA {
      return hn::BitCast(kActivations, access.get(arguments.input.data + row * arguments.input.row_stride + first));
    };
    auto records = read(0);
    auto positions = hn::Zero(kActivations);
    auto position = positions;
    for (ptrdiff_t row = 1; row < arguments.length; ++row) {
      const auto best = kGreatest ? hn::Max(records, read(row)) : hn::Min(records, read(row));
      position += hn::Set(kActivations, 1);
      positions = hn::IfThenElse(best == records, positions, position);
      records = best;
    }
    alignas(kVectorBytes) std::uint8_t numbers[kVectorBytes];
    hn::Store(hn::BitCast(kBytes, positions), kBytes, numbers);
    auto* const output = reinterpret_cast<std::int64_t*>(arguments.output) + first;
    const ptrdiff_t count = std::is_same_v<Access, Whole> ? kVectorBytes : arguments.lines - first;
    for (ptrdiff_t i = 0; i < count; ++i) output[i] = numbers[i];
  });
}

// The first of equals wins.
template <bool kGreatest>
void arg_extreme_across(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  if (arguments.scale != nullptr && arguments.length <= 256) {
    arg_extreme_bytes<kGreatest>(arguments);
    return;
  }
  constexpr ByteScale kAsStored;
  for_each_strip(arguments, [&]<int kVectors>(ptrdiff_t first, ptrdiff_t count, const ByteScale* scale) TERCEL_LAMBDA {
    const auto read = [&](ptrdiff_t row, int v) TERCEL_LAMBDA {
      return read_across(arguments, row, first + v * kLanes, count, scale == nullptr ? nullptr : &kAsStored);
    };
    Floats records[kVectors];
    Bits positions[kVectors];
    TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
      records[v] = read(0, v);
      positions[v] = hn::Zero(kInts);
    }
    for (std::int32_t row = 1; row < arguments.length; ++row) {
      TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Floats x = read(row, v);
        positions[v] = hn::IfThenElse(hn::RebindMask(kInts, kGreatest ? x > records[v] : x < records[v]),
                                      hn::Set(kInts, row), positions[v]);
        records[v] = kGreatest ? greatest(x, records[v]) : least(x, records[v]);
      }
    }
    alignas(kVectorBytes) std::int32_t narrow_positions[kVectors * kLanes];
    TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) hn::Store(positions[v], kInts, narrow_positions + v * kLanes);
    for (ptrdiff_t i = 0; i < kVectors * count; ++i)
      reinterpret_cast<std::int64_t*>(arguments.output)[first + i] = narrow_positions[i];
  });
}

// target = function(source) for one line of floats.
template <class Function>
TERCEL_INLINE void transform_line(const byte* source, byte* target, ptrdiff_t length, const Function& function) {
  for_each_vector<Part, 2>(4 * length, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    access.put(as_bits(function(as_floats(access.get(source + offset)))), target + offset);
  });
}

// Calls `body(source, target, lines)` for a few dense lines at a time. They go through each pass together, so that
// one's sums need not wait for another's.
constexpr ptrdiff_t kFewLines = 8;
template <class Body>
TERCEL_INLINE void for_few_lines(const ReduceArguments& arguments, const Body& body) {
  for (ptrdiff_t first = 0; first < arguments.lines; first += kFewLines) {
    body(arguments.input.data + first * arguments.input.row_stride,
         arguments.output + first * arguments.input.row_stride, HWY_MIN(kFewLines, arguments.lines - first));
  }
}

template <bool kAnyOrder>
void normalize_dense(const ReduceArguments& given) {
  const ReduceArguments arguments = given;
  const ptrdiff_t stride = arguments.input.row_stride;
  for_few_lines(arguments, [&](const byte* source, byte* target, ptrdiff_t lines) TERCEL_LAMBDA {
    float means[kFewLines];
    float factors[kFewLines];
    for (ptrdiff_t i = 0; i < lines; ++i)
      means[i] =
          reduce_line<Reduction::kSum, kAnyOrder>(source + i * stride, arguments.length, nullptr) * arguments.factor;
    for (ptrdiff_t i = 0; i < lines; ++i) {
      const float deviations = reduce_line<Reduction::kSum, kAnyOrder>(
          source + i * stride, arguments.length, nullptr,
          [&](Floats x) TERCEL_LAMBDA { return squared(x - hn::Set(kFloats, means[i])); });
      factors[i] = 1 / __builtin_sqrtf(deviations * arguments.factor + arguments.epsilon);
    }
    for (ptrdiff_t i = 0; i < lines; ++i) {
      transform_line(source + i * stride, target + i * stride, arguments.length, [&](Floats x) TERCEL_LAMBDA {
        return (x - hn::Set(kFloats, means[i])) * hn::Set(kFloats, factors[i]);
      });
    }
  });
}

// `exponentiate(block, count)` works in place on numbers that are at most 0.
template <bool kAnyOrder, class Exponentiate>
TERCEL_INLINE void softmax_lines(const ReduceArguments arguments, const Exponentiate& exponentiate) {
  const ptrdiff_t stride = arguments.input.row_stride;
  for_few_lines(arguments, [&](const byte* source, byte* target, ptrdiff_t lines) TERCEL_LAMBDA {
    float numbers[kFewLines];
    for (ptrdiff_t i = 0; i < lines; ++i)
      numbers[i] = reduce_line<Reduction::kMax>(source + i * stride, arguments.length, nullptr);
    for (ptrdiff_t i = 0; i < lines; ++i) {
      transform_line(source + i * stride, target + i * stride, arguments.length,
                     [highest = hn::Set(kFloats, numbers[i])](Floats x) TERCEL_LAMBDA { return x - highest; });
    }
    exponentiate(Block{target}, lines * arguments.length);
    for (ptrdiff_t i = 0; i < lines; ++i)
      numbers[i] = 1 / reduce_line<Reduction::kSum, kAnyOrder>(target + i * stride, arguments.length, nullptr);
    for (ptrdiff_t i = 0; i < lines; ++i) {
      transform_line(target + i * stride, target + i * stride, arguments.length,
                     [factor = hn::Set(kFloats, numbers[i])](Floats x) TERCEL_LAMBDA { return x * factor; });
    }
  });
}

void softmax_dense(const ReduceArguments& arguments) {
  softmax_lines<false>(arguments, [](Block block, ptrdiff_t count) {
    unary<Unary::kExp, false>(block, {}, block, 1, count, kNoParameters);
  });
}

// Below 2^-100 the result is zero, which keeps subnormal numbers out of the product that follows in attention.
void softmax_fused(const ReduceArguments& arguments) {
  using Lanes = GroupLanes<true>;
  softmax_lines<true>(arguments, [](Block block, ptrdiff_t count) {
    transform_groups(block, block, 1, count, [](const FloatGroup& x) TERCEL_LAMBDA {
      return Math<Lanes>::exp2_within_range(Lanes::max(Lanes::set(-100), x * Lanes::set(1.44269504F))) -
             Lanes::set(0x1p-100F);
    });
  });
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
