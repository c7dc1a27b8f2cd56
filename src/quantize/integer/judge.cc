#include "quantize/integer/judge.h"

#include <cmath>
#include "quantize/parallel.h"

namespace tercel::quantizer {
namespace {

// True if the least noise can change a result altogether.
bool decides(const Network& network, const ir::Node& node) {
  const auto is_real = [&](ir::ValueId id) { return network.sized[id].typed && is_float(network.sized[id].dtype); };
  return node.type().starts_with("Detection") || (!node.is("Shape") && !std::ranges::all_of(node.outputs, is_real));
}

ir::ValueIds values_to_judge(const Network& network) {
  const std::size_t count = network.values.size();
  std::vector<bool> noisy(count);
  std::vector<bool> decided(count);
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    const ir::Node& node = network.graph.nodes[n];
    const auto reads = [&](const std::vector<bool>& flags) {
      return !node.is("Shape") &&
             std::ranges::any_of(node.inputs, [&](ir::ValueId id) { return id != ir::kAbsent && flags[id]; });
    };
    const bool is_product = network.nodes[n].role == Role::kProduct;
    for (const ir::ValueId id : node.outputs) {
      noisy[id] = is_product || reads(noisy);
      decided[id] = !is_product && (reads(decided) || (reads(noisy) && decides(network, node)));
    }
  }
  std::vector<bool> reached(count);
  for (const ir::Port& port : network.graph.outputs) reached[port.value] = true;
  ir::ValueIds judged;
  for (std::size_t n = network.nodes.size(); n-- > 0;) {
    const ir::Node& node = network.graph.nodes[n];
    const bool passes_on = (node.op->selects() && !node.is("MaxPool")) || node.is("Cast") || node.is("Sigmoid") ||
                           node.is("Softmax") || node.is("LogSoftmax");
    for (const ir::ValueId output : node.outputs) {
      if (!reached[output] || !noisy[output]) continue;
      if (!passes_on && !decided[output]) {
        if (network.sized[output].dtype == DType::kFloat32) judged.push_back(output);
        continue;
      }
      for (const ir::ValueId id : node.inputs) {
        if (id != ir::kAbsent) reached[id] = true;
      }
    }
  }
  return judged;
}

}  // namespace

Judge::Judge(const Network& network, const ir::Graph& exact, const std::vector<Run>& tests, const Worker& worker)
    : tests_(tests), worker_(worker), judged_(values_to_judge(network)), exact_(tests.size()) {
  if (judged_.empty()) return;
  const Model model = load_showing(exact, judged_);
  parallel_for(tests.size(), static_cast<int>(worker.samples_at_once()),
               [&](std::size_t i) { exact_[i] = run_on(model, tests[i]); });
  drop_outliers();
  for (std::size_t j = 0; j < judged_.size(); ++j) {
    axes_.push_back(axis_of_meaning(model.outputs()[j], exact_[0].value()[j].shape()));
    Noise& signal = signals_.emplace_back(axes_[j]);
    for (const std::optional<Outputs>& outputs : exact_) signal.add(outputs.value()[j], outputs.value()[j]);
  }
}

// Some networks blow up on the odd sample. No grid that serves the others holds it, and it would hide them all.
void Judge::drop_outliers() {
  constexpr double kFarAbove = 30;  // times the median power
  std::vector<bool> odd(tests_.size());
  for (std::size_t j = 0; j < judged_.size(); ++j) {
    std::vector<double> powers;
    for (const std::optional<Outputs>& outputs : exact_) {
      const std::span<const float> numbers = outputs.value()[j].values<float>();
      double sum = 0;
      for (const double number : numbers) sum += std::isfinite(number) ? number * number : 0;
      powers.push_back(sum / static_cast<double>(std::max<std::size_t>(numbers.size(), 1)));
    }
    std::vector<double> sorted = powers;
    std::ranges::sort(sorted);
    for (std::size_t i = 0; i < odd.size(); ++i) odd[i] = odd[i] || powers[i] > kFarAbove * sorted[sorted.size() / 2];
  }
  if (2 * std::ranges::count(odd, true) >= std::ssize(odd)) return;
  for (std::ptrdiff_t i = std::ssize(odd); i-- > 0;) {
    if (!odd[i]) continue;
    tests_.erase(tests_.begin() + i);
    exact_.erase(exact_.begin() + i);
  }
}

Damage Judge::operator()(const ir::Graph& graph, std::size_t samples) const {
  const Model model = load_showing(graph, judged_);
  std::vector<std::vector<Noise>> noises(samples);
  parallel_for(samples, static_cast<int>(worker_.samples_at_once()), [&](std::size_t i) {
    const Outputs outputs = run_on(model, tests_[i]);
    for (std::size_t j = 0; j < judged_.size(); ++j) {
      Noise& noise = noises[i].emplace_back(axes_[j]);
      const Tensor& exact = exact_[i].value()[j];
      if (exact.shape() == outputs[j].shape()) noise.add(exact, outputs[j]);
    }
  });
  Damage damage(judged_.size());
  for (std::size_t j = 0; j < judged_.size(); ++j) {
    Noise total(axes_[j]);
    for (const std::vector<Noise>& sample : noises) total.add(sample[j]);
    const double ratio = total.channel_ratio(signals_[j]);
    damage[j] = std::isnan(ratio) ? 0 : ratio;
  }
  return damage;
}

}  // namespace tercel::quantizer
