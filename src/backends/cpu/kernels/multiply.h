// The one multiplying kernel, behind dense, grouped and depthwise convolution, matrix products and Winograd.
//
// A panel is `vectors` vectors of output channels, a channel to each 32-bit lane:
//
//   [bias] [weights of tap 0] [weights of tap 1] ... [multipliers and offsets, in integer arithmetic]
//
// A tap is one step of the sum, and one offset from the pixel's input. A dense convolution broadcasts the four bytes
// there (1, 2 or 4 neighbouring input elements) to all lanes; a depthwise one loads a lane for each channel. Kernel
// size, dilation, groups, and weights too large for one step are all just a matter of which taps are listed.
//
// A folded panel gives each channel two neighbouring lanes, which take eight bytes of input between them and are added
// at the end. Its multipliers are not spread out.
#pragma once

#include "backends/cpu/kernels/activate.h"
#include "backends/cpu/kernels/requantize.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::Arithmetic;
using cpu::Form;
using cpu::MultiplyArguments;

template <Arithmetic kArithmetic>
using SumOf = std::conditional_t<cpu::in_integers(kArithmetic), Bits, Floats>;

template <Arithmetic kArithmetic>
TERCEL_INLINE SumOf<kArithmetic> accumulate(SumOf<kArithmetic> sums, Bits input, Bits weights) {
  if constexpr (kArithmetic == Arithmetic::kFloat) {
    return hn::MulAdd(as_floats(input), as_floats(weights), sums);
  } else if constexpr (kArithmetic == Arithmetic::kBfloats) {
    return dot_bfloats(sums, input, weights);
  } else if constexpr (kArithmetic == Arithmetic::kPairs) {
    return dot_pairs(sums, input, weights);
  } else {
    return dot_quads(sums, input, weights);
  }
}

// Register tiles. Each row also needs a pointer in a general register, which is what limits their number.
constexpr int max_vectors(Form form) { return kRegisters < 32 || form == Form::kDepthwise ? 2 : 4; }
constexpr int tile_rows(Arithmetic arithmetic, int vectors) {
  // Beside sums and weights: the input, and a product unless one instruction also adds it.
  const bool fused = !cpu::in_integers(arithmetic) ? HWY_NATIVE_FMA : kHasQuads && !kQuadsSaturate;
  const int spare = fused ? 1 : 2;
  return HWY_MIN((kRegisters - spare - vectors) / vectors,
                 HWY_ARCH_X86 && arithmetic != Arithmetic::kFloat ? 7 : cpu::kPixelSlack);
}

// The unusual ways of finishing a tile, whose sums are in memory. Keeping them apart keeps the usual ones in registers.
HWY_NOINLINE void finish_apart(const byte* sums, int rows, const byte* multipliers, const MultiplyArguments& arguments,
                               const ptrdiff_t* pixels) {
  const Finish finish = arguments.finish;
  const ptrdiff_t channels = arguments.channels;
  const ptrdiff_t last = (channels - 1) / kLanes * kVectorBytes;
  byte* const output = arguments.output;
  const byte* const addend = arguments.addend;
  // A repeated pixel is stored only once, since the addend may be the output.
  for (int r = 0; r < rows && (r == 0 || pixels[r] != pixels[r - 1]); ++r, sums += last + kVectorBytes) {
    const auto scaled = [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
      return hn::ConvertTo(kFloats, access.get(sums + offset) - hn::Set(kInts, finish.shifted ? cpu::kSumShift : 0)) *
             as_floats(access.get(multipliers + offset));
    };
    byte* const target = output + pixels[r];
    if (finish.kind == Finish::Kind::kActivations) {
      const auto part = [&](ptrdiff_t v)
                            TERCEL_LAMBDA { return round_to_int(scaled(HWY_MIN(v * kVectorBytes, last), Whole{})); };
      const Bits first = part(0);
      const Bits second = part(1);
      const Bits bytes = max_vectors(Form::kDense) == 2 ? narrow(first, second, first, second, finish.zero_point)
                                                        : narrow(first, second, part(2), part(3), finish.zero_point);
      store_range(clamp_activations(bytes, finish.lowest, finish.highest), 0, channels, target);
    } else if (finish.kind == Finish::Kind::kSums) {
      std::memcpy(target, sums, 4 * channels);
    } else {
      const byte* const other = addend == nullptr ? nullptr : addend + pixels[r];
      for_each_vector(4 * channels, [&](ptrdiff_t offset, auto access) TERCEL_LAMBDA {
        Floats result = multipliers == nullptr ? as_floats(access.get(sums + offset)) : scaled(offset, access);
        if (other != nullptr) result += as_floats(access.get(other + offset));
        activate(finish, [&](const auto& body) TERCEL_LAMBDA { body(result, offset); }, access);
        access.put(as_bits(result), target + offset);
      });
    }
  }
}

// The last vector of each pixel is reached through `last`.
template <int kRows, int kVectors, class Access>
TERCEL_INLINE void store_floats(Floats (&results)[kRows][kVectors], const MultiplyArguments& arguments,
                                const ptrdiff_t* pixels, Access last) {
  const auto for_each_result = [&](auto body) TERCEL_LAMBDA {
    TERCEL_UNROLL for (int r = 0; r < kRows; ++r) {
      const ptrdiff_t pixel = pixels[r];
      TERCEL_UNROLL for (int v = 0; v + 1 < kVectors; ++v) body(results[r][v], pixel + v * kVectorBytes, Whole{});
      body(results[r][kVectors - 1], pixel + (kVectors - 1) * kVectorBytes, last);
    }
  };
  if (const byte* addend = arguments.addend) {
    for_each_result([&](Floats& x, ptrdiff_t place, auto access)
                        TERCEL_LAMBDA { x += as_floats(access.get(addend + place)); });
  }
  activate(arguments.finish, [&](const auto& body) TERCEL_LAMBDA {
    TERCEL_UNROLL for (int i = 0; i < kRows * kVectors; ++i)
        body(results[i % kRows][i / kRows], i / kRows * kVectorBytes);
  });
  byte* const output = arguments.output;
  for_each_result([&](Floats x, ptrdiff_t place, auto access)
                      TERCEL_LAMBDA { access.put(as_bits(x), output + place); });
}

// Integer sums as floats.
template <int kRows, int kVectors>
TERCEL_INLINE void store_scaled(const Bits (&sums)[kRows][kVectors], const byte* multipliers,
                                const MultiplyArguments& arguments, const ptrdiff_t* pixels) {
  const Floats low = hn::Set(kFloats, arguments.finish.low);
  const Floats high = hn::Set(kFloats, arguments.finish.high);
  const ptrdiff_t last_bytes = 4 * (arguments.channels - (kVectors - 1) * kLanes);
  byte* const output = arguments.output;
  TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
    const Floats multiplier = as_floats(load(multipliers + v * kVectorBytes));
    TERCEL_UNROLL for (int r = 0; r < kRows; ++r) {
      const Bits result = as_bits(VectorMath::clip(hn::ConvertTo(kFloats, sums[r][v]) * multiplier, low, high));
      byte* const target = output + pixels[r] + v * kVectorBytes;
      kHasMasks&& v + 1 == kVectors ? store_range(result, 0, last_bytes, target) : store(result, target);
    }
  }
}

// Narrows four vectors at a time: one pixel of a wide panel, or two or four of a narrow one.
template <int kRows, int kVectors>
TERCEL_INLINE void store_activations(const Bits (&sums)[kRows][kVectors], const byte* multipliers, ptrdiff_t row_bytes,
                                     const MultiplyArguments& arguments, const ptrdiff_t* pixels) {
  constexpr int kSlots = kVectors == 3 ? 4 : kVectors;
  constexpr int kPixels = 4 / kSlots;
  constexpr int kCount = (kRows + kPixels - 1) / kPixels;
  Bits narrowed[kCount];
  with_shift(arguments.finish, [&]<bool kShifted>(int zero_point) TERCEL_LAMBDA {
    TERCEL_UNROLL for (int i = 0; i < kCount; ++i) {
      const auto part = [&](int slot) TERCEL_LAMBDA {
        const int v = HWY_MIN(slot % kSlots, kVectors - 1);
        return scale_sums<kShifted>(sums[HWY_MIN(i * kPixels + slot / kSlots, kRows - 1)][v],
                                    multipliers + v * kVectorBytes, row_bytes);
      };
      narrowed[i] = narrow(part(0), part(1), part(2), part(3), zero_point);
    }
  });
  clamp_all(narrowed, arguments.finish);
  byte* const output = arguments.output;
  const ptrdiff_t channels = arguments.channels;
  if (kHasMasks && channels != kVectors * kLanes) {
    TERCEL_UNROLL for (int r = 0; r < kRows; ++r)
        store_range(narrowed[r / kPixels], r % kPixels * kSlots * kLanes, channels, output + pixels[r]);
    return;
  }
  TERCEL_UNROLL for (int r = 0; r < kRows; ++r)
      store_piece<kVectors * kLanes>(narrowed[r / kPixels], r % kPixels * kSlots * kLanes, output + pixels[r]);
}

// See weights/runs.h. The registers hold the 16-bit sums of a run, and the 32-bit ones wait in memory.
template <int kRows, int kVectors, class NextTap>
TERCEL_INLINE void sum_in_runs(Bits (&sums)[kRows][kVectors], const std::int32_t* tap, const std::int32_t* end,
                               const NextTap& next_tap) {
  alignas(kVectorBytes) byte totals[kRows * kVectors][kVectorBytes];
  const auto for_each_sum = [&](auto body) TERCEL_LAMBDA {
    TERCEL_UNROLL for (int i = 0; i < kRows * kVectors; ++i) body(sums[i / kVectors][i % kVectors], totals[i]);
  };
  ptrdiff_t offset = *tap;
  do {
    for_each_sum([](Bits sum, byte* total) TERCEL_LAMBDA { store(sum, total); });
    asm volatile("" : "+m"(totals));
    next_tap(~offset,
             [&](int r, int v, Bits input, Bits factor) TERCEL_LAMBDA { sums[r][v] = pair_products(input, factor); });
    while ((offset = *++tap) >= 0) {
      next_tap(offset, [&](int r, int v, Bits input, Bits factor) TERCEL_LAMBDA {
        sums[r][v] = as_bits(hn::BitCast(kShorts, sums[r][v]) + hn::BitCast(kShorts, pair_products(input, factor)));
      });
    }
    for_each_sum([](Bits& sum, const byte* total)
                     TERCEL_LAMBDA { sum = dot_pairs(load(total), sum, as_bits(hn::Set(kShorts, 1))); });
  } while (tap != end);
}

// `multipliers` has rows of `row_bytes`.
template <class Sum, int kRows, int kVectors>
TERCEL_INLINE void finish_tile(Sum (&sums)[kRows][kVectors], const byte* multipliers, ptrdiff_t row_bytes,
                               const MultiplyArguments& arguments, const ptrdiff_t* pixels) {
  constexpr bool kIntegers = std::is_same_v<Sum, Bits>;
  const bool whole = arguments.channels == kVectors * kLanes;
  if constexpr (kIntegers) {
    if (HWY_UNLIKELY(arguments.finish.kind == Finish::Kind::kFloats && arguments.addend == nullptr &&
                     (kHasMasks || whole))) {
      store_scaled(sums, multipliers, arguments, pixels);
      return;
    }
  }
  if (HWY_UNLIKELY((!kHasMasks && !whole) || (kIntegers && arguments.finish.kind != Finish::Kind::kActivations))) {
    const bool bare = kIntegers && whole && arguments.finish.kind == Finish::Kind::kSums;
    alignas(kVectorBytes) byte apart[kRows][kVectors * kVectorBytes];
    byte* const output = arguments.output;
    TERCEL_UNROLL for (int r = 0; r < kRows; ++r) {
      byte* const target = bare ? output + pixels[r] : apart[r];
      TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) store(as_bits(sums[r][v]), target + v * kVectorBytes);
    }
    if (!bare) finish_apart(apart[0], kRows, kIntegers ? multipliers : nullptr, arguments, pixels);
  } else if constexpr (kIntegers) {
    store_activations(sums, multipliers, row_bytes, arguments, pixels);
  } else if (kHasMasks && !whole) {
    store_floats(sums, arguments, pixels, Prefix{4 * (arguments.channels - (kVectors - 1) * kLanes)});
  } else {
    store_floats(sums, arguments, pixels, Whole{});
  }
}

template <Arithmetic kArithmetic, Form kForm, int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(const MultiplyArguments& arguments, ptrdiff_t first, ptrdiff_t tiles,
                                 const byte*& ahead, ptrdiff_t ahead_step) {
  using Sum = SumOf<kArithmetic>;
  constexpr hn::DFromV<Sum> kSums;
  constexpr ptrdiff_t kTapBytes = kVectors * kVectorBytes;
  const byte* upcoming = ahead;
  for (; tiles > 0; --tiles, first += kRows) {
    const byte* weights = arguments.weights;
    const byte* rows[kRows];
    Sum sums[kRows][kVectors];
    TERCEL_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = arguments.input + arguments.input_pixels[first + r];
    const auto start_from = [&](int r, const byte* source) TERCEL_LAMBDA {
      TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::BitCast(kSums, load(source + v * kVectorBytes));
    };
    if (kForm == Form::kDense && HWY_UNLIKELY(arguments.partial != nullptr)) {
      TERCEL_UNROLL for (int r = 0; r < kRows; ++r)
          start_from(r, arguments.partial + HWY_MIN(first + r, arguments.pixels - 1) * kTapBytes);
    } else {
      TERCEL_UNROLL for (int r = 0; r < kRows; ++r) start_from(r, weights);
    }
    // Calls `body(row, vector, input, weights)` for each sum of the tile.
    const auto next_tap = [&](ptrdiff_t offset, const auto& body) TERCEL_LAMBDA {
      weights += kTapBytes;
      if constexpr (kForm != Form::kDepthwise &&
                    kVectors > (kForm == Form::kFolded ? 3 : 1)) {  // the tallest tile has no general register to spare
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += ahead_step;
      }
      Bits factors[kVectors];
      TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] = load(weights + v * kVectorBytes);
      TERCEL_UNROLL for (int r = 0; r < kRows; ++r) {
        TERCEL_UNROLL for (int v = 0; v < kVectors; ++v) {
          const byte* const input = rows[r] + offset;
          body(r, v,
               kForm == Form::kDepthwise ? load(input + v * kVectorBytes)
               : kForm == Form::kFolded  ? broadcast_two(input)
                                         : broadcast(input),
               factors[v]);
        }
      }
    };
    const std::int32_t* tap = arguments.taps;
    const std::int32_t* const end = tap + arguments.tap_count;
    if constexpr (kArithmetic == Arithmetic::kQuads && kQuadsSaturate) {
      sum_in_runs(sums, tap, end, next_tap);
    } else {
      do {
        next_tap(*tap, [&](int r, int v, Bits input, Bits factor)
                           TERCEL_LAMBDA { sums[r][v] = accumulate<kArithmetic>(sums[r][v], input, factor); });
      } while (++tap != end);
    }

    const ptrdiff_t* pixels = arguments.output_pixels + first;
    if constexpr (kForm == Form::kFolded) {
      Sum totals[kRows][(kVectors + 1) / 2];
      TERCEL_UNROLL for (int r = 0; r < kRows; ++r) {
        TERCEL_UNROLL for (int v = 0; v < kVectors; v += 2) {
          const Sum next = sums[r][HWY_MIN(v + 1, kVectors - 1)];
          totals[r][v / 2] = hn::ConcatEven(kSums, next, sums[r][v]) + hn::ConcatOdd(kSums, next, sums[r][v]);
        }
      }
      finish_tile(totals, weights + kTapBytes, kTapBytes, arguments, pixels);
    } else {
      finish_tile(sums, weights + kTapBytes, kTapBytes, arguments, pixels);
    }
  }
  ahead = upcoming;
}

template <Arithmetic kArithmetic, Form kForm, int kVectors>
void multiply_panel(const MultiplyArguments& arguments) {
  constexpr int kRows = tile_rows(kArithmetic, kVectors);
  constexpr int kFewRows = (kRows + 1) / 2;
  const ptrdiff_t pixels = arguments.pixels;
  const ptrdiff_t tiles = (pixels + kRows - 1) / kRows;
  // The next panel lies behind this one, and is fetched bit by bit while this one is worked on.
  const byte* ahead = arguments.weights + (arguments.tap_count + 1) * kVectors * kVectorBytes;
  const ptrdiff_t step = HWY_MIN(kVectors * kVectorBytes / tiles + 1, 64);
  // Tiles that are one row short make up for an uneven count, if there are enough of them. Else the last repeats a
  // pixel.
  const ptrdiff_t excess = tiles * kRows - pixels;
  const bool evens_out = excess <= tiles && pixels > 1;
  const ptrdiff_t full = evens_out ? tiles - excess : tiles - 1;
  const ptrdiff_t done = full * kRows;
  if (full > 0) multiply_tiles<kArithmetic, kForm, kRows, kVectors>(arguments, 0, full, ahead, step);
  if (evens_out || pixels - done > kFewRows) {
    multiply_tiles<kArithmetic, kForm, kRows - 1, kVectors>(arguments, done, tiles - full, ahead, step);
  } else if (pixels - done > 1) {
    multiply_tiles<kArithmetic, kForm, kFewRows, kVectors>(arguments, done, 1, ahead, step);
  } else {
    multiply_tiles<kArithmetic, kForm, 1, kVectors>(arguments, done, 1, ahead, step);
  }
}

template <Arithmetic kArithmetic, Form kForm, int kVectors = max_vectors(kForm)>
void multiply(const MultiplyArguments& arguments) {
  if constexpr (kVectors > 1) {
    if (arguments.vectors < kVectors) {
      multiply<kArithmetic, kForm, kVectors - 1>(arguments);
      return;
    }
  }
  multiply_panel<kArithmetic, kForm, kVectors>(arguments);
}

template <Arithmetic kArithmetic>
double peak(int rounds) {
  constexpr int kSums = 12;
  SumOf<kArithmetic> sums[kSums];
  TERCEL_UNROLL for (auto& sum : sums) sum = hn::Zero(hn::DFromV<SumOf<kArithmetic>>());
  Bits operand = as_bits(hn::Set(kFloats, 1.F));
  for (int round = 0; round < rounds; ++round) {
    TERCEL_UNROLL for (auto& sum : sums) {
      pin(operand);
      sum = accumulate<kArithmetic>(sum, operand, operand);
      pin(sum);
    }
  }
  return static_cast<double>(rounds) * kSums * kLanes * cpu::elements_per_lane(kArithmetic);
}

template <Arithmetic kArithmetic, Form kForm>
consteval cpu::MultiplyKernel multiply_kernel() {
  // Depthwise weights are too large, and too few, for runs. Only the widest vectors are hard to fill.
  constexpr bool kTrueQuads = kHasQuads && !kQuadsSaturate;
  constexpr std::array kPays = {
      true, kHasPairs && (kForm == Form::kDense || (kForm == Form::kDepthwise && !kTrueQuads)),
      kHasQuads && (kForm == Form::kDense || !kQuadsSaturate), kHasBfloats && kForm == Form::kDense};
  constexpr auto kIndex = static_cast<std::size_t>(kArithmetic);
  if constexpr ((kForm != Form::kFolded || kLanes >= 16) && kPays[kIndex]) {
    const float per_lane = std::array{2.F, kTrueQuads ? 4.F : 3.2F, kQuadsSaturate ? 4.6F : 8.F, 4.F}[kIndex];
    return {multiply<kArithmetic, kForm>, max_vectors(kForm), tile_rows(kArithmetic, max_vectors(kForm)),
            per_lane * kLanes, peak<kArithmetic>};
  }
  return {};
}

template <Form kForm>
consteval auto multiply_kernels() {
  return std::array{multiply_kernel<Arithmetic::kFloat, kForm>(), multiply_kernel<Arithmetic::kPairs, kForm>(),
                    multiply_kernel<Arithmetic::kQuads, kForm>(), multiply_kernel<Arithmetic::kBfloats, kForm>()};
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
