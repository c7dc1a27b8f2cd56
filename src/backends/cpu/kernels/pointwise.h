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

// `scaled` holds real numbers in units of the scale.
TERCEL_INLINE Bits to_activations(const Floats (&scaled)[4], int zero_point) {
  const auto rounded = [&](int i) TERCEL_LAMBDA {  // NaN becomes the lower bound
    return round_to_int(least(greatest(scaled[i], hn::Set(kFloats, -512.F)), hn::Set(kFloats, 512.F)));
  };
  return narrow(rounded(0), rounded(1), rounded(2), rounded(3), zero_point);
}

template <Unary kKind, bool kFused>
void unary(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
           const PointwiseParameters& parameters) {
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
  for_each_place(a, b, output, rows, columns,
                 [&]<class Access>(const byte* left, const byte* right, byte* target, Access access) TERCEL_LAMBDA {
                   const auto quarter = [&](const byte* source, ptrdiff_t stride, int index) TERCEL_LAMBDA {
                     if (stride == 0) return hn::Set(kInts, static_cast<Activation>(*source));
                     return std::is_same_v<Access, Whole> ? load_widened(source + index * kLanes)
                                                          : widen_quarter(access.get(source), index);
                   };
                   Floats scaled[4];
                   TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
                     scaled[i] = VectorMath::apply<kKind>(to_real(quarter(left, a.column_stride, i), a_scale),
                                                          to_real(quarter(right, b.column_stride, i), b_scale)) *
                                 reciprocal;
                   }
                   access.put(clamp_activations(to_activations(scaled, zero_point), lowest, highest), target);
                 });
}

void quantize(ConstBlock a, ConstBlock /*b*/, Block output, ptrdiff_t rows, ptrdiff_t columns,
              const PointwiseParameters& parameters) {
  const ByteScale scale = parameters.output;
  const bool divide = parameters.divide;
  const Floats factor = hn::Set(kFloats, divide ? scale.scale : 1 / scale.scale);
  for_each_place<Prefix>(
      a, {}, output, rows, columns, [&](const byte* source, const byte*, byte* target, auto access) TERCEL_LAMBDA {
        Floats scaled[4];
        TERCEL_UNROLL for (int i = 0; i < 4; ++i) {
          Floats real = hn::Zero(kFloats);
          with_quarter(access, i,
                       [&](auto quarter) TERCEL_LAMBDA { real = as_floats(quarter.get(source + i * kVectorBytes)); });
          scaled[i] = divide ? real / factor : real * factor;
        }
        access.put(flipped(to_activations(scaled, scale.zero_point), scale), target);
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

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
