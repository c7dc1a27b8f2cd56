// Elementwise kernels, over a block of rows. They give the reference's bits (base/math.h, graph/quantization.h).
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/lanes.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::ByteScale;
using cpu::PointwiseParameters;

// Calls `body(a, b, output, access)` for each vector of bytes. An operand of floats, or one with just one element to a
// row, moves on by its own column stride.
template <class Last = Part, class Body>
TERCEL_INLINE void for_each_place(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
                                  const Body& body) {
  for (ptrdiff_t row = 0; row < rows;
       ++row, a.data += a.row_stride, b.data += b.row_stride, output.data += output.row_stride) {
    const byte* next_a = a.data;
    const byte* next_b = b.data;
    byte* next_output = output.data;
    for_each_vector<Last>(columns, [&](ptrdiff_t, auto access) TERCEL_LAMBDA {
      body(next_a, next_b, next_output, access);
      next_a += a.column_stride * kVectorBytes;
      next_b += b.column_stride * kVectorBytes;
      next_output += output.column_stride * kVectorBytes;
    });
  }
}

// Calls `body` with the access to quarter number `index` of the floats that match a vector of bytes, if it has any.
template <class Body>
TERCEL_INLINE void with_quarter(Whole /*bytes*/, int /*index*/, const Body& body) {
  body(Whole{});
}
template <class Body>
TERCEL_INLINE void with_quarter(Prefix bytes, int index, const Body& body) {
  const ptrdiff_t count = bytes.count - index * kLanes;
  if (count >= kLanes) {
    body(Whole{});
  } else if (count > 0) {
    body(Prefix{4 * count});
  }
}

TERCEL_INLINE Bits flipped(Bits bytes, const ByteScale& scale) {
  return hn::Xor(bytes, as_bits(hn::Set(kBytes, static_cast<std::uint8_t>(scale.flip))));
}

TERCEL_INLINE Floats to_real(Bits widened, const ByteScale& scale) {
  return hn::ConvertTo(kFloats, widened - hn::Set(kInts, scale.zero_point)) * hn::Set(kFloats, scale.scale);
}

// NaN becomes the lower bound.
TERCEL_INLINE Floats within(Floats x, float limit) {
  return least(greatest(x, hn::Set(kFloats, -limit)), hn::Set(kFloats, limit));
}

// Real numbers in units of a scale, rounded as the reference rounds them and held within a power of two.
class Stepper {
 public:
  Stepper(const PointwiseParameters& parameters, float limit)
      : scale_(parameters.output.scale),
        reciprocal_(1 / scale_),
        limit_(limit),
        divides_(parameters.divide),
        corrects_(HWY_NATIVE_FMA && divides_ && scale_ > 0x1p-60F && scale_ < 0x1p60F) {}

  TERCEL_INLINE Bits operator()(Floats real) const {
    const Floats scale = hn::Set(kFloats, scale_);
    const Floats reciprocal = hn::Set(kFloats, reciprocal_);
    if (!corrects_) return round_to_int(within(divides_ ? real / scale : real * reciprocal, limit_));
    // One correction by the remainder gives exactly the rounded quotient, much sooner than a division.
    real = within(real, limit_ * scale_);
    const Floats estimate = real * reciprocal;
    return round_to_int(hn::MulAdd(hn::NegMulAdd(estimate, scale, real), reciprocal, estimate));
  }

 private:
  float scale_;
  float reciprocal_;
  float limit_;
  bool divides_;
  bool corrects_;
};

#ifdef TERCEL_HAS_SCALING
// Wide vectors divide slowly, so two share a division. The polynomial is 2^f on [0, 1], good to 1e-7.
void quick_swish(ConstBlock a, Block output, ptrdiff_t rows, ptrdiff_t columns, float alpha) {
  static constexpr int kCount = 8;
  for_each_group<kCount>(
      a, output, rows, 4 * columns, [&](const auto& sources, const auto& targets, auto access) TERCEL_LAMBDA {
        Floats x[kCount];
        Floats powers[kCount];
        Floats sums[kCount];
        const auto for_each = [](const auto& body)
                                  TERCEL_LAMBDA { TERCEL_UNROLL for (int i = 0; i < kCount; ++i) body(i); };
        for_each([&](int i) TERCEL_LAMBDA {
          x[i] = as_floats(access.get(sources[i]));
          powers[i] = least(x[i] * hn::Set(kFloats, alpha * -1.44269504F), hn::Set(kFloats, 60.F));
          sums[i] = hn::Set(kFloats, 0.00187757667F);
        });
        for_each([&](int i) TERCEL_LAMBDA {
          TERCEL_UNROLL for (const float term :
                             {0.00898934009F, 0.0558263180F, 0.240153617F, 0.693153073F, 0.999999925F}) sums[i] =
              hn::MulAdd(sums[i], fraction(powers[i]), hn::Set(kFloats, term));
          sums[i] = times_power_of_two(sums[i], powers[i]) + hn::Set(kFloats, 1.F);
        });
        for_each([&](int i) TERCEL_LAMBDA {
          access.put(as_bits(x[i] * (hn::Set(kFloats, 1.F) / (sums[i & ~1] * sums[i | 1]) * sums[i ^ 1])), targets[i]);
        });
      });
}
#endif

template <Unary kKind, bool kFused>
void unary(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
           const PointwiseParameters& parameters) {
#ifdef TERCEL_HAS_SCALING
  if constexpr (kFused && kKind == Unary::kSwish) {
    quick_swish(a, output, rows, columns, parameters.function.alpha);
    return;
  }
#endif
  if constexpr (is_transcendental(kKind)) {
    using Lanes = GroupLanes<kFused>;
    const FloatGroup alpha = Lanes::set(parameters.function.alpha);
    const FloatGroup beta = Lanes::set(parameters.function.beta);
    transform_groups(a, output, rows, columns, [&](const FloatGroup& x) TERCEL_LAMBDA {
      return Math<Lanes>::template apply<kKind>(x, alpha, beta);
    });
  } else {
    const Floats alpha = hn::Set(kFloats, parameters.function.alpha);
    const Floats beta = hn::Set(kFloats, parameters.function.beta);
    for (ptrdiff_t row = 0; row < rows; ++row, a.data += a.row_stride, output.data += output.row_stride) {
      for_each_vector<Part, 2>(4 * columns, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
        access.put(as_bits(VectorMath::apply<kKind>(as_floats(access.get(a.data + offset)), alpha, beta)),
                   output.data + offset);
      });
    }
  }
}

template <Binary kKind>
void binary(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
            const PointwiseParameters& /*parameters*/) {
  const auto run = [&](bool a_is_one, bool b_is_one) TERCEL_LAMBDA {
    for (ptrdiff_t row = 0; row < rows;
         ++row, a.data += a.row_stride, b.data += b.row_stride, output.data += output.row_stride) {
      const Bits one_a = broadcast(a.data);
      const Bits one_b = broadcast(b.data);
      for_each_vector<Part, 2>(4 * columns, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
        const Bits x = a_is_one ? one_a : access.get(a.data + offset);
        const Bits y = b_is_one ? one_b : access.get(b.data + offset);
        access.put(as_bits(VectorMath::apply<kKind>(as_floats(x), as_floats(y))), output.data + offset);
      });
    }
  };
  if (a.column_stride == 0) {
    run(true, b.column_stride == 0);
  } else if (b.column_stride == 0) {
    run(false, true);
  } else {
    run(false, false);
  }
}

template <Binary kKind>
void binary_activations(ConstBlock a, ConstBlock b, Block output, ptrdiff_t rows, ptrdiff_t columns,
                        const PointwiseParameters& parameters) {
  const ByteScale a_scale = parameters.a;
  const ByteScale b_scale = parameters.b;
  const Floats reciprocal = hn::Set(kFloats, 1 / parameters.output.scale);
  const int zero_point = parameters.output.zero_point;
  const int lowest = parameters.lowest;
  const int highest = parameters.highest;
  const bool bounded = parameters.bounded;
  using Reals = std::array<Floats, 4>;
  const auto read = [&]<class Access>(const byte* source, bool one, const ByteScale& scale, Access access)
                        TERCEL_LAMBDA {
                          Reals reals;
                          if (HWY_UNLIKELY(one)) {
                            reals.fill(to_real(hn::Set(kInts, static_cast<Activation>(*source)), scale));
                            return reals;
                          }
                          TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
                            reals[i] = to_real(std::is_same_v<Access, Whole> ? load_widened(source + i * kLanes)
                                                                             : widen_quarter(access.get(source), i),
                                               scale);
                          }
                          return reals;
                        };
  const auto write = [&](const Reals& left, const Reals& right, byte* target, auto access) TERCEL_LAMBDA {
    Floats scaled[4];
    TERCEL_UNROLL for (int i = 0; i < 4; ++i) scaled[i] = VectorMath::apply<kKind>(left[i], right[i]) * reciprocal;
    if (HWY_UNLIKELY(!bounded)) {
      TERCEL_UNROLL for (Floats& x : scaled) x = within(x, 512);
    }
    Bits bytes = narrow(round_to_int(scaled[0]), round_to_int(scaled[1]), round_to_int(scaled[2]),
                        round_to_int(scaled[3]), zero_point);
    if (highest - lowest < 255) {
      bytes = clamp_activations(bytes, lowest, highest);
      asm volatile("");  // a branch is cheaper than doing it always
    }
    access.put(bytes, target);
  };
  if (kKind == Binary::kMul && b.row_stride == 0 && a.column_stride != 0 && rows > 1) {  // a gain for each channel
    constexpr ptrdiff_t kStrip = 16;
    for (ptrdiff_t top = 0; top < rows; top += kStrip) {
      for_each_vector(columns, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
        const Reals gains = read(b.data + offset * b.column_stride, b.column_stride == 0, b_scale, access);
        for (ptrdiff_t row = top; row < HWY_MIN(top + kStrip, rows); ++row) {
          write(read(a.data + row * a.row_stride + offset, false, a_scale, access), gains,
                output.data + row * output.row_stride + offset, access);
        }
      });
    }
    return;
  }
  for_each_place(a, b, output, rows, columns,
                 [&](const byte* left, const byte* right, byte* target, auto access) TERCEL_LAMBDA {
                   write(read(left, a.column_stride == 0, a_scale, access),
                         read(right, b.column_stride == 0, b_scale, access), target, access);
                 });
}

void quantize(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
              const PointwiseParameters& parameters) {
  const ByteScale scale = parameters.output;
  const Stepper steps_of(parameters, 512);
  for_each_place<Prefix>(
      a, {}, output, rows, columns, [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
        Bits steps[4];
        TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
          Floats real = hn::Zero(kFloats);
          with_quarter(access, i,
                       [&](auto quarter) TERCEL_LAMBDA { real = as_floats(quarter.get(source + i * kVectorBytes)); });
          steps[i] = steps_of(real);
        }
        access.put(flipped(narrow(steps[0], steps[1], steps[2], steps[3], scale.zero_point), scale), target);
      });
}

void dequantize(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                const PointwiseParameters& parameters) {
  const ByteScale scale = parameters.a;
  for_each_place<Prefix>(a, {}, output, rows, columns,
                         [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
                           const Bits bytes = flipped(access.get(source), scale);
                           TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
                             with_quarter(access, i, [&](auto quarter) TERCEL_LAMBDA {
                               quarter.put(as_bits(to_real(widen_quarter(bytes, i), scale)), target + i * kVectorBytes);
                             });
                           }
                         });
}

void clamp_bytes(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                 const PointwiseParameters& parameters) {
  const ByteScale before = parameters.a;
  const ByteScale after = parameters.output;
  const int lowest = parameters.lowest;
  const int highest = parameters.highest;
  for_each_place(
      a, {}, output, rows, columns, [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
        access.put(flipped(clamp_activations(flipped(access.get(source), before), lowest, highest), after), target);
      });
}

// A byte shuffle looks up 16 entries, and gives zero for an index with its top bit set. Stepping the index down by 16
// brings each row of the table into range in turn; the rows before it still answer, so rows are stored as differences.
void look_up(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
             const PointwiseParameters& parameters) {
  const auto* table = reinterpret_cast<const std::uint8_t*>(&parameters.table);
  Bytes differences[16];
  for (ptrdiff_t row = 0; row < 16; ++row) {
    differences[row] = hn::Xor(hn::LoadDup128(kBytes, table + 16 * row),
                               row % 8 == 0 ? hn::Zero(kBytes) : hn::LoadDup128(kBytes, table + 16 * (row - 1)));
  }
  for_each_place(a, {}, output, rows, columns,
                 [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
                   const Bytes bytes = hn::BitCast(kBytes, access.get(source));
                   Bytes index = hn::And(bytes, hn::Set(kBytes, 0x7F));
                   Bytes lower = hn::Zero(kBytes);
                   Bytes upper = hn::Zero(kBytes);
                   TERCEL_UNROLL for (int row = 0; row < 8; ++row, index -= hn::Set(kBytes, 16)) {
                     lower = hn::Xor(lower, shuffle_or_zero(differences[row], index));
                     upper = hn::Xor(upper, shuffle_or_zero(differences[row + 8], index));
                   }
                   access.put(as_bits(hn::IfThenElse(hn::TestBit(bytes, hn::Set(kBytes, 0x80)), upper, lower)), target);
                 });
}

#ifdef TERCEL_HAS_EXTRAS
void look_up_by_permutes(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
                         const PointwiseParameters& parameters) {
  Bits table[4];
  for (ptrdiff_t i = 0; i < 4; ++i)
    table[i] = load(reinterpret_cast<const byte*>(&parameters.table) + i * kVectorBytes);
  for_each_place(
      a, {}, output, rows, columns, [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
        const hn::ScalableTag<std::int8_t> tag;
        const Bits index = access.get(source);
        const auto half = [&](int first) TERCEL_LAMBDA {
          return hn::BitCast(tag, permute_bytes(table[first], table[first + 1], index));
        };
        access.put(as_bits(hn::IfThenElse(hn::BitCast(tag, index) < hn::Zero(tag), half(2), half(0))), target);
      });
}
#endif

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
