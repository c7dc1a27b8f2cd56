// Float depthwise convolution for 3x3 windows, whose nine weights stay in registers.
//
// One vector of channels sweeps along a band of rows. Each column of input is loaded once, and goes into the sums of
// all the windows that hold it; the oldest of those is then complete. Arguments and weights are as for slide.h.
#pragma once

#include "backends/cpu/kernels/activate.h"

namespace tercel::TERCEL_VARIANT {
namespace {

template <int kStride, int kRows, class Access>
HWY_NOINLINE void sweep_band(const cpu::SlideArguments& a, ptrdiff_t y, ptrdiff_t first_byte, ptrdiff_t end_byte,
                             Access access) {
  constexpr int kHeight = (kRows - 1) * kStride + 3;
  const cpu::Finish finish = a.finish;
  const ptrdiff_t pitch = a.input.column_stride;
  const Block output = a.output;
  const ptrdiff_t columns = a.columns;
  const bool left_padded = a.left < 0;
  const bool right_padded = a.left + (columns - 1) * kStride + 2 >= a.input_columns;
  const byte* lines[kHeight];
  TERCEL_UNROLL for (int i = 0; i < kHeight; ++i) {
    const ptrdiff_t row = a.top + y * kStride + i;
    lines[i] = row >= 0 && row < a.input_rows ? a.input.data + row * a.input.row_stride + a.left * pitch : a.padding;
  }
  const ptrdiff_t to_addend = a.addend == nullptr ? 0 : a.addend - output.data;
  for (ptrdiff_t channel = first_byte; channel < end_byte; channel += kVectorBytes) {
    const byte* panel = a.weights + 10 * channel;
    Floats factors[3][3];
    TERCEL_UNROLL for (int i = 0; i < 9; ++i) factors[i / 3][i % 3] =
        as_floats(access.get(panel + (i + 1) * kVectorBytes));
    using Sums = std::array<Floats, kRows>;
    const auto fresh = [&]() TERCEL_LAMBDA {
      Sums sums;
      sums.fill(as_floats(access.get(panel)));
      return sums;
    };
    ptrdiff_t offset = channel;
    // Adds the next column of input to each of `targets`, as the column of its window that `taps` gives.
    const auto add_column = [&](auto taps, auto&... targets) TERCEL_LAMBDA {
      TERCEL_UNROLL for (int i = 0; i < kHeight; ++i) {
        const Floats input = as_floats(access.get(lines[i] + offset));
        const auto add_to = [&](Sums& sums, int tap) TERCEL_LAMBDA {
          TERCEL_UNROLL for (int row = 0; row < kRows; ++row) {
            const int k = i - row * kStride;
            if (k >= 0 && k < 3) sums[row] = hn::MulAdd(input, factors[k][tap], sums[row]);
          }
        };
        int index = 0;
        (add_to(targets, taps[index++]), ...);
      }
      offset += pitch;
      asm("" : "+r"(offset));
    };
    byte* target = output.data + y * output.row_stride + channel;
    const auto complete = [&](Sums& sums) TERCEL_LAMBDA {
      const auto for_each_row = [&](const auto& body) TERCEL_LAMBDA {
        TERCEL_UNROLL for (int row = 0; row < kRows; ++row) body(sums[row], target + row * output.row_stride);
      };
      if (HWY_UNLIKELY(to_addend != 0))
        for_each_row([&](Floats& sum, const byte* place)
                         TERCEL_LAMBDA { sum += as_floats(access.get(place + to_addend)); });
      activate(finish, [&](const auto& body) TERCEL_LAMBDA {
        for_each_row([&](Floats& sum, const byte*) TERCEL_LAMBDA { body(sum, channel); });
      });
      for_each_row([&](Floats sum, byte* place) TERCEL_LAMBDA { access.put(as_bits(sum), place); });
      target += output.column_stride;
    };

    Sums oldest = fresh();
    if (left_padded) {
      offset += pitch;
    } else {
      add_column(std::array{0}, oldest);
    }
    Sums next = fresh();
    if (kStride == 1) add_column(std::array{1, 0}, oldest, next);
    for (ptrdiff_t x = right_padded ? 1 : 0; x < columns; ++x) {
      Sums newest = fresh();
      if constexpr (kStride == 1) {
        add_column(std::array{2, 1, 0}, oldest, next, newest);
        complete(oldest);
        oldest = std::exchange(next, newest);
      } else {
        add_column(std::array{1}, oldest);
        add_column(std::array{2, 0}, oldest, newest);
        complete(oldest);
        oldest = newest;
      }
    }
    if (right_padded && kStride == 2) add_column(std::array{1}, oldest);
    if (right_padded) complete(oldest);
  }
}

template <int kStride>
void sweep(const cpu::SlideArguments& arguments) {
  constexpr int kMost = kRegisters == 32 ? 4 : 2;
  const ptrdiff_t bytes = 4 * arguments.channels;
  const ptrdiff_t whole = bytes / kVectorBytes * kVectorBytes;
  ptrdiff_t y = 0;
  const auto bands = [&]<int kRows>(ptrdiff_t spared) TERCEL_LAMBDA {
    for (; y + kRows + spared <= arguments.rows; y += kRows) {
      if (whole > 0) sweep_band<kStride, kRows>(arguments, y, 0, whole, Whole{});
      if (whole < bytes) sweep_band<kStride, kRows>(arguments, y, whole, bytes, Prefix{bytes - whole});
    }
  };
  // A single row waits for its own sums, so shorter bands take its place where they can.
  bands.template operator()<kMost>(kMost == 4 && arguments.rows % 4 == 1 ? 5 : 0);
  if constexpr (kMost == 4) {
    bands.template operator()<3>(0);
    bands.template operator()<2>(0);
  }
  bands.template operator()<1>(0);
}

template <int kStride>
consteval cpu::SlideKernel sweep_kernel() {
  if constexpr (HWY_TARGET != HWY_EMU128) return {cpu::Arithmetic::kFloat, 3, kStride, true, sweep<kStride>};
  return {};
}

}  // namespace
}  // namespace tercel::TERCEL_VARIANT
