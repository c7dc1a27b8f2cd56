// Packs the weights of dense, grouped and depthwise convolutions.
#include <cstring>

#include "backends/cpu/weights/panel_writer.h"

namespace tercel::cpu {
namespace {

// A panel's taps read runs of neighbouring input elements: one for each pixel of the window, or for each of its rows.
struct Runs {
  int64_t rows;
  int64_t columns;
  int64_t length;
  int64_t per_lane;

  int64_t padded() const { return round_up(length, per_lane); }
  // A run's last tap steps back rather than read past the end, if the run is long enough.
  int64_t step_back() const { return length > per_lane ? padded() - length : 0; }
  int64_t elements() const { return rows * columns * padded(); }

  std::vector<Tap> taps(int64_t first_channel) const {
    std::vector<Tap> list;
    list.reserve(elements() / per_lane);
    for (int run = 0; run < rows * columns; ++run) {
      for (int64_t i = 0; i < length; i += per_lane) {
        list.push_back({static_cast<std::int16_t>(run / columns), static_cast<std::int16_t>(run % columns),
                        static_cast<int>(first_channel + i)});
      }
      list.back().channel -= static_cast<int>(step_back());
    }
    return list;
  }

  // Spreads one channel's weights, `count` for each run, over its taps. They start at element `first` of the run.
  template <class T>
  void spread(const T* weights, int64_t first, int64_t count, T* target) const {
    std::fill_n(target, elements(), 0);
    for (int64_t run = 0; run < rows * columns; ++run, weights += count, target += padded()) {
      std::copy_n(weights, count, target + first);
      T* last_tap = target + padded() - per_lane;
      std::rotate(last_tap, last_tap + per_lane - step_back(), last_tap + per_lane);
    }
  }
};

// Groups narrower than a vector share one, each with zeros for the inputs of the others.
std::vector<Span> dense_panels(const Kernels& kernels, Arithmetic arithmetic, const Filter& filter, bool same_widths) {
  const int64_t width = filter.outputs() / filter.groups;
  const int64_t together = std::max<int64_t>(kernels.lanes / width, 1) * width;
  std::vector<Span> panels;
  for (int64_t first = 0; first < filter.outputs(); first += together) {
    const Span channels{static_cast<ptrdiff_t>(first),
                        static_cast<ptrdiff_t>(std::min(together, filter.outputs() - first))};
    for (const Span panel : cut_into_panels(channels, kernels.panel_lanes(arithmetic))) {
      panels.push_back(panel);
      // A panel of one vector spends its time loading, so it takes one from a wide neighbour.
      if (same_widths || panel.first == first || panel.count > kernels.lanes ||
          panels.end()[-2].count < 4 * kernels.lanes)
        continue;
      panels.end()[-2].count -= kernels.lanes;
      panels.back() = {panel.first - kernels.lanes, panel.count + kernels.lanes};
    }
  }
  return panels;
}

bool may_join_columns(const Filter& filter) { return filter.groups == 1 && !filter.dilated && filter.columns() > 1; }

}  // namespace

bool sums_fit(const Kernels& kernels, const Filter& filter) {
  constexpr int64_t kMost = std::numeric_limits<std::int32_t>::max() / 255;
  const int64_t length = filter.rows() * filter.columns() * filter.depth();
  if (length * 255 <= kMost) return true;
  std::vector<std::int16_t> weights(length);
  for (int64_t channel = 0; channel < filter.outputs(); ++channel) {
    centre_weights(kernels, filter, channel, weights.data());
    int64_t magnitude = 0;
    for (const std::int16_t weight : weights) magnitude += std::abs(weight);
    if (magnitude > kMost) return false;
  }
  return true;
}

ArithmeticChoice choose_arithmetic(const Kernels& kernels, const Filter& filter) {
  if (!filter.quantization) return {};
  const Form form = filter.is_depthwise() ? Form::kDepthwise : Form::kDense;
  const MultiplyKernel& pairs = kernels.multiply(Arithmetic::kPairs, form);
  const MultiplyKernel& quads = kernels.multiply(Arithmetic::kQuads, form);
  if (quads.run == nullptr || !kernels.quads_saturate)
    return {quads.run == nullptr ? Arithmetic::kPairs : Arithmetic::kQuads};

  // Quads are faster unless too many taps have to be repeated, which also cuts their runs short. A few panels show how
  // many.
  constexpr int64_t kSamples = 4;
  const std::vector<Span> panels = dense_panels(kernels, Arithmetic::kQuads, filter, true);
  const int64_t length = filter.rows() * filter.columns() * filter.depth();
  std::vector<std::int16_t> weights(round_up<int64_t>(length, 4));
  int64_t sampled = 0;
  int64_t repeated = 0;
  for (int64_t i = 0; i < std::ssize(panels); i += divide_up<int64_t>(std::ssize(panels), kSamples)) {
    std::vector<std::uint8_t> marks(weights.size() / 4);
    for (int64_t channel = panels[i].first; channel < panels[i].end(); ++channel) {
      centre_weights(kernels, filter, channel, weights.data());
      mark_large_quads(kernels, weights.data(), marks);
    }
    sampled += std::ssize(marks);
    repeated += std::ranges::count(marks, 1);
  }
  const auto taps = [&](int64_t per_lane) { return static_cast<double>(divide_up(length / filter.rows(), per_lane)); };
  const double share = static_cast<double>(repeated) / static_cast<double>(sampled);
  const double widening = 6.0 / static_cast<double>(filter.outputs() * filter.rows() * filter.columns());
  const double quad_cost = std::min(1.35 + 6 * share, 1.9) * (1 + share);  // of a tap, beside one of pairs

  if (taps(4) * quad_cost >= taps(2) * (1 + widening)) return {Arithmetic::kPairs};
  return {Arithmetic::kQuads, quad_cost / 2 * quads.macs_per_cycle / pairs.macs_per_cycle};
}

FormChoice choose_form(const Kernels& kernels, Arithmetic arithmetic, int64_t outputs, int64_t runs, int64_t length) {
  const int64_t per_lane = elements_per_lane(arithmetic);
  const double per_vector = static_cast<double>(per_lane * kernels.lanes) / kernels.multiply(arithmetic).macs_per_cycle;
  const auto cycles = [&](int64_t fold) {
    const auto vectors = static_cast<double>(divide_up<int64_t>(outputs * fold, kernels.lanes));
    // Each tap has to load its input and its weights, which takes longer than one or two multiplications.
    const double per_tap = std::max(vectors * per_vector, kernels.lanes >= 16 ? 1 + vectors / 9 : 0.6);
    return static_cast<double>(runs * divide_up(length, per_lane * fold)) * per_tap +
           (fold > 1 ? 1.5 * std::ceil(vectors / 2) : 0);
  };
  const bool may_fold = 2 * outputs <= kernels.panel_lanes(arithmetic, Form::kFolded) && length >= 2 * per_lane;
  return may_fold && cycles(2) < cycles(1) ? FormChoice{Form::kFolded, cycles(2)} : FormChoice{Form::kDense, cycles(1)};
}

FormChoice choose_form(const Kernels& kernels, Arithmetic arithmetic, const Filter& filter) {
  const int64_t joined = may_join_columns(filter) ? filter.columns() : 1;
  const int64_t sharing = std::clamp<int64_t>(kernels.lanes / (filter.outputs() / filter.groups), 1, filter.groups);
  // Groups are never folded.
  const int64_t outputs =
      filter.groups == 1 ? filter.outputs() : std::max<int64_t>(filter.outputs(), kMaxPanelChannels);
  return choose_form(kernels, arithmetic, outputs, filter.rows() * filter.columns() / joined,
                     joined * sharing * filter.depth());
}

PackedWeights pack_dense(const Kernels& kernels, Shelf& shelf, const Filter& filter, Arithmetic arithmetic,
                         bool same_widths) {
  const Form form = choose_form(kernels, arithmetic, filter).form;
  const int64_t fold = form == Form::kFolded ? 2 : 1;
  const int64_t per_lane = elements_per_lane(arithmetic) * fold;
  const int64_t width = filter.outputs() / filter.groups;
  const int64_t length = filter.rows() * filter.columns() * filter.depth();
  const bool joins = may_join_columns(filter) && filter.depth() % per_lane != 0;
  const int64_t own = joins ? filter.columns() * filter.depth() : filter.depth();
  const auto runs_of = [&](Span channels) {
    return Runs{filter.rows(), joins ? 1 : filter.columns(), divide_up<int64_t>(channels.count, width) * own, per_lane};
  };

  const std::vector<Span> panels = dense_panels(kernels, arithmetic, filter, same_widths);
  PanelWriter writer(kernels, shelf, arithmetic, form);
  writer.weights().joins_columns = joins;
  int64_t lanes = 0;
  for (const Span channels : panels)
    lanes += runs_of(channels).elements() / per_lane * round_up<int64_t>(channels.count * fold, kernels.lanes);
  writer.reserve(std::ssize(panels), lanes);

  std::vector<float> floats;
  std::vector<std::int16_t> integers;
  std::vector<std::int16_t> centred(length);
  std::array<WeightTotals, kMaxPanelChannels> totals;
  for (const Span channels : panels) {
    const Runs runs = runs_of(channels);
    if (channels.first % width == 0) writer.set_taps(runs.taps(channels.first / width * filter.depth()));
    const bool as_stored = runs.elements() == length;
    if (!in_integers(arithmetic)) {
      const float* stored = filter.weights.values<float>().data() + channels.first * length;
      floats.resize(as_stored ? 0 : channels.count * runs.elements());
      for (int64_t c = 0; c < channels.count && !as_stored; ++c)
        runs.spread(stored + c * length, c / width * own, own, &floats[c * runs.elements()]);
      const void* matrix = as_stored ? stored : floats.data();
      if (arithmetic == Arithmetic::kBfloats) {
        integers.resize(channels.count * runs.elements());
        kernels.shorten({static_cast<const byte*>(matrix)}, {reinterpret_cast<byte*>(integers.data())}, 1,
                        std::ssize(integers));
        matrix = integers.data();
      }
      writer.add_floats(channels, filter.bias.data(), matrix);
      continue;
    }
    integers.resize(channels.count * runs.elements());
    for (int64_t c = 0; c < channels.count; ++c) {
      std::int16_t* row = &integers[c * runs.elements()];
      totals[c] = centre_weights(kernels, filter, channels.first + c, as_stored ? row : centred.data());
      if (!as_stored) runs.spread(centred.data(), c / width * own, own, row);
    }
    writer.add_integers(channels, filter, integers, totals);
  }
  return std::move(writer.weights());
}

PackedWeights pack_depthwise(const Kernels& kernels, Shelf& shelf, const Filter& filter, Arithmetic arithmetic,
                             const std::vector<int>& phases, int panel_vectors) {
  const int64_t per_lane = elements_per_lane(arithmetic);
  const int64_t columns = filter.columns();
  const int64_t length = filter.rows() * columns;
  const std::vector<Span> panels =
      cut_into_panels({0, static_cast<ptrdiff_t>(filter.outputs())}, ptrdiff_t{panel_vectors} * kernels.lanes);
  PanelWriter writer(kernels, shelf, arithmetic, Form::kDepthwise);
  const int64_t most_taps = divide_up(phases.back() + filter.rows(), per_lane) * columns;
  writer.reserve(std::ssize(phases) * std::ssize(panels),
                 std::ssize(phases) * most_taps * round_up<int64_t>(filter.outputs(), kernels.lanes));

  std::vector<std::int16_t> centred(length);
  std::array<WeightTotals, kMaxPanelChannels> totals;
  std::vector<std::int16_t> matrix;
  for (const int phase : phases) {
    const int64_t groups = divide_up(phase + filter.rows(), per_lane);
    writer.set_taps(Runs{groups, columns, 1, 1}.taps(0));
    Ints places;
    for (int64_t row = phase; row < phase + filter.rows(); ++row) {
      for (int64_t column = 0; column < columns; ++column)
        places.push_back((row / per_lane * columns + column) * per_lane + row % per_lane);
    }
    for (const Span channels : panels) {
      if (arithmetic == Arithmetic::kFloat) {
        writer.add_floats(channels, filter.bias.data(),
                          filter.weights.values<float>().data() + channels.first * length);
        continue;
      }
      const int64_t elements = groups * columns * per_lane;
      matrix.assign(channels.count * elements, 0);
      for (int64_t c = 0; c < channels.count; ++c) {
        totals[c] = centre_weights(kernels, filter, channels.first + c, centred.data());
        for (int64_t i = 0; i < length; ++i) matrix[c * elements + places[i]] = centred[i];
      }
      writer.add_integers(channels, filter, matrix, totals);
    }
  }
  return std::move(writer.weights());
}

}  // namespace tercel::cpu
