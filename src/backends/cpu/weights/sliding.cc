// Packs 8-bit depthwise weights for kernels/slide_bytes.h.
#include <cstring>

#include "backends/cpu/weights/panel_writer.h"

namespace tercel::cpu {

bool has_wide_channel(const Filter& filter) {
  std::vector<std::int16_t> centred(filter.rows() * filter.columns() * filter.depth());
  for (int64_t channel = 0; channel < filter.outputs(); ++channel) {
    centre_weights(filter, channel, centred.data());
    if (totals_of(filter, channel, centred).wide) return true;
  }
  return false;
}

PackedWeights pack_sliding_bytes(const Kernels& kernels, const Filter& filter, const SlideKernel& kernel) {
  const int side = kernel.width;
  const int area = side * side;
  const int together = SlideKernel::rows_together(kernel.stride);
  const int round_rows = divide_up(side + together - 1, 4) * side * together;
  const int lanes = 4 * kernels.lanes;
  const int64_t row_bytes = int64_t{4} * lanes;
  std::vector<std::int16_t> centred(filter.outputs() * area);
  for (int64_t c = 0; c < filter.outputs(); ++c) centre_weights(filter, c, &centred[c * area]);

  // What a byte cannot hold of a weight goes into further rounds.
  PackedWeights packed{Arithmetic::kQuads, Form::kDepthwise};
  for (const Span channels : cut_into_panels({0, static_cast<ptrdiff_t>(filter.outputs())}, lanes)) {
    const auto [least, most] =
        std::ranges::minmax(std::span(centred).subspan(channels.first * area, channels.count * area));
    const int rounds = std::max({divide_up(std::max<int>(most, 0), 127), divide_up(std::max(-least, 0), 128), 1});
    packed.panels.push_back(
        {packed.bytes, static_cast<int>(channels.first), static_cast<int>(channels.count), 4, 0, rounds});
    packed.bytes += (rounds * round_rows + 3) * row_bytes;
  }
  packed.data = allocate(packed.bytes);
  std::memset(packed.data.get(), 0, packed.bytes);

  for (Panel& panel : packed.panels) {
    const int band = lanes / SlideKernel::bands_for(kernels.lanes, panel.channels);
    const auto channel_at = [&](int /*row*/, int lane) {
      const int channel = (lane % kernels.lanes / 4 * 16 + lane / kernels.lanes * 4 + lane % 4) % band;
      return channel < panel.channels ? channel : -1;
    };
    const auto weights_of = [&](int c) {
      return std::span(centred).subspan(int64_t{panel.first_channel + c} * area, area);
    };
    std::vector<WeightTotals> totals(panel.channels);
    for (int c = 0; c < panel.channels; ++c) totals[c] = totals_of(filter, panel.first_channel + c, weights_of(c));
    write_integer_ends(kernels, filter, totals, channel_at, panel.tap_count * round_rows, panel, packed.at(panel));
    for (int lane = 0; lane < lanes; ++lane) {
      const int c = channel_at(0, lane);
      if (c < 0) continue;
      const std::int16_t* weight = weights_of(c).data();
      for (int y = 0; y < side; ++y) {
        for (int x = 0; x < side; ++x) {
          byte* round = packed.at(panel) + row_bytes + int64_t{4} * lane;
          for (int rest = *weight++; rest != 0; round += round_rows * row_bytes) {
            const int part = std::clamp(rest, -128, 127);
            rest -= part;
            for (int output = 0; output < together; ++output)
              round[(((y + output) / 4 * side + x) * together + output) * row_bytes + (y + output) % 4] =
                  static_cast<byte>(part);
          }
        }
      }
    }
  }
  return packed;
}

}  // namespace tercel::cpu
