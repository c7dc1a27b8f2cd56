// Float depthwise convolution for windows 5 and 7 wide, read straight from an unpadded picture.
//
// A register tile is one vector of channels of some neighbouring outputs in a row. Each input vector is loaded once and
// serves all outputs whose windows hold it. Rows of padding are skipped. Only the outer columns of a tile can be
// padding; they are read from the nearest real column and masked. Weights are panels of one vector (see multiply.h).
#pragma once

#include "backends/cpu/kernels/activate.h"

namespace tercel::TERCEL_VARIANT {
namespace {

using cpu::SlideArguments;

template <int kWidth, int kStride, int kOutputs, class Access>
HWY_NOINLINE void slide_tiles(const SlideArguments& given, ptrdiff_t first_byte, ptrdiff_t end_byte, Access access) {
  constexpr int kSpan = (kOutputs - 1) * kStride + kWidth;
  constexpr int kRim = kWidth / 2;
  const SlideArguments a = given;  // a copy, which stores cannot alias
  const ptrdiff_t panel_bytes = (a.kernel_rows * kWidth + 1) * kVectorBytes;
  for (ptrdiff_t y = 0; y < a.rows; ++y) {
    const ptrdiff_t top = a.top + y * a.row_step;
    const ptrdiff_t first_row = HWY_MAX(-top, 0);
    const ptrdiff_t end_row = HWY_MIN(a.kernel_rows, a.input_rows - top);

    for (ptrdiff_t start = 0; start < a.columns; start += kOutputs) {
      const ptrdiff_t x = HWY_MIN(start, a.columns - kOutputs);  // the last tile overlaps the one before
      const ptrdiff_t left = a.left + x * kStride;
      ptrdiff_t rim_offsets[2 * kRim];
      Bits rim_masks[2 * kRim];
      TERCEL_UNROLL for (int i = 0; i < 2 * kRim; ++i) {
        const ptrdiff_t column = left + (i < kRim ? i : kSpan - 2 * kRim + i);
        const bool inside = column >= 0 && column < a.input_columns;
        rim_offsets[i] = ((inside ? column : left + kRim) - (left + kRim)) * a.input.column_stride;
        rim_masks[i] = hn::Set(kInts, inside ? -1 : 0);
      }
      const byte* const corner =
          a.input.data + (top + first_row) * a.input.row_stride + (left + kRim) * a.input.column_stride;
      const ptrdiff_t place = y * a.output.row_stride + x * a.output.column_stride;
      const byte* panel = a.weights + first_byte / kVectorBytes * panel_bytes;
      for (ptrdiff_t offset = first_byte; offset < end_byte; offset += kVectorBytes, panel += panel_bytes) {
        Floats sums[kOutputs];
        TERCEL_UNROLL for (Floats& sum : sums) sum = as_floats(access.get(panel));
        const byte* weights = panel + (1 + first_row * kWidth) * kVectorBytes;
        const byte* line = corner + offset;
        for (ptrdiff_t row = first_row; row < end_row;
             ++row, weights += kWidth * kVectorBytes, line += a.input.row_stride) {
          Floats factors[kWidth];
          TERCEL_UNROLL for (int k = 0; k < kWidth; ++k) factors[k] = as_floats(access.get(weights + k * kVectorBytes));
          const byte* next = line;
          TERCEL_UNROLL for (int c = 0; c < kSpan; ++c) {
            const int rim = c < kRim ? c : c - (kSpan - 2 * kRim);
            const bool on_rim = c < kRim || c >= kSpan - kRim;
            const Floats input =
                as_floats(on_rim ? hn::And(access.get(line + rim_offsets[rim]), rim_masks[rim]) : access.get(next));
            if (!on_rim) step_pointer(next, a.input.column_stride);
            TERCEL_UNROLL for (int k = c % kStride; k < kWidth; k += kStride) {
              const int o = (c - k) / kStride;
              if (c >= k && o < kOutputs) sums[o] = hn::MulAdd(input, factors[k], sums[o]);
            }
          }
        }

        const auto for_each_output = [&](auto* pointer, auto body) TERCEL_LAMBDA {
          TERCEL_UNROLL for (Floats& sum : sums) {
            body(sum, pointer);
            step_pointer(pointer, a.output.column_stride);
          }
        };
        if (a.addend != nullptr)
          for_each_output(a.addend + place + offset,
                          [&](Floats& sum, const byte* source) TERCEL_LAMBDA { sum += as_floats(access.get(source)); });
        activate(a.finish,
                 [&](const auto& body) TERCEL_LAMBDA { TERCEL_UNROLL for (Floats& sum : sums) body(sum, offset); });
        for_each_output(a.output.data + place + offset,
                        [&](Floats sum, byte* target) TERCEL_LAMBDA { access.put(as_bits(sum), target); });
      }
    }
  }
}

template <int kWidth, int kStride>
void slide(const SlideArguments& arguments) {
  const ptrdiff_t columns = arguments.columns;
  const ptrdiff_t bytes = 4 * arguments.channels;
  const ptrdiff_t whole = bytes / kVectorBytes * kVectorBytes;
  const auto run = [&]<int kOutputs>() TERCEL_LAMBDA {
    if (whole > 0) slide_tiles<kWidth, kStride, kOutputs>(arguments, 0, whole, Whole{});
    if (whole < bytes)
      slide_tiles < kWidth, kStride,
          kHasMasks || kOutputs<4 ? kOutputs : 4>(arguments, whole, bytes, Prefix{bytes - whole});
  };
  const auto covered = [&](ptrdiff_t outputs) {
    return columns < outputs ? 8 * columns + 8 : (columns + outputs - 1) / outputs * (outputs + 1);
  };
  if (columns < 4) {
    run.template operator()<1>();
  } else if (covered(4) < HWY_MIN(covered(7), covered(8))) {
    run.template operator()<4>();
  } else if (covered(7) < covered(8)) {
    run.template operator()<7>();
  } else {
    run.template operator()<8>();
  }
}

// Emulated vectors do not stay in registers, and take minutes to compile.
template <int kWidth, int kStride>
consteval cpu::SlideKernel slide_kernel() {
  if constexpr (HWY_TARGET != HWY_EMU128)
    return {cpu::Arithmetic::kFloat, kWidth, kStride, false, slide<kWidth, kStride>};
  return {};
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
