// The kernels for rows of pixels. Every instruction set gives the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/isa.h"

namespace tercel::pixels {

// Kernels work on whole vectors, and the last overlaps the one before it. So `count` is never less than this.
inline constexpr int kShortestRow = 64;

// A filter's weights for one result add up to 1 << kWeightBits. Between the two passes, pixels have kFractionBits.
inline constexpr int kWeightBits = 14;
inline constexpr int kFractionBits = 7;

// That of packed pixels is their number of bytes.
enum class Packing : std::uint8_t { kPlanar, kGray, kThree = 3, kFour };

template <class Byte>
struct BasicRow {
  Packing packing = Packing::kGray;
  bool blue_first = false;
  Byte* data[3] = {};  // a planar row has all three
};
using Row = BasicRow<const std::uint8_t>;
using TargetRow = BasicRow<std::uint8_t>;

enum class YuvPacking : std::uint8_t { kPlanar, kChromaPairs, kLumaFirst, kChromaFirst };

// Factors are in units of 2^-13.
struct YuvConversion {
  YuvPacking packing = YuvPacking::kPlanar;
  bool v_first = false;
  std::uint8_t black = 0;
  std::uint16_t luma = 0;
  std::int16_t v_to_red = 0;
  std::int16_t u_to_green = 0;
  std::int16_t v_to_green = 0;
  std::int16_t u_to_blue = 0;
};

// Two neighbouring weights, as one multiplication takes them.
struct WeightPair {
  std::int16_t first = 0;
  std::int16_t second = 0;
};

// A stretch of a source row that is as long as a vector, and where the bytes that are made from it start in the result.
struct Window {
  std::int32_t source = 0;
  std::int32_t target = 0;
};

// A window makes up to a quarter of its length in results. In `lanes` it has the places of each result's two bytes, and
// then their weights.
struct Windows {
  const Window* windows = nullptr;
  const std::int16_t* lanes = nullptr;
  std::ptrdiff_t count = 0;
};

struct TwoRows {
  const std::uint8_t* upper[3] = {};
  const std::uint8_t* lower[3] = {};
  int planes = 1;
  WeightPair weights;
};

// The mean and the std of a row's bytes, from its first on. They repeat after three.
struct Normalization {
  static constexpr int kLength = 18;
  float mean[kLength] = {};
  float std[kLength] = {};
  bool divides = false;
};

struct Kernels {
  // To bytes, without the low `shift` bits.
  void (*narrow)(const std::uint8_t* gray16, int shift, std::uint8_t* target, std::ptrdiff_t count);
  // `count` is even.
  void (*yuv_to_rgb)(const std::uint8_t* const* planes, const YuvConversion& conversion, std::uint8_t* const* rgb,
                     std::ptrdiff_t count);
  // Bilinear demosaicing of the middle one of three rows, each of which has `count` + 2 bytes. The results are the
  // row's own colour, green, and the other colour. `count` is even.
  void (*demosaic)(const std::uint8_t* const* rows, bool green_first, std::uint8_t* const* colors,
                   std::ptrdiff_t count);
  // Gray is BT.601 luma. Alpha is kept, dropped or added as 255.
  void (*rearrange)(const Row& source, const TargetRow& target, std::ptrdiff_t count);

  // Resizes with two taps along each axis. It may write a quarter of a window past the end of each plane's results.
  void (*interpolate)(const TwoRows& rows, const Windows& plan, std::uint8_t* const* results);
  int window_bytes;

  // The weighted sum of 2 * `pairs` rows.
  void (*sum_rows)(const std::uint8_t* const* rows, const WeightPair* weights, int pairs, std::int16_t* target,
                   std::ptrdiff_t count);
  // Three planes, `count` apart, to pixels of four.
  void (*interleave)(const std::int16_t* planes, std::int16_t* target, std::ptrdiff_t count);
  // Each result is four bytes, from the 2 * `pairs` pixels at its entry of `starts`. It reads up to 8 numbers from the
  // start of each pair. `count` is a multiple of 4, and may be short.
  void (*sum_columns)(const std::int16_t* row, int channels, const std::int32_t* starts, const WeightPair* weights,
                      int pairs, std::uint8_t* target, std::ptrdiff_t count);

  // These two take any `count`, but read whole vectors.
  void (*normalize)(const std::uint8_t* source, const Normalization& numbers, float* target, std::ptrdiff_t count);
  void (*add)(const std::uint8_t* source, std::uint8_t offset, std::uint8_t* target, std::ptrdiff_t count);
};

const Kernels& kernels_for(Isa isa);

}  // namespace tercel::pixels
