// Packs 8-bit depthwise weights for kernels/slide_bytes.h.
#include <cstring>

#include "backends/cpu/weights/panel_writer.h"

namespace tercel::cpu {

PackedWeights pack_sliding_bytes(const Kernels& kernels, Shelf& shelf, const Filter& filter,
                                 const SlideKernel& kernel) {
  const int side = kernel.width;
  const int area = side * side;
  const int together = SlideKernel::rows_together(kernel.stride);
  const int round_rows = divide_up(side + together - 1, 4) * side * together;
  const int lanes = 4 * kernels.lanes;
  const int64_t row_bytes = int64_t{4} * lanes;
  std::vector<std::int16_t> centred(filter.outputs() * area);
  std::vector<WeightTotals> totals(filter.outputs());
  for (int64_t c = 0; c < filter.outputs(); ++c) totals[c] = centre_weights(kernels, filter, c, &centred[c * area]);

  // What a byte cannot hold of a weight goes into further rounds.
  PackedWeights packed{Arithmetic::kQuads, Form::kDepthwise};
  for (const Span channels : cut_into_panels({0, static_cast<ptrdiff_t>(filter.outputs())}, lanes)) {
    int rounds = 1;
    for (const WeightTotals& channel : std::span(totals).subspan(channels.first, channels.count))
      rounds = std::max(rounds, (channel.largest + 126) / 127);
    packed.panels.push_back(
        {packed.bytes, static_cast<int>(channels.first), static_cast<int>(channels.count), 4, 0, rounds});
    packed.bytes += (rounds * round_rows + 3) * row_bytes;
  }
  packed.data = shelf.take(packed.bytes, packed.bytes);
  std::memset(packed.data.get(), 0, packed.bytes);

  std::vector<int64_t> places;  // of each weight in a round, for each output row
  for (int i = 0; i < area * together; ++i) {
    const int output = i % together;
    const int row = i / together / side + output;
    places.push_back(((row / 4 * side + i / together % side) * together + output) * row_bytes + row % 4);
  }
  for (Panel& panel : packed.panels) {
    const int band = lanes / SlideKernel::bands_for(kernels.lanes, panel.channels);
    LaneChannels channels{};
    for (int lane = 0; lane < lanes; ++lane) {
      const int quarter = lane / kernels.lanes;
      const int within = lane - quarter * kernels.lanes;
      const int c = (within / 4 * 16 + quarter * 4 + within % 4) & (band - 1);
      channels[lane] = static_cast<std::int8_t>(c < panel.channels ? c : -1);
      if (c >= panel.channels) continue;
      std::int16_t const* weights = &centred[int64_t{panel.first_channel + c} * area];
      byte* const first_round = packed.at(panel) + row_bytes + int64_t{4} * lane;
      for (int64_t i = 0; i < area; ++i) {
        byte* round = first_round;
        for (int rest = weights[i], left = panel.tap_count; left > 0; --left, round += round_rows * row_bytes) {
          const int part = std::clamp(rest, -128, 127);
          rest -= part;
          round[places[i * together]] = round[places[(i + 1) * together - 1]] = static_cast<byte>(part);
        }
      }
    }
    write_integer_ends(kernels, filter, std::span(totals).subspan(panel.first_channel, panel.channels), channels,
                       channels, panel.tap_count * round_rows, panel, packed.at(panel));
  }
  return packed;
}

}  // namespace tercel::cpu
