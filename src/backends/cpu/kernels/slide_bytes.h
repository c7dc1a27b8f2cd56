// 8-bit depthwise convolution for the usual windows, read straight from an unpadded picture.
//
// One vector of channels from each of four rows is zipped in registers, so that a lane holds one channel of those rows
// and one dot product takes them all. With a stride of 1, that serves two rows of output. Zipping works within 128-bit
// blocks: quarter q gets channels 4q to 4q + 3 of each block. The weights have that order, and packing undoes it.
//
// A panel has rows of four quarters:  [bias] [round][group of four rows][column][output row] [multipliers] [offsets]
//
// Where channels fill no more than half a vector, it holds them for two or four bands of rows side by side.
// It reads up to a vector past the channels of a pixel.
#pragma once

#include "backends/cpu/kernels/requantize.h"

namespace tercel::TERCEL_VARIANT {
namespace {

template <int kSide, int kStride>
class ByteSlider {
 public:
  static void run(const cpu::SlideArguments& a) {
    const int bands = cpu::SlideKernel::bands_for(kLanes, a.channels);
    if constexpr (kLanes >= 8) {
      if (bands == 2) run_bands<2>(a);
    }
    if constexpr (kLanes >= 16) {
      if (bands == 4) run_bands<4>(a);
    }
    for (ptrdiff_t y = 0; y < a.rows && bands == 1; y += kRows) {
      Strip strip{.pitch = a.input.column_stride,
                  .left = a.left,
                  .input_columns = a.input_columns,
                  .columns = a.columns,
                  .y = y};
      TERCEL_UNROLL for (int i = 0; i < kHeight; ++i) strip.lines[i] = line_of(a, y * kStride + i);
      strip.output = a.output.data;
      slide_strip(a, strip);
    }
  }

 private:
  static constexpr int kRows = cpu::SlideKernel::rows_together(kStride);
  static constexpr int kHeight = kSide + kRows - 1;  // of their input
  static constexpr int kGroups = (kHeight + 3) / 4;
  static constexpr int kMostColumns = kRegisters == 16 || kSide == 7 ? 2 : kSide == 3 && kStride == 2 ? 4 : 3;
  static constexpr ptrdiff_t kRowBytes = 4 * kVectorBytes;
  static constexpr ptrdiff_t kRoundBytes = kRowBytes * kGroups * kSide * kRows;

  // kRows rows of output in each band.
  struct Strip {
    const byte* lines[kHeight];  // from column `left` on
    ptrdiff_t pitch;
    ptrdiff_t left;
    ptrdiff_t input_columns;
    ptrdiff_t columns;
    ptrdiff_t y;
    byte* output;  // of row 0
    int bands = 1;
    ptrdiff_t band_rows = 0;
  };

  // Rows are counted from the top of the first window.
  static TERCEL_INLINE const byte* line_of(const cpu::SlideArguments& a, ptrdiff_t row) {
    const bool inside = a.top + row >= 0 && a.top + row < a.input_rows && row < (a.rows - 1) * kStride + kSide;
    return inside ? a.input.data + (a.top + row) * a.input.row_stride + a.left * a.input.column_stride : a.padding;
  }

  // Gathers the bands' lines, some columns at a time, in a ring.
  template <int kBands>
  static void run_bands(const cpu::SlideArguments& given) {
    constexpr ptrdiff_t kColumns = 24 / kStride;
    constexpr ptrdiff_t kSpan = (kColumns - 1) * kStride + kSide;
    const cpu::SlideArguments a = given;
    Bits ring[kHeight][kSpan];
    const ptrdiff_t band_rows = (a.rows + kBands * kRows - 1) / (kBands * kRows) * kRows;
    for (ptrdiff_t x = 0; x < a.columns; x += kColumns) {
      Strip strip{.pitch = kVectorBytes,
                  .input_columns = kSpan,
                  .columns = HWY_MIN(kColumns, a.columns - x),
                  .output = a.output.data + x * a.output.column_stride,
                  .bands = kBands,
                  .band_rows = band_rows};
      const ptrdiff_t left = a.left + x * kStride;
      const ptrdiff_t span = (strip.columns - 1) * kStride + kSide;
      const ptrdiff_t first = HWY_MAX(-left, 0);
      const ptrdiff_t end = HWY_MIN(span, a.input_columns - left);
      for (auto& line : ring) {
        for (ptrdiff_t c = 0; c < kSide / 2; ++c) line[c] = line[span - 1 - c] = broadcast(a.padding);
      }
      for (ptrdiff_t row = 0; strip.y < band_rows; strip.y += kRows) {
        for (; row < strip.y * kStride + kHeight; ++row) {
          const byte* sources[kBands];
          TERCEL_UNROLL for (int band = 0; band < kBands; ++band) sources[band] =
              line_of(a, band * band_rows * kStride + row);
          Bits* const line = ring[row % kHeight];
          ptrdiff_t offset = (x * kStride + first) * a.input.column_stride;
          for (ptrdiff_t c = first; c < end; ++c, offset += a.input.column_stride)
            line[c] = as_bits(load_pieces<kBands>([&](int band) TERCEL_LAMBDA { return sources[band] + offset; }));
        }
        TERCEL_UNROLL for (int i = 0; i < kHeight; ++i) strip.lines[i] =
            reinterpret_cast<const byte*>(ring[(strip.y * kStride + i) % kHeight]);
        slide_strip(given, strip);
      }
    }
  }

  static HWY_NOINLINE void slide_strip(const cpu::SlideArguments& a, const Strip& strip) {
    ptrdiff_t x = 0;
    for (; x + kMostColumns <= strip.columns; x += kMostColumns) tile<kMostColumns>(a, strip, x);
    for (; x < strip.columns; ++x) tile<1>(a, strip, x);
  }

  // Two quarters of one column of a group of rows. Rows past the window have no weight, so any will do.
  static TERCEL_INLINE void zip(const byte* const* lines, int rows, ptrdiff_t offset, int half, Bits (&quarters)[2]) {
    const auto pair = [&](int first) TERCEL_LAMBDA {
      const Bytes upper = hn::BitCast(kBytes, load(lines[first] + offset));
      const Bytes lower = first + 1 < rows ? hn::BitCast(kBytes, load(lines[first + 1] + offset)) : upper;
      return hn::BitCast(
          kShorts, half == 0 ? hn::InterleaveLower(kBytes, upper, lower) : hn::InterleaveUpper(kBytes, upper, lower));
    };
    const auto front = pair(0);
    const auto back = rows > 2 ? pair(2) : front;
    quarters[0] = as_bits(hn::InterleaveLower(kShorts, front, back));
    quarters[1] = as_bits(hn::InterleaveUpper(kShorts, front, back));
  }

  // The sums of two quarters.
  template <int kColumns>
  static TERCEL_INLINE void sum_half(const cpu::SlideArguments& a, const Strip& strip, ptrdiff_t x, int half,
                                     Bits (&sums)[kRows * kColumns][2]) {
    constexpr int kSpan = (kColumns - 1) * kStride + kSide;
    const byte* weights = a.weights + half * 2 * kVectorBytes;
    TERCEL_UNROLL for (int i = 0; i < 2 * kRows * kColumns; ++i) sums[i / 2][i % 2] =
        load(weights + i % 2 * kVectorBytes);
    const ptrdiff_t pitch = strip.pitch;
    const ptrdiff_t left = strip.left + x * kStride;
    const bool on_rim = left < 0 || left + kSpan > strip.input_columns;
    int rounds = a.rounds;
    do {
      TERCEL_UNROLL for (int group = 0; group < kGroups; ++group) {
        asm volatile("" ::: "memory");  // reading the input again is cheaper than keeping it
        const byte* lines[4];
        TERCEL_UNROLL for (int i = 0; i < 4; ++i) lines[i] = strip.lines[HWY_MIN(4 * group + i, kHeight - 1)];
        Bits inputs[kSpan][2];
        ptrdiff_t offset = x * kStride * pitch;
        // Columns are zipped as late as can be, so that shuffles and products overlap.
        TERCEL_UNROLL for (int k = 0, taken = 0; k < kSide; ++k) {
          TERCEL_UNROLL for (; taken <= (kColumns - 1) * kStride + k; ++taken, offset += pitch) {
            asm("" : "+r"(offset));
            if ((taken < kSide / 2 || taken >= kSpan - kSide / 2) && HWY_UNLIKELY(on_rim) &&
                (left + taken < 0 || left + taken >= strip.input_columns)) {
              inputs[taken][0] = inputs[taken][1] = broadcast(a.padding);
            } else {
              zip(lines, kHeight - 4 * group, offset, half, inputs[taken]);
            }
          }
          TERCEL_UNROLL for (int row = 0; row < kRows; ++row) {
            weights += kRowBytes;
            TERCEL_UNROLL for (int q = 0; q < 2; ++q) {
              const Bits factor = load(weights + q * kVectorBytes);
              TERCEL_UNROLL for (int c = 0; c < kColumns; ++c) {
                Bits& sum = sums[row * kColumns + c][q];
                sum = dot_quads(sum, inputs[c * kStride + k][q], factor);
                pin(sum);
              }
            }
          }
        }
      }
    } while (HWY_UNLIKELY(--rounds > 0));
  }

  template <int kColumns>
  static TERCEL_INLINE void tile(const cpu::SlideArguments& a, const Strip& strip, ptrdiff_t x) {
    constexpr int kOutputs = kRows * kColumns;
    const byte* multipliers = a.weights + kRowBytes + a.rounds * kRoundBytes;
    Bits results[kOutputs];
    TERCEL_UNROLL for (int half = 0; half < 2; ++half, multipliers += 2 * kVectorBytes) {
      Bits sums[kOutputs][2];
      sum_half<kColumns>(a, strip, x, half, sums);
      with_shift(a.finish, [&]<bool kShifted>(int zero_point) TERCEL_LAMBDA {
        TERCEL_UNROLL for (int i = 0; i < kOutputs; ++i) {
          const Bits shorts = pack_shorts(scale_sums<kShifted>(sums[i][0], multipliers, kRowBytes),
                                          scale_sums<kShifted>(sums[i][1], multipliers + kVectorBytes, kRowBytes));
          results[i] = half == 0 ? shorts : pack_bytes(results[i], shorts, zero_point);
          pin(results[i]);
        }
      });
    }
    clamp_all(results, a.finish);
    const Block output{strip.output + x * a.output.column_stride, a.output.row_stride, a.output.column_stride};
    const ptrdiff_t channels = a.channels;
    const ptrdiff_t rows = a.rows;
    const auto store_band = [&](int band, const auto& put) TERCEL_LAMBDA {
      const ptrdiff_t y = strip.y + band * strip.band_rows;
      TERCEL_UNROLL for (int row = 0; row < kRows; ++row) {
        if (y + row >= rows) break;
        byte* const line = output.data + (y + row) * output.row_stride;
        TERCEL_UNROLL for (int c = 0; c < kColumns; ++c)
            put(results[row * kColumns + c], line + c * output.column_stride);
      }
    };
    const auto store_whole = [&]<int kBands>() TERCEL_LAMBDA {
      TERCEL_UNROLL for (int band = 0; band < kBands; ++band) {
        store_band(band, [&](Bits bytes, byte* target) TERCEL_LAMBDA {
          store_piece<kVectorBytes / kBands>(bytes, band * kVectorBytes / kBands, target);
        });
      }
    };
    if (channels == kVectorBytes) {
      store_whole.template operator()<1>();
    } else if (kLanes >= 8 && channels == kVectorBytes / 2) {
      store_whole.template operator()<2>();
    } else if (kLanes >= 16 && channels == kVectorBytes / 4) {
      store_whole.template operator()<4>();
    } else {
      const ptrdiff_t band_bytes = kVectorBytes >> (strip.bands / 2);
      for (int band = 0; band < strip.bands; ++band)
        store_band(band, [&](Bits bytes, byte* target)
                             TERCEL_LAMBDA { store_range(bytes, band * band_bytes, channels, target); });
    }
  }
};

template <int kSide, int kStride>
consteval cpu::SlideKernel byte_slide_kernel() {
  if constexpr (kHasQuads && !kQuadsSaturate)
    return {cpu::Arithmetic::kQuads, kSide, kStride, true, ByteSlider<kSide, kStride>::run};
  return {};
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
