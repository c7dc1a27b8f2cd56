// From a row in a camera's format to planes of red, green and blue, and between arrangements of those.
//
// A 16-bit lane holds an even pixel and the odd one after it, which share their chroma, so YUV needs no shuffles:
//
//   luma    | y0 y1 | y2 y3 | ...
//   chroma  | u0 v0 | u2 v2 | ...
#pragma once

#include "image/kernels/rows.h"

namespace tercel::TERCEL_VARIANT {
namespace {

void narrow_gray(const uint8_t* gray16, int shift, uint8_t* target, ptrdiff_t count) {
  in_pieces(count, kVectorBytes / 2, [&](ptrdiff_t x) TERCEL_LAMBDA {
    const auto levels = hn::ShiftRightSame(hn::BitCast(kPairs, hn::LoadU(kBytes, gray16 + 2 * x)), shift);
    hn::StoreU(hn::DemoteTo(kHalfBytes, hn::BitCast(kShorts, hn::Min(levels, hn::Set(kPairs, 255)))), kHalfBytes,
               target + x);
  });
}

// The first or the second byte of each pair, times 256.
TERCEL_INLINE auto first_raised(Bytes bytes) { return hn::ShiftLeft<8>(hn::BitCast(kPairs, bytes)); }
TERCEL_INLINE auto second_raised(Bytes bytes) { return hn::And(hn::BitCast(kPairs, bytes), hn::Set(kPairs, 0xFF00)); }

template <pixels::YuvPacking kPacking>
TERCEL_INLINE void load_yuv(const uint8_t* const (&planes)[3], ptrdiff_t x, Bytes& luma, Bytes& chroma) {
  using enum pixels::YuvPacking;
  if constexpr (kPacking == kLumaFirst) {
    hn::LoadInterleaved2(kBytes, planes[0] + 2 * x, luma, chroma);
  } else if constexpr (kPacking == kChromaFirst) {
    hn::LoadInterleaved2(kBytes, planes[0] + 2 * x, chroma, luma);
  } else if constexpr (kPacking == kChromaPairs) {
    luma = hn::LoadU(kBytes, planes[0] + x);
    chroma = hn::LoadU(kBytes, planes[1] + x);
  } else {
    const auto plane = [&](int i)
                           TERCEL_LAMBDA { return hn::PromoteTo(kPairs, hn::LoadU(kHalfBytes, planes[i] + x / 2)); };
    luma = hn::LoadU(kBytes, planes[0] + x);
    chroma = hn::BitCast(kBytes, hn::Or(plane(1), hn::ShiftLeft<8>(plane(2))));
  }
}

// Sums have five bits of fraction.
template <pixels::YuvPacking kPacking>
void convert_yuv(const uint8_t* const* sources, const pixels::YuvConversion conversion, uint8_t* const* rgb,
                 ptrdiff_t count) {
  const uint8_t* const planes[] = {sources[0], sources[1], sources[2]};
  uint8_t* const targets[] = {rgb[0], rgb[1], rgb[2]};
  in_pieces(count, kVectorBytes, [&](ptrdiff_t x) TERCEL_LAMBDA {
    Bytes luma;
    Bytes chroma;
    load_yuv<kPacking>(planes, x, luma, chroma);
    luma = hn::SaturatedSub(luma, hn::Set(kBytes, conversion.black));
    chroma = hn::Xor(chroma, hn::Set(kBytes, 128));
    const auto brightness = [&](auto raised) TERCEL_LAMBDA {
      // A half for rounding, and one for what the multiplications cut off.
      return hn::BitCast(kShorts, hn::MulHigh(raised, hn::Set(kPairs, conversion.luma))) + hn::Set(kShorts, 17);
    };
    const Shorts even = brightness(first_raised(luma));
    const Shorts odd = brightness(second_raised(luma));
    const Shorts u = hn::BitCast(kShorts, conversion.v_first ? second_raised(chroma) : first_raised(chroma));
    const Shorts v = hn::BitCast(kShorts, conversion.v_first ? first_raised(chroma) : second_raised(chroma));
    const auto times = [](Shorts a, int16_t factor) TERCEL_LAMBDA { return hn::MulHigh(a, hn::Set(kShorts, factor)); };
    const auto level = [](Shorts sum) TERCEL_LAMBDA {
      return hn::Min(hn::Max(hn::ShiftRight<5>(sum), hn::Zero(kShorts)), hn::Set(kShorts, 255));
    };
    const auto put = [&](Shorts tint, uint8_t* target) TERCEL_LAMBDA {
      hn::StoreU(hn::BitCast(kBytes, hn::Or(level(even + tint), hn::ShiftLeft<8>(level(odd + tint)))), kBytes,
                 target + x);
    };
    put(times(v, conversion.v_to_red), targets[0]);
    put(times(u, conversion.u_to_green) + times(v, conversion.v_to_green), targets[1]);
    put(times(u, conversion.u_to_blue), targets[2]);
  });
}

void yuv_to_rgb(const uint8_t* const* planes, const pixels::YuvConversion& conversion, uint8_t* const* rgb,
                ptrdiff_t count) {
  using enum pixels::YuvPacking;
  constexpr decltype(&convert_yuv<kPlanar>) kByPacking[] = {convert_yuv<kPlanar>, convert_yuv<kChromaPairs>,
                                                            convert_yuv<kLumaFirst>, convert_yuv<kChromaFirst>};
  kByPacking[static_cast<int>(conversion.packing)](planes, conversion, rgb, count);
}

// (a + b + c + d + 2) / 4. The mean of two means is one too high where both roundings went up.
TERCEL_INLINE Bytes mean_of_four(Bytes a, Bytes b, Bytes c, Bytes d) {
  const Bytes first = hn::AverageRound(a, b);
  const Bytes second = hn::AverageRound(c, d);
  const Bytes twice = hn::And(hn::Or(hn::Xor(a, b), hn::Xor(c, d)), hn::Xor(first, second));
  return hn::AverageRound(first, second) - hn::And(twice, hn::Set(kBytes, 1));
}

template <bool kGreenFirst>
void demosaic_row(const uint8_t* const* sources, uint8_t* const* colors, ptrdiff_t count) {
  const uint8_t* const rows[] = {sources[0], sources[1], sources[2]};
  uint8_t* const targets[] = {colors[0], colors[1], colors[2]};
  in_pieces(count, kVectorBytes, [&](ptrdiff_t x) TERCEL_LAMBDA {
    const auto at = [&](int row, int column) TERCEL_LAMBDA { return hn::LoadU(kBytes, rows[row] + x + column); };
    const auto by_site = [](Bytes at_green, Bytes elsewhere) TERCEL_LAMBDA {
      return kGreenFirst ? hn::OddEven(elsewhere, at_green) : hn::OddEven(at_green, elsewhere);
    };
    const Bytes own = by_site(hn::AverageRound(at(1, 0), at(1, 2)), at(1, 1));
    const Bytes green = by_site(at(1, 1), mean_of_four(at(1, 0), at(1, 2), at(0, 1), at(2, 1)));
    const Bytes other =
        by_site(hn::AverageRound(at(0, 1), at(2, 1)), mean_of_four(at(0, 0), at(0, 2), at(2, 0), at(2, 2)));
    hn::StoreU(own, kBytes, targets[0] + x);
    hn::StoreU(green, kBytes, targets[1] + x);
    hn::StoreU(other, kBytes, targets[2] + x);
  });
}

void demosaic(const uint8_t* const* rows, bool green_first, uint8_t* const* colors, ptrdiff_t count) {
  (green_first ? demosaic_row<true> : demosaic_row<false>)(rows, colors, count);
}

// BT.601's weights, in units of 2^-16.
TERCEL_INLINE Bytes luma_of(Bytes red, Bytes green, Bytes blue) {
  auto result = hn::Zero(kWords);
  TERCEL_UNROLL for (int shift = 0; shift < 32; shift += 8) {
    const auto part = [&](Bytes bytes, std::uint32_t weight) TERCEL_LAMBDA {
      return hn::And(hn::ShiftRightSame(hn::BitCast(kWords, bytes), shift), hn::Set(kWords, 255)) *
             hn::Set(kWords, weight);
    };
    const auto sum = part(red, 19595) + part(green, 38470) + part(blue, 7471) + hn::Set(kWords, 32768);
    result = hn::Or(result, hn::ShiftLeftSame(hn::ShiftRight<16>(sum), shift));
  }
  return hn::BitCast(kBytes, result);
}

void rearrange(const pixels::Row& source, const pixels::TargetRow& target, ptrdiff_t count) {
  using enum pixels::Packing;
  in_pieces(count, kVectorBytes, [from = source, to = target](ptrdiff_t x) TERCEL_LAMBDA {
    Bytes a;
    Bytes b;
    Bytes c;
    Bytes alpha = hn::Set(kBytes, 255);
    if (from.packing == kFour) {
      hn::LoadInterleaved4(kBytes, from.data[0] + 4 * x, a, b, c, alpha);
    } else if (from.packing == kThree) {
      hn::LoadInterleaved3(kBytes, from.data[0] + 3 * x, a, b, c);
    } else {
      a = hn::LoadU(kBytes, from.data[0] + x);
      b = from.packing == kGray ? a : hn::LoadU(kBytes, from.data[1] + x);
      c = from.packing == kGray ? a : hn::LoadU(kBytes, from.data[2] + x);
    }
    const Bytes first = from.blue_first == to.blue_first ? a : c;
    const Bytes third = from.blue_first == to.blue_first ? c : a;
    if (to.packing == kFour) {
      hn::StoreInterleaved4(first, b, third, alpha, kBytes, to.data[0] + 4 * x);
    } else if (to.packing == kThree) {
      hn::StoreInterleaved3(first, b, third, kBytes, to.data[0] + 3 * x);
    } else if (to.packing == kGray) {
      hn::StoreU(from.packing == kGray ? a : luma_of(first, b, third), kBytes, to.data[0] + x);
    } else {
      hn::StoreU(first, kBytes, to.data[0] + x);
      hn::StoreU(b, kBytes, to.data[1] + x);
      hn::StoreU(third, kBytes, to.data[2] + x);
    }
  });
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
