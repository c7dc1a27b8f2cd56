// How loops reach rows of any length: whole vectors, and then what is left, touching no byte outside the row.
#pragma once

#include "simd/vectors.h"

namespace tercel::TERCEL_VARIANT {
namespace {

// Keeps the compiler from holding every multiple of the stride in a register of its own, which it has too few of.
template <class Byte>
TERCEL_INLINE void step_pointer(Byte*& pointer, ptrdiff_t stride) {
  pointer += stride;
  asm("" : "+r"(pointer));
}

// Makes the compiler have the vector in a register here, and forget what it knows of it.
template <class Vector>
TERCEL_INLINE void pin(Vector& vector) {
#if HWY_TARGET == HWY_EMU128
  asm volatile("" : "+m"(vector));
#elif HWY_ARCH_X86
  asm volatile("" : "+v"(vector.raw));
#else
  asm volatile("" : "+w"(vector.raw));
#endif
}

// One vector from `kPieces` places, which `place(index)` gives.
template <int kPieces, class Tag = decltype(kBytes), class Place>
TERCEL_INLINE auto load_pieces(const Place& place, int first = 0) {
  if constexpr (kPieces == 1) {
    return hn::LoadU(Tag(), reinterpret_cast<const std::uint8_t*>(place(first)));
  } else {
    return hn::Combine(Tag(), load_pieces<kPieces / 2, hn::Half<Tag>>(place, first + kPieces / 2),
                       load_pieces<kPieces / 2, hn::Half<Tag>>(place, first));
  }
}

struct Whole {
  static TERCEL_INLINE Bits get(const byte* source) { return load(source); }
  static TERCEL_INLINE void put(Bits bits, byte* target) { store(bits, target); }
};

// The first `count` bytes of a vector.
struct Prefix {
  ptrdiff_t count;
  TERCEL_INLINE Bits get(const byte* source) const { return load_first(source, count); }
  TERCEL_INLINE void put(Bits bits, byte* target) const { store_range(bits, 0, count, target); }
};

// `count` bytes as two overlapping pieces, the first and the last. Without masks this is much faster than a prefix, and
// as good for work that treats all lanes alike.
struct Ends {
  ptrdiff_t count;

  template <ptrdiff_t kSize = kVectorBytes / 2>
  TERCEL_INLINE Bits get(const byte* source) const {
    if constexpr (kSize > 1) {
      if (count < kSize) return get<kSize / 2>(source);
    }
    const byte* last = source + count - kSize;
    if constexpr (kSize >= 16) {
      const hn::Half<decltype(kBytes)> half;
      const auto piece = [&](const byte* from)
                             TERCEL_LAMBDA { return hn::LoadU(half, reinterpret_cast<const std::uint8_t*>(from)); };
      return as_bits(hn::Combine(kBytes, piece(last), piece(source)));
    } else {
      const hn::ScalableTag<hwy::UnsignedFromSize<kSize>> tag;
      const auto piece = [&](const byte* from) TERCEL_LAMBDA {
        hwy::UnsignedFromSize<kSize> word = 0;
        std::memcpy(&word, from, kSize);
        return hn::Set(tag, word);
      };
      return as_bits(hn::InterleaveLower(tag, piece(source), piece(last)));
    }
  }

  template <ptrdiff_t kSize = kVectorBytes / 2>
  TERCEL_INLINE void put(Bits bits, byte* target) const {
    if constexpr (kSize > 1) {
      if (count < kSize) {
        put<kSize / 2>(bits, target);
        return;
      }
    }
    alignas(kVectorBytes) byte buffer[kVectorBytes];
    store(bits, buffer);
    std::memcpy(target, buffer, kSize);
    std::memcpy(target + count - kSize, buffer + kSize, kSize);
  }
};

using Part = std::conditional_t<kHasMasks, Prefix, Ends>;

// Calls `body(offset, access)` for each vector of a row of `bytes` bytes.
template <class Last = Part, int kUnroll = 1, class Body>
TERCEL_INLINE void for_each_vector(ptrdiff_t bytes, const Body& body) {
  ptrdiff_t offset = 0;
  for (; offset + kUnroll * kVectorBytes <= bytes; offset += kUnroll * kVectorBytes) {
    TERCEL_UNROLL for (int i = 0; i < kUnroll; ++i) body(offset + i * kVectorBytes, Whole{});
  }
  for (int i = 1; i < kUnroll && offset + kVectorBytes <= bytes; ++i, offset += kVectorBytes) body(offset, Whole{});
  if (offset < bytes) body(offset, Last{bytes - offset});
}

// For work with a long latency, which the processor would not overlap by itself. Calls `body(sources, targets, access)`
// with kCount vectors at a time, from any rows. A short last group repeats a vector, so `body` reads all before it
// writes.
constexpr int kTogether = HWY_TARGET == HWY_EMU128 ? 1 : 4;
template <int kCount = kTogether, class Body>
TERCEL_INLINE void for_each_group(ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t bytes, const Body& body) {
  const auto sweep = [&](ptrdiff_t first, ptrdiff_t end, auto access) TERCEL_LAMBDA {
    const byte* from = source.data + first;
    byte* to = target.data + first;
    const ptrdiff_t length = end - first;
    ptrdiff_t rest_of_row = length;
    for (ptrdiff_t left = rows * length; left > 0;) {
      const byte* sources[kCount];
      byte* targets[kCount];
      const bool within_row = rest_of_row > kCount * kVectorBytes;
      if (within_row) {
        TERCEL_UNROLL for (int i = 0; i < kCount; ++i, from += kVectorBytes, to += kVectorBytes) {
          sources[i] = from;
          targets[i] = to;
        }
        left -= kCount * kVectorBytes;
        rest_of_row -= kCount * kVectorBytes;
      }
      TERCEL_UNROLL for (int i = 0; i < kCount && !within_row; ++i) {
        sources[i] = from;
        targets[i] = to;
        left -= kVectorBytes;
        if (left <= 0) continue;
        from += kVectorBytes;
        to += kVectorBytes;
        rest_of_row -= kVectorBytes;
        if (rest_of_row > 0) continue;
        from += source.row_stride - length;
        to += target.row_stride - length;
        rest_of_row = length;
      }
      body(sources, targets, access);
    }
  };
  const ptrdiff_t whole = bytes / kVectorBytes * kVectorBytes;
  sweep(0, whole, Whole{});
  if (whole < bytes) sweep(whole, whole + kVectorBytes, Part{bytes - whole});
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
