#include "quantize/comparer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/tensor.h"
#include "graph/edits.h"
#include "quantize/parallel.h"
#include "tercel/tasks.h"

namespace tercel::quantizer {
namespace {

// The range is that of the first sample, less the few numbers that would leave most bins empty.
void choose_range(Histograms& histograms, std::span<const float> numbers) {
  constexpr std::size_t kLookedAt = 4096;
  std::vector<float> some;
  for (std::size_t i = 0; i < numbers.size(); i += numbers.size() / kLookedAt | 1) {
    if (std::isfinite(numbers[i])) some.push_back(numbers[i]);
  }
  if (some.empty()) return;
  std::ranges::sort(some);
  histograms.low = some[some.size() / kLookedAt];
  histograms.high = some[some.size() - 1 - some.size() / kLookedAt];
}

void count_into(std::array<float, Histograms::kBins>& bins, const Histograms& range, std::span<const float> numbers) {
  std::array<int64_t, Histograms::kBins> counts{};
  const float per_unit = Histograms::kBins / (range.high - range.low);
  for (const float number : numbers) {
    const float position = (number - range.low) * per_unit;
    ++counts[position > 0 ? static_cast<int>(std::min<float>(position, Histograms::kBins - 1)) : 0];
  }
  for (std::size_t i = 0; i < bins.size(); ++i) bins[i] += static_cast<float>(counts[i]);
}

// `tensor` in the layout of `like`, if it is another one.
Tensor in_layout_of(const TensorInfo& like, const TensorInfo& own, const Tensor& tensor) {
  if (like.layout.empty() || own.layout.empty() || like.layout == own.layout) return tensor;
  const Ints to_last = channels_last_permutation(4);
  return transpose(tensor, like.layout == "NHWC" ? to_last : inverse(to_last));
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// The named results of nodes that depend on an input.
std::vector<ir::Port> named_results(const ir::Graph& graph) {
  const std::vector<bool> varies = find_dependents(graph, values_of(graph.inputs));
  std::vector<ir::Port> ports;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.outputs) {
      const ir::Value& value = graph[id];
      if (varies[id] && value.typed && !value.derived && !value.name.empty() && is_float(value.logical_dtype()))
        ports.push_back({value.name, id});
    }
  }
  return ports;
}

}  // namespace

Comparer::Comparer(Model first, Model second)
    : first_(std::move(first)), second_(std::move(second)), tallies_(first_.outputs().size()) {}

void Comparer::add(const Run& for_first, const Run& for_second) {
  const Outputs exact = run_on(first_, for_first);
  const Outputs noisy = run_on(second_, for_second);
  parallel_for(tallies_.size(), first_.threads(), [&](std::size_t i) {
    const TensorInfo& info = first_.outputs()[i];
    const Tensor a = dequantized(exact[i], info);
    const Tensor b = in_layout_of(info, second_.outputs()[i], dequantized(noisy[i], second_.outputs()[i]));
    if (without_ones(a.shape()) != without_ones(b.shape())) return;
    auto& [noise, histograms] = tallies_[i];
    if (!noise) {
      noise.emplace(axis_of_meaning(info, a.shape()));
      choose_range(histograms, a.values<float>());
    }
    noise->add(a, b);
    count_into(histograms.first, histograms, a.values<float>());
    count_into(histograms.second, histograms, b.values<float>());
  });
}

std::vector<Difference> Comparer::differences() const {
  std::vector<Difference> differences;
  for (const Tally& tally : tallies_) {
    const Noise noise = tally.noise.value_or(Noise());
    Difference& difference = differences.emplace_back(Difference{.name = first_.outputs()[differences.size()].name,
                                                                 .snr = decibels(noise.ratio()),
                                                                 .channel_snr = decibels(noise.channel_ratio(noise)),
                                                                 .max_error = noise.max_error(),
                                                                 .histograms = tally.histograms});
    for (auto* bins : {&difference.histograms.first, &difference.histograms.second}) {
      const float total = std::max(std::accumulate(bins->begin(), bins->end(), 0.F), 1.F);
      for (float& bin : *bins) bin /= total;
    }
  }
  return differences;
}

SharedLayers::SharedLayers(const ir::Graph& first_graph, const ir::Graph& second_graph)
    : first(first_graph), second(second_graph) {
  std::map<std::string, ir::ValueId> others;
  for (const ir::Port& port : named_results(second)) others[port.name] = port.value;
  // What no output needs may be what a cut was made to be rid of.
  remove_unused(first);
  const std::vector<ir::Port> own = named_results(first);
  first.outputs.clear();
  second.outputs.clear();
  for (const ir::Port& port : own) {
    const auto other = others.extract(port.name);
    if (!other) continue;
    first.outputs.push_back(port);
    second.outputs.push_back({port.name, other.mapped()});
  }
}

void set_types(std::vector<Difference>& differences, const ir::Graph& graph) {
  std::map<ir::ValueId, std::string_view> types;
  std::map<std::string_view, ir::ValueId> ids;
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId id : node.outputs) types[ids[graph[id].name] = id] = node.type();
  }
  for (const ir::Port& port : graph.outputs) ids[port.name] = port.value;
  for (Difference& difference : differences) difference.type = types[ids.at(difference.name)];
}

// Histograms are kept as bytes, on the scale of square roots, which is finer than a picture of them can show.
void record_noise(ir::Graph& graph, const std::vector<Difference>& layers) {
  std::vector<std::string> texts;
  std::vector<float> numbers;
  std::vector<std::uint8_t> bins;
  for (const Difference& layer : layers) {
    texts.insert(texts.end(), {layer.name, layer.type});
    numbers.insert(numbers.end(), {static_cast<float>(layer.snr), static_cast<float>(layer.channel_snr),
                                   static_cast<float>(layer.max_error), layer.histograms.low, layer.histograms.high});
    for (const auto* shares : {&layer.histograms.first, &layer.histograms.second}) {
      for (const float share : *shares) bins.push_back(static_cast<std::uint8_t>(std::lround(255 * std::sqrt(share))));
    }
  }
  graph.annotations.set("noise.texts", texts);
  graph.annotations.set("noise.numbers", numbers);
  graph.annotations.set("noise.histograms", make_tensor(bins));
}

}  // namespace tercel::quantizer

std::vector<tercel::Difference> tercel::recorded_noise(const Graph& graph) {
  constexpr std::size_t kNumbers = 5;
  const ir::Attributes& annotations = graph.representation().annotations;
  const auto texts = annotations.get("noise.texts", std::vector<std::string>());
  const auto numbers = annotations.get("noise.numbers", std::vector<float>());
  const auto bins = to_vector<float>(annotations.get("noise.histograms", make_tensor(numbers)));
  std::vector<Difference> layers(texts.size() / 2);
  if (numbers.size() != kNumbers * layers.size() || bins.size() != 2 * Histograms::kBins * layers.size())
    invalid_model("its record of each layer's noise is damaged");
  auto bin = bins.begin();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const float* own = &numbers[kNumbers * i];
    layers[i] = {texts[2 * i], texts[2 * i + 1], own[0], own[1], own[2], {own[3], own[4]}};
    for (auto* shares : {&layers[i].histograms.first, &layers[i].histograms.second}) {
      for (float& share : *shares) share = std::pow(*bin++ / 255, 2.F);
    }
  }
  return layers;
}
