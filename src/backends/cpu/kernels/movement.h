// Kernels that move data: strided copies and transpositions, the staging of integer inputs, and blending rows.
#pragma once

#include "backends/cpu/kernels/table.h"
#include "simd/access.h"

namespace tercel::TERCEL_VARIANT {
namespace {

// Calls `body(start)` for pieces of `size` that cover `count`, which is no less. The last overlaps the one before.
template <class Body>
TERCEL_INLINE void cover(ptrdiff_t count, ptrdiff_t size, const Body& body) {
  for (ptrdiff_t start = 0; start < count; start += size) body(HWY_MIN(start, count - size));
}

void widen(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns) {
  const auto in_pieces = [&](auto tag) TERCEL_LAMBDA {
    for (ptrdiff_t row = 0; row < rows; ++row, source.data += source.row_stride, target.data += target.row_stride) {
      cover(columns, hn::Lanes(tag), [&](ptrdiff_t i) TERCEL_LAMBDA {
        const auto bytes =
            hn::LoadU(hn::Rebind<Activation, decltype(tag)>(), reinterpret_cast<const Activation*>(source.data) + i);
        hn::StoreU(hn::PromoteTo(tag, bytes), tag, reinterpret_cast<std::int16_t*>(target.data) + i);
      });
    }
  };
  if (columns >= 2 * kLanes) {
    in_pieces(kShorts);
  } else if (columns >= 8) {
    in_pieces(hn::CappedTag<std::int16_t, 8>());
  } else {
    in_pieces(hn::CappedTag<std::int16_t, 1>());
  }
}

void interleave(const byte* activations, ptrdiff_t row_stride, byte* lanes, ptrdiff_t count) {
  constexpr bool kQuads = kHasQuads && !kQuadsSaturate;
  static_assert(kQuads || std::is_unsigned_v<Activation>, "pairs are widened with zeros");
  for (ptrdiff_t i = 0; i < count; i += kVectorBytes, lanes += 4 * kVectorBytes) {
    const auto row = [&](int index) TERCEL_LAMBDA {
      return hn::BitCast(kBytes, spread_quarters(load(activations + index * row_stride + i)));
    };
    const auto first = row(0);
    const auto second = kQuads ? row(1) : hn::Zero(kBytes);
    const auto third = row(kQuads ? 2 : 1);
    const auto fourth = kQuads ? row(3) : hn::Zero(kBytes);
    const auto store_two = [&](auto front, auto back, byte* target) TERCEL_LAMBDA {
      store(as_bits(hn::InterleaveLower(kShorts, hn::BitCast(kShorts, front), hn::BitCast(kShorts, back))), target);
      store(as_bits(hn::InterleaveUpper(kShorts, hn::BitCast(kShorts, front), hn::BitCast(kShorts, back))),
            target + kVectorBytes);
    };
    store_two(hn::InterleaveLower(kBytes, first, second), hn::InterleaveLower(kBytes, third, fourth), lanes);
    store_two(hn::InterleaveUpper(kBytes, first, second), hn::InterleaveUpper(kBytes, third, fourth),
              lanes + 2 * kVectorBytes);
  }
}

TERCEL_INLINE void copy_row(const byte* source, byte* target, ptrdiff_t bytes) {
  if (bytes <= 2 * kVectorBytes) {
    copy_few<kVectorBytes>(source, target, bytes);
  } else if (bytes <= 16 * kVectorBytes) {
    cover(bytes, 2 * kVectorBytes,
          [&](ptrdiff_t i) TERCEL_LAMBDA { std::memcpy(target + i, source + i, 2 * kVectorBytes); });
  } else {
    std::memcpy(target, source, bytes);
  }
}

// Short rows are each two overlapping pieces, whose size is chosen once.
template <ptrdiff_t kSize = kVectorBytes>
void copy_short_rows(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t bytes) {
  if constexpr (kSize > 1) {
    if (bytes < kSize) {
      copy_short_rows<kSize / 2>(source, target, rows, bytes);
      return;
    }
  }
  for (; rows > 0; --rows, source.data += source.row_stride, target.data += target.row_stride) {
    std::memcpy(target.data, source.data, kSize);
    if (bytes > kSize) std::memcpy(target.data + bytes - kSize, source.data + bytes - kSize, kSize);
  }
}

void copy_rows(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t bytes) {
  if (bytes > 0 && bytes <= 2 * kVectorBytes) {
    copy_short_rows(source, target, rows, bytes);
    return;
  }
  for (ptrdiff_t row = 0; row < rows; ++row)
    copy_row(source.data + row * source.row_stride, target.data + row * target.row_stride, bytes);
}

// Between kWays planes of `count` elements, and one run in which they take turns.
template <class T, int kWays, bool kToPlanes>
TERCEL_INLINE void weave(const byte* source, byte* target, ptrdiff_t plane_stride, ptrdiff_t count) {
  const hn::Full128<T> tag;
  cover(count, hn::Lanes(tag), [&](ptrdiff_t i) TERCEL_LAMBDA {
    hn::Vec<decltype(tag)> v[4];
    if constexpr (kToPlanes) {
      const T* run = reinterpret_cast<const T*>(source) + i * kWays;
      if constexpr (kWays == 2) hn::LoadInterleaved2(tag, run, v[0], v[1]);
      if constexpr (kWays == 3) hn::LoadInterleaved3(tag, run, v[0], v[1], v[2]);
      if constexpr (kWays == 4) hn::LoadInterleaved4(tag, run, v[0], v[1], v[2], v[3]);
      TERCEL_UNROLL for (int way = 0; way < kWays; ++way)
          hn::StoreU(v[way], tag, reinterpret_cast<T*>(target + way * plane_stride) + i);
    } else {
      TERCEL_UNROLL for (int way = 0; way < kWays; ++way) v[way] =
          hn::LoadU(tag, reinterpret_cast<const T*>(source + way * plane_stride) + i);
      T* run = reinterpret_cast<T*>(target) + i * kWays;
      if constexpr (kWays == 2) hn::StoreInterleaved2(v[0], v[1], tag, run);
      if constexpr (kWays == 3) hn::StoreInterleaved3(v[0], v[1], v[2], tag, run);
      if constexpr (kWays == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], tag, run);
    }
  });
}

template <class T, bool kToPlanes>
bool try_weave(ptrdiff_t ways, const byte* source, byte* target, ptrdiff_t plane_stride, ptrdiff_t count) {
  if (ways == 2) weave<T, 2, kToPlanes>(source, target, plane_stride, count);
  if (ways == 3) weave<T, 3, kToPlanes>(source, target, plane_stride, count);
  if (ways == 4) weave<T, 4, kToPlanes>(source, target, plane_stride, count);
  return ways >= 2 && ways <= 4;
}

// The source is dense along rows, and the target along columns. False if the block is too small for vectors.
template <class T>
bool try_transpose(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns) {
  constexpr ptrdiff_t kSize = sizeof(T);
  constexpr ptrdiff_t kSide = 16 / kSize;
  if (rows >= kSide && target.row_stride == columns * kSize &&
      try_weave<T, false>(columns, source.data, target.data, source.column_stride, rows))
    return true;
  if (columns >= kSide && source.column_stride == rows * kSize &&
      try_weave<T, true>(rows, source.data, target.data, target.row_stride, columns))
    return true;
  if (rows < kSide || columns < kSide) return false;
  const ptrdiff_t strip = HWY_MIN(rows, 4 * kSide);  // a cache line of the source
  // Each 128-bit block of a vector belongs to a square of its own.
  const auto in_squares = [&]<int kSquares>() TERCEL_LAMBDA {
    const hn::CappedTag<T, kSquares * kSide> tag;
    using ByteTag = hn::Repartition<std::uint8_t, decltype(tag)>;
    cover(rows, strip, [&](ptrdiff_t strip_top) TERCEL_LAMBDA {
      cover(columns, kSquares * kSide, [&](ptrdiff_t left) TERCEL_LAMBDA {
        cover(strip, kSide, [&](ptrdiff_t top) TERCEL_LAMBDA {
          hn::Vec<decltype(tag)> v[kSide];
          const byte* from = source.data + left * source.column_stride + (strip_top + top) * kSize;
          TERCEL_UNROLL for (int i = 0; i < kSide; ++i, step_pointer(from, source.column_stride)) {
            v[i] = hn::BitCast(tag, load_pieces<kSquares, ByteTag>([&](int square) TERCEL_LAMBDA {
                                 return from + square * kSide * source.column_stride;
                               }));
          }
          // Zipping the first half of the vectors with the second, log2(side) times over, transposes the square.
          TERCEL_UNROLL for (int round = 1; round < kSide; round *= 2) {
            hn::Vec<decltype(tag)> zipped[kSide];
            TERCEL_UNROLL for (int i = 0; i < kSide / 2; ++i) {
              zipped[2 * i] = hn::InterleaveLower(tag, v[i], v[i + kSide / 2]);
              zipped[2 * i + 1] = hn::InterleaveUpper(tag, v[i], v[i + kSide / 2]);
            }
            TERCEL_UNROLL for (int i = 0; i < kSide; ++i) v[i] = zipped[i];
          }
          byte* to = target.data + (strip_top + top) * target.row_stride + left * kSize;
          TERCEL_UNROLL for (int i = 0; i < kSide; ++i, step_pointer(to, target.row_stride))
              hn::StoreU(v[i], tag, reinterpret_cast<T*>(to));
        });
      });
    });
  };
  if (columns * kSize >= kVectorBytes) {
    in_squares.template operator()<kVectorBytes / 16>();
  } else {
    in_squares.template operator()<1>();
  }
  return true;
}

// Repeats one element along each row.
void fill_rows(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t bytes, bool words) {
  for (ptrdiff_t row = 0; row < rows; ++row, source.data += source.row_stride, target.data += target.row_stride) {
    const Bits element =
        words ? broadcast(source.data) : as_bits(hn::Set(kBytes, static_cast<std::uint8_t>(*source.data)));
    for_each_vector(bytes,
                    [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA { access.put(element, target.data + offset); });
  }
}

// Takes every second element. The last is left to `copy_block`, since its neighbour may lie outside the source.
template <class T>
bool try_every_second(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns) {
  const hn::ScalableTag<T> tag;
  if (columns <= static_cast<ptrdiff_t>(hn::Lanes(tag))) return false;
  for (ptrdiff_t row = 0; row < rows; ++row) {
    cover(columns - 1, hn::Lanes(tag), [&](ptrdiff_t i) TERCEL_LAMBDA {
      const T* pairs = reinterpret_cast<const T*>(source.data + row * source.row_stride) + 2 * i;
      hn::StoreU(hn::ConcatEven(tag, hn::LoadU(tag, pairs + hn::Lanes(tag)), hn::LoadU(tag, pairs)), tag,
                 reinterpret_cast<T*>(target.data + row * target.row_stride) + i);
    });
  }
  source.data += (columns - 1) * source.column_stride;
  target.data += (columns - 1) * target.column_stride;
  copy_block(source, target, rows, 1, sizeof(T));
  return true;
}

void copy(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns, std::size_t element_size) {
  const auto size = static_cast<ptrdiff_t>(element_size);
  if (target.column_stride == size) {
    if (source.column_stride == size) {
      copy_rows(source, target, rows, columns * size);
      return;
    }
    if (source.column_stride == 0 && (size == 1 || size == 4)) {
      fill_rows(source, target, rows, columns * size, size == 4);
      return;
    }
    if (source.row_stride == size && size == 1 && try_transpose<std::uint8_t>(source, target, rows, columns)) return;
    if (source.row_stride == size && size == 4 && try_transpose<std::uint32_t>(source, target, rows, columns)) return;
    if (source.column_stride == 2 && size == 1 && try_every_second<std::uint8_t>(source, target, rows, columns)) return;
    if (source.column_stride == 8 && size == 4 && try_every_second<std::uint32_t>(source, target, rows, columns))
      return;
  }
  copy_block(source, target, rows, columns, element_size);
}

// The channel shuffle.
template <class T>
void weave_halves(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t half) {
  for (; rows > 0; --rows, source.data += source.row_stride, target.data += target.row_stride)
    weave<T, 2, false>(source.data, target.data, source.column_stride, half);
}

template <int kTaps = 4>
void mix(const byte* const* sources, const float* weights, int taps, byte* target, ptrdiff_t count) {
  if constexpr (kTaps > 2) {
    if (taps < kTaps) {
      mix<kTaps - 1>(sources, weights, taps, target, count);
      return;
    }
  }
  const byte* lines[kTaps];
  Floats factors[kTaps];
  TERCEL_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
    lines[tap] = sources[tap];
    factors[tap] = hn::Set(kFloats, weights[tap]);
  }
  for_each_vector<Part, 2>(4 * count, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
    Floats sum = as_floats(access.get(lines[0] + offset)) * factors[0];
    TERCEL_UNROLL for (int tap = 1; tap < kTaps; ++tap) sum +=
        as_floats(access.get(lines[tap] + offset)) * factors[tap];
    access.put(as_bits(sum), target + offset);
  });
}

template <int kTaps>
void blend(ConstBlock source, const std::int32_t* sources, const float* weights, Block target, ptrdiff_t rows,
           ptrdiff_t bytes) {
  for (ptrdiff_t row = 0; row < rows; ++row, sources += kTaps, weights += kTaps, target.data += target.row_stride) {
    const byte* lines[kTaps];
    Floats factors[kTaps];
    TERCEL_UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      lines[tap] = source.data + sources[tap] * source.row_stride;
      factors[tap] = hn::Set(kFloats, weights[tap]);
    }
    ptrdiff_t offset = 0;
    do {
      Floats sum = as_floats(load(lines[0] + offset)) * factors[0];
      TERCEL_UNROLL for (int tap = 1; tap < kTaps; ++tap) sum += as_floats(load(lines[tap] + offset)) * factors[tap];
      store(as_bits(sum), target.data + offset);
    } while ((offset += kVectorBytes) < bytes);
  }
}

void resample(ConstBlock source, const std::int32_t* sources, const float* weights, int taps, Block target,
              ptrdiff_t rows, ptrdiff_t bytes) {
  if (taps == 2) blend<2>(source, sources, weights, target, rows, bytes);
  if (taps == 4) blend<4>(source, sources, weights, target, rows, bytes);
  for (ptrdiff_t row = 0; row < rows && taps == 1; ++row) {
    copy_row(source.data + sources[row] * source.row_stride, target.data + row * target.row_stride, bytes);
  }
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
