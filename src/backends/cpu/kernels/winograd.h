// The data transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), over vectors of channels.
//
// A patch of input becomes B' d B, each of its points is multiplied by its own matrix of weights, and A' m A is the
// tile of output. Row k of B' is the product of (x - r) over all finite points r but the k-th, and row i of A' holds
// the i-th powers of the points. The transform of the weights, in weights/winograd.cc, has to match.
//
// F(2) interpolates at 0, 1, -1 and infinity. F(4) in floats uses 0, +-1/sqrt(2), +-sqrt(2) and infinity, whose powers
// stay nearer to 1, and so lose fewer bits, than those of the usual 1 and 2.
//
// In integers the result is exact. Both transformed operands fit 16 bits. Fractions are cleared, so that the tile comes
// out 4 times too large from F(2), and 576 = 9 * 64 times from F(4). Sums may wrap on the way: modulo 2^32 the 9 has an
// inverse, and only the factor of 4 or 64 takes bits from the range.
#pragma once

#include "backends/cpu/kernels/multiply.h"
#include "simd/lanes.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using Shorts = hn::Vec<decltype(kShorts)>;

constexpr float kRootHalf = 0.707106781F;
constexpr float kRootTwo = 1.41421356F;

TERCEL_INLINE Floats scaled_plus(float factor, Floats x, Floats y) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, y);
}

template <class Vector>
TERCEL_INLINE void spread_to_points(Vector (&d)[4]) {
  const Vector middle = d[1];
  d[0] = d[2] - d[0];
  d[1] = d[2] + middle;
  d[2] = d[2] - middle;
  d[3] = d[3] - middle;
}

template <class Vector>
TERCEL_INLINE void gather_from_points(Vector (&m)[4]) {
  m[0] = m[0] + m[1] + m[2];
  m[1] = m[1] - m[2] + m[3];
}

TERCEL_INLINE void spread_to_points(Floats (&d)[6]) {
  const Floats even_p = scaled_plus(-2, d[2], d[4]);
  const Floats odd_p = scaled_plus(-2, d[1], d[3]);
  const Floats even_q = scaled_plus(-0.5F, d[2], d[4]);
  const Floats odd_q = scaled_plus(-0.5F, d[1], d[3]);
  d[0] = scaled_plus(-2.5F, d[2], d[0] + d[4]);
  d[5] = scaled_plus(-2.5F, d[3], d[1] + d[5]);
  d[1] = scaled_plus(kRootHalf, odd_p, even_p);
  d[2] = scaled_plus(-kRootHalf, odd_p, even_p);
  d[3] = scaled_plus(kRootTwo, odd_q, even_q);
  d[4] = scaled_plus(-kRootTwo, odd_q, even_q);
}

TERCEL_INLINE void gather_from_points(Floats (&m)[6]) {
  const Floats sum_p = m[1] + m[2];
  const Floats difference_p = m[1] - m[2];
  const Floats sum_q = m[3] + m[4];
  const Floats difference_q = m[3] - m[4];
  m[0] = m[0] + sum_p + sum_q;
  m[1] = scaled_plus(kRootHalf, difference_p, hn::Set(kFloats, kRootTwo) * difference_q);
  m[2] = scaled_plus(0.5F, sum_p, sum_q + sum_q);
  m[3] = scaled_plus(kRootHalf / 2, difference_p, scaled_plus(2 * kRootTwo, difference_q, m[5]));
}

// At 0, +-1, +-2 and infinity.
TERCEL_INLINE void spread_to_points(Shorts (&d)[6]) {
  const Shorts even_1 = d[4] - hn::ShiftLeft<2>(d[2]);
  const Shorts odd_1 = d[3] - hn::ShiftLeft<2>(d[1]);
  const Shorts even_2 = d[4] - d[2];
  const Shorts odd = d[3] - d[1];
  d[0] = hn::ShiftLeft<2>(d[0] - d[2]) + even_2;
  d[5] = d[5] - d[3] - hn::ShiftLeft<2>(odd);
  d[1] = even_1 + odd_1;
  d[2] = even_1 - odd_1;
  d[3] = even_2 + (odd + odd);
  d[4] = even_2 - (odd + odd);
}

// The points +-1 and infinity lack a factor of 4, which would not fit their weights.
TERCEL_INLINE void gather_from_points(Bits (&m)[6]) {
  const Bits sum_1 = hn::ShiftLeft<2>(m[1] + m[2]);
  const Bits difference_1 = hn::ShiftLeft<2>(m[1] - m[2]);
  const Bits sum_2 = m[3] + m[4];
  const Bits difference_2 = hn::ShiftLeft<1>(m[3] - m[4]);
  m[0] = m[0] + sum_1 + sum_2;
  m[1] = difference_1 + difference_2;
  m[2] = sum_1 + hn::ShiftLeft<2>(sum_2);
  m[3] = difference_1 + hn::ShiftLeft<2>(difference_2 + m[5]);
}

// `read(pixel)` gives a vector of channels. Points are numbered column by column.
template <int kSide, class Read, class Write>
TERCEL_INLINE void transform_patch(const byte* const* pixels, const Read& read, const Write& write) {
  using Vector = decltype(read(nullptr));
  Vector columns[kSide][kSide];
  for (int y = 0; y < kSide; ++y) {
    Vector line[kSide];
    TERCEL_UNROLL for (int x = 0; x < kSide; ++x) line[x] = read(pixels[y * kSide + x]);
    spread_to_points(line);
    TERCEL_UNROLL for (int x = 0; x < kSide; ++x) columns[x][y] = line[x];
  }
  for (int x = 0; x < kSide; ++x) {
    Vector column[kSide];
    TERCEL_UNROLL for (int y = 0; y < kSide; ++y) column[y] = columns[x][y];
    spread_to_points(column);
    TERCEL_UNROLL for (int y = 0; y < kSide; ++y) write(as_bits(column[y]));
  }
}

template <Arithmetic kArithmetic, int kSize>
void winograd_input(const byte* const* pixels, ptrdiff_t channels, byte* points, ptrdiff_t point_stride) {
  constexpr ptrdiff_t kElement = 4 / cpu::elements_per_lane(kArithmetic);
  for_each_vector<Prefix>(kElement * channels, [&]<class Access>(ptrdiff_t offset, Access access) TERCEL_LAMBDA {
    const auto read = [&](const byte* pixel) TERCEL_LAMBDA {
      const hn::Rebind<Activation, decltype(kShorts)> half;
      if constexpr (kArithmetic == Arithmetic::kFloat) {
        return as_floats(access.get(pixel + offset));
      } else if constexpr (std::is_same_v<Access, Whole>) {
        return hn::PromoteTo(kShorts, hn::LoadU(half, reinterpret_cast<const Activation*>(pixel) + offset / 2));
      } else {
        return hn::PromoteTo(
            kShorts, hn::LowerHalf(half, hn::BitCast(kActivations, load_first(pixel + offset / 2, access.count / 2))));
      }
    };
    byte* target = points + offset;
    transform_patch<kSize + 2>(pixels, read, [&](Bits point) TERCEL_LAMBDA {
      store(point, target);
      target += point_stride;
    });
  });
}

// Stores one row of a tile, for the vector of channels that starts at `channel`.
template <int kSize, class Sum, class Access>
TERCEL_INLINE void finish_tile_row(const Sum (&sums)[kSize + 2], const cpu::WinogradTile& tile, ptrdiff_t row,
                                   ptrdiff_t channel, Access access) {
  const Finish& finish = tile.finish;
  const Bits bias = load(tile.bias + 4 * channel);
  Floats results[kSize];
  TERCEL_UNROLL for (int x = 0; x < kSize; ++x) {
    if constexpr (std::is_same_v<Sum, Floats>) {
      results[x] = sums[x] + as_floats(bias);
    } else {
      constexpr std::int32_t kInverseOfNine = 954437177;
      const Bits sum =
          kSize == 2 ? hn::ShiftRight<2>(sums[x]) : hn::ShiftRight<6>(sums[x] * hn::Set(kInts, kInverseOfNine));
      results[x] = hn::ConvertTo(kFloats, sum + bias) * hn::LoadU(kFloats, tile.multipliers + channel);
    }
  }
  if (!std::is_same_v<Sum, Floats> && finish.kind == Finish::Kind::kActivations) {
    const auto part = [&](int x) TERCEL_LAMBDA { return round_to_int(results[x % kSize]); };
    alignas(kVectorBytes) byte buffer[kVectorBytes];
    store(
        clamp_activations(narrow(part(0), part(1), part(2), part(3), finish.zero_point), finish.lowest, finish.highest),
        buffer);
    TERCEL_UNROLL for (int x = 0; x < kSize; ++x) {
      if (x >= tile.columns) break;
      copy_few<kLanes>(buffer + x * kLanes, tile.output.data + row + x * tile.output.column_stride + channel,
                       std::is_same_v<Access, Whole> ? kLanes : tile.channels - channel);
    }
    return;
  }
  const auto for_each_inside = [&](const auto& body) TERCEL_LAMBDA {
    TERCEL_UNROLL for (int x = 0; x < kSize; ++x) {
      if (x < tile.columns) body(results[x], row + x * tile.output.column_stride + 4 * channel);
    }
  };
  if (tile.addend != nullptr)
    for_each_inside([&](Floats& result, ptrdiff_t place)
                        TERCEL_LAMBDA { result += as_floats(access.get(tile.addend + place)); });
  activate(finish, [&](const auto& body)
                       TERCEL_LAMBDA { TERCEL_UNROLL for (Floats& result : results) body(result, 4 * channel); });
  for_each_inside([&](Floats result, ptrdiff_t place)
                      TERCEL_LAMBDA { access.put(as_bits(result), tile.output.data + place); });
}

template <Arithmetic kArithmetic, int kSize>
void winograd_output(const byte* points, ptrdiff_t point_stride, const cpu::WinogradTile& given) {
  using Sum = SumOf<kArithmetic>;
  constexpr int kSide = kSize + 2;
  const cpu::WinogradTile tile = given;  // a copy, which stores cannot alias
  for_each_vector<Prefix>(4 * tile.channels, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    Sum lines[kSize][kSide];
    const byte* source = points + offset;
    for (int x = 0; x < kSide; ++x) {
      Sum column[kSide];
      TERCEL_UNROLL for (int y = 0; y < kSide; ++y, source += point_stride) column[y] =
          hn::BitCast(hn::DFromV<Sum>(), load(source));
      gather_from_points(column);
      TERCEL_UNROLL for (int y = 0; y < kSize; ++y) lines[y][x] = column[y];
    }
    for (int y = 0; y < tile.rows; ++y) {
      Sum line[kSide];
      TERCEL_UNROLL for (int x = 0; x < kSide; ++x) line[x] = lines[y][x];
      gather_from_points(line);
      finish_tile_row<kSize>(line, tile, y * tile.output.row_stride, offset / 4, access);
    }
  });
}

template <Arithmetic kArithmetic, int kSize>
consteval cpu::WinogradKernel winograd_kernel() {
  if constexpr (kArithmetic == Arithmetic::kFloat || kHasPairs) {
    return {kArithmetic, kSize, winograd_input<kArithmetic, kSize>, winograd_output<kArithmetic, kSize>};
  }
  return {};
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
