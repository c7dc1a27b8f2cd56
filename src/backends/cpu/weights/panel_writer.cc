#include "backends/cpu/weights/panel_writer.h"

#include <cstring>

#include "backends/cpu/weights/runs.h"

namespace tercel::cpu {
namespace {

// Takes from two neighbouring weights as much as one quad can multiply exactly.
void take_pair(std::int16_t* rest, std::int8_t* taken, bool saturates) {
  const int first = std::clamp<int>(rest[0], -128, 127);
  int second = std::clamp<int>(rest[1], -128, 127);
  if (saturates) second = std::clamp(second, -kRunLimit - std::min(first, 0), kRunLimit - std::max(first, 0));
  taken[0] = static_cast<std::int8_t>(first);
  taken[1] = static_cast<std::int8_t>(second);
  rest[0] = static_cast<std::int16_t>(rest[0] - first);
  rest[1] = static_cast<std::int16_t>(rest[1] - second);
}

bool may_overflow(double bound, float multiplier) {
  return bound >= 0x1p31 || bound * std::abs(multiplier) >= 0x1p30 || !std::isfinite(multiplier);
}

double bound_of_sum(const Filter& filter, int64_t channel, double magnitude) {
  return 255 * magnitude + std::abs(static_cast<double>(filter.product.bias[channel]));
}

}  // namespace

std::vector<Span> cut_into_panels(Span channels, ptrdiff_t width) {
  std::vector<Span> panels;
  for (ptrdiff_t first = channels.first; first < channels.end(); first += width)
    panels.push_back({first, std::min(width, channels.end() - first)});
  return panels;
}

WeightTotals centre_weights(const Kernels& kernels, const Filter& filter, int64_t channel, std::int16_t* target) {
  const int64_t count = filter.rows() * filter.columns() * filter.depth();
  const WeightRange range =
      kernels.centre(bytes_of(filter.weights) + channel * count, filter.weights.dtype() == DType::kInt8,
                     ir::zero_point_at(filter.quantization.value(), channel), target, count);
  const double bound = bound_of_sum(filter, channel, range.magnitude);
  const float multiplier = filter.product.multiplier[channel];
  const bool wide = may_overflow(bound, multiplier);
  // Shifted sums from 2^23 up must saturate, and not overflow on the way.
  const bool in_range =
      bound < 0x1p23 ? multiplier < 0x1p30F : bound < 0x1p26 && multiplier >= 0x1p-15F && multiplier < 1;
  return {range, wide, !wide && multiplier >= 0 && in_range};
}

bool may_be_wide(const Filter& filter) {
  const auto magnitude = static_cast<double>(255 * filter.rows() * filter.columns() * filter.depth());
  for (int64_t channel = 0; channel < std::ssize(filter.product.bias); ++channel) {
    if (may_overflow(bound_of_sum(filter, channel, magnitude), filter.product.multiplier[channel])) return true;
  }
  return false;
}

void write_integer_ends(const Kernels& kernels, const Filter& filter, std::span<const WeightTotals> totals,
                        const LaneChannels& of_bias, const LaneChannels& of_multipliers, int rows_between, Panel& panel,
                        byte* target) {
  panel.wide = std::ranges::any_of(totals, &WeightTotals::wide);
  panel.shifted = kernels.shifts_sums && filter.rectified && std::ranges::all_of(totals, &WeightTotals::may_shift);
  const int lanes = panel.vectors * kernels.lanes;
  std::array<std::int32_t, kMaxPanelChannels> bias{};
  std::array<float, 2 * kMaxPanelChannels> multipliers{};
  for (int lane = 0; lane < lanes; ++lane) {
    if (const int c = of_bias[lane]; c >= 0) {  // the bias may wrap; the sum cannot
      bias[lane] =
          static_cast<std::int32_t>((panel.wide ? 0 : filter.product.bias[panel.first_channel + c]) -
                                    int64_t{filter.input_zero_point} * totals[c].sum + (panel.shifted ? kSumShift : 0));
    }
    if (const int c = of_multipliers[lane]; c >= 0)
      multipliers[lane] = filter.product.multiplier[panel.first_channel + c];
    multipliers[lanes + lane] = -0x1p23F * multipliers[lane];
  }
  const std::size_t row_bytes = std::size_t{4} * lanes;
  std::memcpy(target, bias.data(), row_bytes);
  std::memcpy(target + (rows_between + 1) * row_bytes, multipliers.data(), 2 * row_bytes);
}

void mark_large_quads(const Kernels& kernels, const std::int16_t* weights, std::span<std::uint8_t> marks) {
  const int limit = kernels.quads_saturate ? kRunLimit : 2 * kRunLimit;
  // Negative if so. It has no branch, and reads whole words, so that the loop below vectorizes.
  const auto is_large = [&](const std::int16_t* pair) {
    std::int32_t word = 0;
    std::memcpy(&word, pair, sizeof(word));
    const std::int32_t first = (word << 16) >> 16;
    const std::int32_t second = word >> 16;
    return (first + 128) | (127 - first) | (second + 128) | (127 - second) | (limit + first + second) |
           (limit - first - second);
  };
  std::uint8_t* __restrict mark = marks.data();
  for (std::size_t tap = 0; tap < marks.size(); ++tap)
    mark[tap] |= static_cast<std::uint8_t>((is_large(weights + 4 * tap) | is_large(weights + 4 * tap + 2)) < 0);
}

PanelWriter::PanelWriter(const Kernels& kernels, Shelf& shelf, Arithmetic arithmetic, Form form)
    : kernels_(kernels), shelf_(shelf), packed_{arithmetic, form}, fold_(form == Form::kFolded ? 2 : 1) {}

void PanelWriter::reserve(int64_t panels, int64_t lanes) {
  capacity_ = 4 * (lanes + panels * 3 * kMaxPanelChannels);
  if (packed_.arithmetic == Arithmetic::kQuads) capacity_ += capacity_ / 4;  // pages that stay untouched cost nothing
  packed_.data = shelf_.take(capacity_, 4 * lanes);
}

void PanelWriter::set_taps(std::vector<Tap> taps) {
  taps_ = std::move(taps);
  first_tap_ = static_cast<int>(packed_.taps.size());
  // Runs give each panel a list of its own.
  if (packed_.arithmetic != Arithmetic::kQuads || !kernels_.quads_saturate)
    packed_.taps.insert(packed_.taps.end(), taps_.begin(), taps_.end());
}

Panel& PanelWriter::add_panel(Span channels, int first_tap, int tap_count) {
  const int64_t row_bytes = row_bytes_for(channels);
  const auto vectors = static_cast<int>(row_bytes / 4 / kernels_.lanes);
  const int64_t bytes = row_bytes * (tap_count + (in_integers(packed_.arithmetic) ? 3 : 1));
  if (packed_.bytes + bytes > capacity_) {
    capacity_ = 2 * (packed_.bytes + bytes);
    const std::shared_ptr<void> old = std::exchange(packed_.data, allocate(capacity_));
    if (old) std::memcpy(packed_.data.get(), old.get(), packed_.bytes);
  }
  Panel& panel = packed_.panels.emplace_back(Panel{packed_.bytes, static_cast<int>(channels.first),
                                                   static_cast<int>(channels.count), vectors, first_tap, tap_count});
  packed_.bytes += bytes;
  std::memset(packed_.at(panel), 0, 4 * fold_ * channels.count == row_bytes ? row_bytes : bytes);
  return panel;
}

void PanelWriter::write_lanes(Block target, const void* matrix, int64_t channels, int64_t taps) const {
  const ptrdiff_t size = target.column_stride;
  kernels_.copy({static_cast<const byte*>(matrix), size, static_cast<ptrdiff_t>(size * taps)}, target, taps, channels,
                size);
}

Block PanelWriter::add_bare(Span channels) {
  const Panel& panel = add_panel(channels, first_tap_, static_cast<int>(taps_.size()));

  const auto row_bytes = static_cast<ptrdiff_t>(row_bytes_for(channels));
  return {packed_.at(panel) + row_bytes, row_bytes, ptrdiff_t{4} * fold_};
}

void PanelWriter::add_floats(Span channels, const float* bias, const void* matrix) {
  write_lanes(add_bare(channels), matrix, channels.count, std::ssize(taps_));
  for (ptrdiff_t c = 0; c < channels.count; ++c)
    std::memcpy(packed_.at(packed_.panels.back()) + 4 * c * fold_, bias + channels.first + c, 4);
}

// What a quad cannot hold of a tap's weights goes into further taps that read the same input. Returns those.
std::vector<Tap> PanelWriter::take_quads(Span channels, std::span<std::int16_t> matrix,
                                         std::span<const WeightTotals> totals) {
  const int64_t length = std::ssize(matrix) / channels.count;
  const int64_t row_bytes = row_bytes_for(channels);
  quads_.resize(matrix.size());
  kernels_.saturate(matrix.data(), quads_.data(), std::ssize(matrix));
  further_rows_.clear();
  std::vector<Tap> further;
  std::vector<int> next_rows(taps_.size(), -1);  // for each row, further ones too, the one that takes what it has left
  std::vector<std::uint8_t> marks(length / 4);
  const int limit = kernels_.quads_saturate ? kRunLimit / 2 - 1 : 127;
  for (int64_t c = 0; c < channels.count; ++c) {
    if (totals[c].largest <= limit) continue;
    std::ranges::fill(marks, 0);
    mark_large_quads(kernels_, &matrix[c * length], marks);
    for (auto mark = marks.begin(); (mark = std::find(mark, marks.end(), 1)) != marks.end(); ++mark) {
      const int64_t quad = mark - marks.begin();
      std::int16_t* rest = &matrix[c * length + 4 * quad];
      std::int8_t* taken = &quads_[c * length + 4 * quad];
      for (int64_t row = quad / fold_;; row = next_rows[row]) {
        take_pair(rest, taken, kernels_.quads_saturate);
        take_pair(rest + 2, taken + 2, kernels_.quads_saturate);
        if ((rest[0] | rest[1] | rest[2] | rest[3]) == 0) break;
        if (next_rows[row] < 0) {
          next_rows[row] = static_cast<int>(next_rows.size());
          next_rows.push_back(-1);
          further.push_back(taps_[quad / fold_]);
          further_rows_.resize(further_rows_.size() + row_bytes);
        }
        taken = &further_rows_[(next_rows[row] - std::ssize(taps_)) * row_bytes + 4 * (c * fold_ + quad % fold_)];
      }
    }
  }
  return further;
}

void PanelWriter::write_quads(Span channels, std::span<std::int16_t> matrix, std::span<const WeightTotals> totals) {
  const std::vector<Tap> further = take_quads(channels, matrix, totals);
  const int64_t taps = std::ssize(taps_);
  const auto row_bytes = static_cast<ptrdiff_t>(row_bytes_for(channels));
  const auto write_rows = [&](byte* rows) {
    write_lanes({rows, row_bytes, ptrdiff_t{4} * fold_}, quads_.data(), channels.count, taps);
    std::ranges::copy(std::as_bytes(std::span(further_rows_)), rows + taps * row_bytes);
  };
  const bool own_taps = kernels_.quads_saturate || !further.empty();
  const Panel& panel = add_panel(channels, own_taps ? static_cast<int>(packed_.taps.size()) : first_tap_,
                                 static_cast<int>(taps + std::ssize(further)));
  byte* target = packed_.at(panel) + row_bytes;
  if (!kernels_.quads_saturate) {
    if (own_taps) packed_.taps.insert(packed_.taps.end(), taps_.begin(), taps_.end());
    packed_.taps.insert(packed_.taps.end(), further.begin(), further.end());
    write_rows(target);
    return;
  }
  rows_.assign(panel.tap_count * row_bytes, 0);
  write_rows(reinterpret_cast<byte*>(rows_.data()));
  for (const auto [row, starts_run] : arrange_runs(rows_, row_bytes)) {
    packed_.taps.emplace_back(row < taps ? taps_[row] : further[row - taps]).starts_run = starts_run;
    std::memcpy(std::exchange(target, target + row_bytes), &rows_[row * row_bytes], row_bytes);
  }
}

void PanelWriter::add_integers(Span channels, const Filter& filter, std::span<std::int16_t> matrix,
                               std::span<const WeightTotals> totals) {
  if (packed_.arithmetic == Arithmetic::kQuads) {
    write_quads(channels, matrix, totals);
  } else {
    write_lanes(add_bare(channels), matrix.data(), channels.count, std::ssize(taps_));
  }
  const auto spread_by = [&](int step) {
    LaneChannels lanes;
    lanes.fill(-1);
    for (ptrdiff_t c = 0; c < channels.count; ++c) lanes[c * step] = static_cast<std::int8_t>(c);
    return lanes;
  };
  Panel& panel = packed_.panels.back();
  write_integer_ends(kernels_, filter, totals.first(channels.count), spread_by(fold_), spread_by(1), panel.tap_count,
                     panel, packed_.at(panel));
  if (panel.wide && packed_.exact.bias.empty()) packed_.exact = filter.product;
}

}  // namespace tercel::cpu
