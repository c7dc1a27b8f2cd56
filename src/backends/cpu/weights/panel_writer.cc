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

template <class Stored>
void centre_run(const byte* stored, std::int16_t* target, int64_t count, int zero_point) {
  const auto* numbers = reinterpret_cast<const Stored*>(stored);
  for (int64_t i = 0; i < count; ++i) target[i] = static_cast<std::int16_t>(numbers[i] - zero_point);
}

}  // namespace

std::vector<Span> cut_into_panels(Span channels, ptrdiff_t width) {
  std::vector<Span> panels;
  for (ptrdiff_t first = channels.first; first < channels.end(); first += width)
    panels.push_back({first, std::min(width, channels.end() - first)});
  return panels;
}

void centre_weights(const Filter& filter, int64_t channel, std::int16_t* target) {
  const int64_t count = filter.rows() * filter.columns() * filter.depth();
  const auto centre = filter.weights.dtype() == DType::kInt8 ? centre_run<std::int8_t> : centre_run<std::uint8_t>;
  centre(bytes_of(filter.weights) + channel * count, target, count,
         ir::zero_point_at(filter.quantization.value(), channel));
}

WeightTotals totals_of(const Filter& filter, int64_t channel, std::span<const std::int16_t> centred) {
  std::int32_t sum = 0;
  std::int32_t magnitude = 0;
  for (const std::int16_t weight : centred) {
    sum += weight;
    magnitude += std::max<std::int16_t>(weight, static_cast<std::int16_t>(-weight));
  }
  const double bound = 255.0 * magnitude + std::abs(static_cast<double>(filter.product.bias[channel]));
  const float multiplier = filter.product.multiplier[channel];
  const bool fits = bound < 0x1p31 && bound * std::abs(multiplier) < 0x1p30;
  // Shifted sums from 2^23 up must saturate, and not overflow on the way.
  const bool in_range =
      bound < 0x1p23 ? multiplier < 0x1p30F : bound < 0x1p26 && multiplier >= 0x1p-15F && multiplier < 1;
  return {sum, magnitude, !fits, fits && multiplier >= 0 && in_range};
}

void write_integer_ends(const Kernels& kernels, const Filter& filter, std::span<const WeightTotals> totals,
                        const std::function<int(int, int)>& channel_at, int rows_between, Panel& panel, byte* target) {
  panel.wide = std::ranges::any_of(totals, &WeightTotals::wide);
  panel.shifted = kernels.shifts_sums && filter.rectified && std::ranges::all_of(totals, &WeightTotals::may_shift);
  const int lanes = panel.vectors * kernels.lanes;
  std::array<std::int32_t, kMaxPanelChannels> bias{};
  std::array<float, 2 * kMaxPanelChannels> multipliers{};
  for (int lane = 0; lane < lanes; ++lane) {
    if (const int c = channel_at(0, lane); c >= 0) {  // the bias may wrap; the sum cannot
      bias[lane] =
          static_cast<std::int32_t>((panel.wide ? 0 : filter.product.bias[panel.first_channel + c]) -
                                    int64_t{filter.input_zero_point} * totals[c].sum + (panel.shifted ? kSumShift : 0));
    }
    if (const int c = channel_at(1, lane); c >= 0)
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

PanelWriter::PanelWriter(const Kernels& kernels, Arithmetic arithmetic, Form form)
    : kernels_(kernels), packed_{arithmetic, form}, fold_(form == Form::kFolded ? 2 : 1) {}

void PanelWriter::reserve(int64_t panels, int64_t lanes) {
  capacity_ = 4 * (lanes + panels * 3 * kMaxPanelChannels);
  if (packed_.arithmetic == Arithmetic::kQuads) capacity_ += capacity_ / 4;  // pages that stay untouched cost nothing
  packed_.data = allocate(capacity_);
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
  const int64_t bytes = row_bytes * (tap_count + (packed_.arithmetic == Arithmetic::kFloat ? 1 : 3));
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

void PanelWriter::add_floats(Span channels, const float* bias, const float* matrix) {
  write_lanes(add_bare(channels), matrix, channels.count, std::ssize(taps_));
  for (ptrdiff_t c = 0; c < channels.count; ++c)
    std::memcpy(packed_.at(packed_.panels.back()) + 4 * c * fold_, bias + channels.first + c, 4);
}

// What a quad cannot hold of a tap's weights goes into further taps that read the same input.
void PanelWriter::write_quads(Span channels, std::span<std::int16_t> matrix) {
  const int64_t taps = std::ssize(taps_);
  const int64_t row_bytes = row_bytes_for(channels);
  const ptrdiff_t size = ptrdiff_t{4} * fold_;
  std::vector<std::uint8_t> marks(taps * fold_);
  for (int64_t c = 0; c < channels.count; ++c) mark_large_quads(kernels_, &matrix[c * size * taps], marks);
  quads_.resize(matrix.size());
  std::ranges::transform(matrix, quads_.begin(), [](std::int16_t weight) { return static_cast<std::int8_t>(weight); });

  rows_.assign(taps * row_bytes, 0);
  write_lanes({reinterpret_cast<byte*>(rows_.data()), static_cast<ptrdiff_t>(row_bytes), size}, quads_.data(),
              channels.count, taps);
  std::vector<Tap> further;
  for (int64_t tap = 0; tap < taps; ++tap) {
    bool remains = (marks[tap * fold_] | marks[(tap + 1) * fold_ - 1]) != 0;
    for (int round = 0; remains; ++round) {
      if (round > 0) further.push_back(taps_[tap]);
      rows_.resize((taps + std::ssize(further)) * row_bytes);
      std::int8_t* row = round == 0 ? &rows_[tap * row_bytes] : &rows_.end()[-row_bytes];
      remains = false;
      for (int64_t i = 0; i < size * channels.count; i += 2) {
        std::int16_t* rest = &matrix[(i / size * taps + tap) * size + i % size];
        take_pair(rest, row + i, kernels_.quads_saturate);
        remains |= rest[0] != 0 || rest[1] != 0;
      }
    }
  }

  const bool own_taps = kernels_.quads_saturate || !further.empty();
  const Panel& panel = add_panel(channels, own_taps ? static_cast<int>(packed_.taps.size()) : first_tap_,
                                 static_cast<int>(taps + std::ssize(further)));
  byte* target = packed_.at(panel) + row_bytes;
  if (!kernels_.quads_saturate) {
    if (own_taps) packed_.taps.insert(packed_.taps.end(), taps_.begin(), taps_.end());
    packed_.taps.insert(packed_.taps.end(), further.begin(), further.end());
    std::memcpy(target, rows_.data(), rows_.size());
    return;
  }
  for (const auto [row, starts_run] : arrange_runs(rows_, row_bytes)) {
    packed_.taps.emplace_back(row < taps ? taps_[row] : further[row - taps]).starts_run = starts_run;
    std::memcpy(std::exchange(target, target + row_bytes), &rows_[row * row_bytes], row_bytes);
  }
}

void PanelWriter::add_integers(Span channels, const Filter& filter, std::span<std::int16_t> matrix) {
  const int64_t length = std::ssize(matrix) / channels.count;
  std::array<WeightTotals, kMaxPanelChannels> totals;
  for (int64_t c = 0; c < channels.count; ++c)
    totals[c] = totals_of(filter, channels.first + c, matrix.subspan(c * length, length));
  if (packed_.arithmetic == Arithmetic::kQuads) {
    write_quads(channels, matrix);
  } else {
    write_lanes(add_bare(channels), matrix.data(), channels.count, std::ssize(taps_));
  }
  Panel& panel = packed_.panels.back();
  const auto channel_at = [&](int row, int lane) {
    const int spread = row == 0 ? fold_ : 1;
    return lane % spread == 0 && lane / spread < channels.count ? lane / spread : -1;
  };
  write_integer_ends(kernels_, filter, std::span(totals).first(channels.count), channel_at, panel.tap_count, panel,
                     packed_.at(panel));
  if (panel.wide && packed_.exact.bias.empty()) packed_.exact = filter.product;
}

}  // namespace tercel::cpu
