#include "tercel/compare.h"

#include <algorithm>
#include <cmath>

#include "quantize/comparer.h"
#include "tercel/tasks.h"

namespace tercel {
namespace {

Graph shaped(Graph graph, const LoadOptions& options) {
  if (!options.shapes.empty()) graph.reshape(options.shapes);
  return graph;
}

Model load_shaped(ir::Graph graph, LoadOptions options) {
  options.shapes.clear();
  return load(Graph(std::move(graph)), options);
}

// `ports` in the order of `like`: by name if all are found, and else as they are.
std::vector<ir::Port> ordered_like(const std::vector<ir::Port>& like, const std::vector<ir::Port>& ports) {
  std::vector<ir::Port> ordered;
  for (const ir::Port& port : like) {
    const auto found = std::ranges::find(ports, port.name, &ir::Port::name);
    if (found != ports.end()) ordered.push_back(*found);
  }
  return ordered.size() == ports.size() ? ordered : ports;
}

// Leaves both with the outputs that they have in common.
void pair_ports(ir::Graph& first, ir::Graph& second) {
  if (first.inputs.size() != second.inputs.size()) {
    invalid_argument("the models have {} and {} inputs; give two forms of one model", first.inputs.size(),
                     second.inputs.size());
  }
  second.inputs = ordered_like(first.inputs, second.inputs);
  if (first.outputs.size() != second.outputs.size()) {
    for (const auto& [graph, other] : {std::pair(&first, &second), {&second, &first}}) {
      std::erase_if(graph->outputs, [&outputs = other->outputs](const ir::Port& port) {
        return std::ranges::count(outputs, port.name, &ir::Port::name) == 0;
      });
    }
  }
  second.outputs = ordered_like(first.outputs, second.outputs);
}

// Finds where the noise starts, and where it grows most.
void find_culprits(Comparison& comparison, const ir::Graph& graph) {
  constexpr double kFloatRounding = 80;  // dB
  std::map<std::string_view, const Difference*> by_name;
  for (const Difference& layer : comparison.layers) by_name[layer.name] = &layer;
  std::vector<double> ratios(graph.values.size());
  double most = 0;
  for (const ir::Node& node : graph.nodes) {
    double before = 0;
    for (const ir::ValueId id : node.inputs) before = std::max(before, id == ir::kAbsent ? 0 : ratios[id]);
    for (const ir::ValueId id : node.outputs) {
      const auto found = by_name.find(graph[id].name);
      ratios[id] = found == by_name.end() ? before : std::pow(10, -found->second->snr / 10);
      if (found == by_name.end() || found->second->snr >= kFloatRounding) continue;
      if (comparison.first_to_differ.empty()) comparison.first_to_differ = found->first;
      if (ratios[id] - before > most) {
        most = ratios[id] - before;
        comparison.noisiest = found->first;
      }
    }
  }
}

}  // namespace

Comparison compare(const Graph& first, const Graph& second, const Samples& samples, const CompareOptions& options) {
  using quantizer::Comparer;
  ir::Graph a = shaped(first, options.first).representation();
  ir::Graph b = shaped(second, options.second).representation();
  // Showing a tensor keeps operators from being fused, so the outputs come from the models as they are.
  const quantizer::SharedLayers shared = [&] {
    ir::Graph whole = a;
    pair_ports(a, b);
    return quantizer::SharedLayers(whole, b);
  }();
  if (a.outputs.empty() && shared.first.outputs.empty())
    invalid_argument("the models have no output or layer of the same name; give two forms of one model");
  const Model first_model = load_shaped(a, options.first);
  const Model second_model = load_shaped(b, options.second);
  Comparer outputs(first_model, second_model);
  Comparer layers(load_shaped(shared.first, options.first), load_shaped(shared.second, options.second));

  // Each model takes pictures in its own way. A quantized one may state that of its source.
  const bool borrows = !options.preprocess && !first_model.preprocess() && b.annotations.has(quantizer::kSameInputs) &&
                       !a.inputs.empty() && first_model.inputs().at(0).dtype == second_model.inputs().at(0).dtype;
  quantizer::SampleReader reader(samples, first_model, borrows ? second_model.preprocess() : options.preprocess);
  while (const std::optional<quantizer::Run> run = reader.next()) {
    quantizer::Run other = *run;
    for (std::size_t i = 0; i < other.size(); ++i) {
      const std::optional<Image>& picture = reader.picture(i);
      if (!picture) continue;
      Preprocess preprocess = reader.preprocess(i).value();
      const Preprocess own = known_preprocess(second_model, i).value_or(preprocess);
      preprocess.color = own.color;
      preprocess.mean = own.mean;
      preprocess.std = own.std;
      other[i] = prepare(*picture, second_model.inputs()[i], preprocess).tensor;
    }
    in_context([] { return "the second model"; }, [&] { outputs.add(*run, other); });
    layers.add(*run, other);
  }

  Comparison comparison{.outputs = outputs.differences(),
                        .layers = layers.differences(),
                        .samples = reader.count(),
                        .preprocess = reader.preprocess(0)};
  quantizer::set_types(comparison.outputs, a);
  quantizer::set_types(comparison.layers, shared.first);
  std::erase_if(comparison.layers, [](const Difference& layer) { return std::isnan(layer.snr); });
  find_culprits(comparison, shared.first);
  return comparison;
}

}  // namespace tercel
