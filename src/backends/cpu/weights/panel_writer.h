// Lays panels down one after another.
#pragma once

#include <span>

#include "backends/cpu/machine.h"
#include "backends/cpu/weights/packed.h"

namespace tercel::cpu {

// Cuts `channels` into panels of `width`, and one for the rest.
std::vector<Span> cut_into_panels(Span channels, ptrdiff_t width);

struct WeightTotals : WeightRange {
  bool wide = false;  // see Panel
  bool may_shift = false;
};
// Writes a channel's integer weights, less their zero point.
WeightTotals centre_weights(const Kernels& kernels, const Filter& filter, int64_t channel, std::int16_t* target);

// For each lane of a row of a panel, which of the panel's channels it is for, or -1.
using LaneChannels = std::array<std::int8_t, kMaxPanelChannels>;

// Writes the bias, and the rows behind the `rows_between` of weights. The kernel multiplies the input as it is stored,
// so the bias takes its zero point out. `totals` has an entry for each channel of the panel.
void write_integer_ends(const Kernels& kernels, const Filter& filter, std::span<const WeightTotals> totals,
                        const LaneChannels& of_bias, const LaneChannels& of_multipliers, int rows_between, Panel& panel,
                        byte* target);

// Marks each tap of four weights that one quad cannot multiply exactly.
void mark_large_quads(const Kernels& kernels, const std::int16_t* weights, std::span<std::uint8_t> marks);

class PanelWriter {
 public:
  PanelWriter(const Kernels& kernels, Shelf& shelf, Arithmetic arithmetic, Form form);

  // Makes room for all panels at once. `lanes` is the total of taps times channels. Integer panels may outgrow it.
  void reserve(int64_t panels, int64_t lanes);

  // The taps of the panels that follow.
  void set_taps(std::vector<Tap> taps);

  // Adds a panel with no bias, and returns where its weights go: a row of `panel.vectors` vectors for each tap.
  Block add_bare(Span channels);
  // `matrix` has a row for each channel, and `bias` an entry for each channel of the whole layer.
  void add_floats(Span channels, const float* bias, const void* matrix);

  // `matrix` has a row for each channel, with a lane's worth of centred weights for each tap. It is used up.
  void add_integers(Span channels, const Filter& filter, std::span<std::int16_t> matrix,
                    std::span<const WeightTotals> totals);

  PackedWeights& weights() { return packed_; }

 private:
  int64_t row_bytes_for(Span channels) const { return 4 * round_up<int64_t>(channels.count * fold_, kernels_.lanes); }
  // Its bias and unused lanes are zero.
  Panel& add_panel(Span channels, int first_tap, int tap_count);
  void write_lanes(Block target, const void* matrix, int64_t channels, int64_t taps) const;
  std::vector<Tap> take_quads(Span channels, std::span<std::int16_t> matrix, std::span<const WeightTotals> totals);
  void write_quads(Span channels, std::span<std::int16_t> matrix, std::span<const WeightTotals> totals);

  const Kernels& kernels_;
  Shelf& shelf_;
  PackedWeights packed_;
  int fold_;  // lanes for each channel
  int64_t capacity_ = 0;
  std::vector<Tap> taps_;
  int first_tap_ = 0;
  std::vector<std::int8_t> quads_;  // by channel
  std::vector<std::int8_t> further_rows_;
  std::vector<std::int8_t> rows_;  // by tap
};

}  // namespace tercel::cpu
