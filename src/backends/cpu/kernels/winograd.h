// The data transforms of Winograd's F(2x2, 3x3) and F(4x4, 3x3), over vectors of channels.
//
// A patch of input becomes B' d B, each of its points is multiplied by its own matrix of weights, and A' m A is the
// tile of output. F(2) interpolates at 0, 1, -1 and infinity. F(4) uses 0, +-p, +-q and infinity with p = 1/sqrt(2) and
// q = sqrt(2), whose powers stay nearer to 1, and so lose fewer bits, than those of the usual 1 and 2.
// The transform of the weights, in weights/winograd.cc, has to match.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/vectors.h"

namespace tercel::TERCEL_VARIANT {
namespace {

constexpr float kRootHalf = 0.707106781F;
constexpr float kRootTwo = 1.41421356F;

TERCEL_INLINE Floats scaled_plus(float factor, Floats x, Floats y) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, y);
}

// Row k of B' is the product of (x - r) over all finite points r but the k-th.
template <int kSize>
TERCEL_INLINE void transform_line(Floats (&d)[kSize + 2]) {
  if constexpr (kSize == 2) {
    const Floats middle = d[1];
    d[0] = d[2] - d[0];
    d[1] = d[2] + middle;
    d[2] = d[2] - middle;
    d[3] = d[3] - middle;
  } else {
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
}

// Row i of A' holds the i-th powers of the points.
template <int kSize>
TERCEL_INLINE void interpolate_line(Floats (&m)[kSize + 2]) {
  const Floats sum_p = m[1] + m[2];
  const Floats difference_p = m[1] - m[2];
  if constexpr (kSize == 2) {
    m[0] = m[0] + sum_p;
    m[1] = difference_p + m[3];
  } else {
    const Floats sum_q = m[3] + m[4];
    const Floats difference_q = m[3] - m[4];
    m[0] = m[0] + sum_p + sum_q;
    m[1] = scaled_plus(kRootHalf, difference_p, hn::Set(kFloats, kRootTwo) * difference_q);
    m[2] = scaled_plus(0.5F, sum_p, sum_q + sum_q);
    m[3] = scaled_plus(kRootHalf / 2, difference_p, scaled_plus(2 * kRootTwo, difference_q, m[5]));
  }
}

template <int kSize>
void winograd_input(const byte* const* pixels, ptrdiff_t channels, byte* points, ptrdiff_t point_stride) {
  constexpr int kSide = kSize + 2;
  for_each_vector(4 * channels, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    Floats columns[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      Floats line[kSide];
      TERCEL_UNROLL for (int x = 0; x < kSide; ++x) line[x] = as_floats(access.get(pixels[y * kSide + x] + offset));
      transform_line<kSize>(line);
      TERCEL_UNROLL for (int x = 0; x < kSide; ++x) columns[x][y] = line[x];
    }
    byte* target = points + offset;
    for (auto& column : columns) {  // so points are numbered column by column
      transform_line<kSize>(column);
      TERCEL_UNROLL for (int y = 0; y < kSide; ++y, target += point_stride) access.put(as_bits(column[y]), target);
    }
  });
}

template <int kSize>
void winograd_output(const byte* points, ptrdiff_t point_stride, ptrdiff_t channels, Block output, int rows,
                     int columns, const float* bias, const byte* addend, const cpu::Finish& finish) {
  constexpr int kSide = kSize + 2;
  const Floats low = hn::Set(kFloats, finish.low);
  const Floats high = hn::Set(kFloats, finish.high);
  for_each_vector(4 * channels, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    Floats lines[kSize][kSide];
    const byte* source = points + offset;
    for (int x = 0; x < kSide; ++x) {
      Floats column[kSide];
      TERCEL_UNROLL for (int y = 0; y < kSide; ++y, source += point_stride) column[y] = as_floats(load(source));
      interpolate_line<kSize>(column);
      TERCEL_UNROLL for (int y = 0; y < kSize; ++y) lines[y][x] = column[y];
    }
    const Floats start = hn::LoadU(kFloats, bias + offset / 4);
    for (int y = 0; y < rows; ++y) {
      interpolate_line<kSize>(lines[y]);
      TERCEL_UNROLL for (int x = 0; x < kSize; ++x) {
        if (x >= columns) break;
        const ptrdiff_t place = y * output.row_stride + x * output.column_stride + offset;
        Floats result = lines[y][x] + start;
        if (addend != nullptr) result += as_floats(access.get(addend + place));
        access.put(as_bits(VectorMath::clip(result, low, high)), output.data + place);
      }
    }
  });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
