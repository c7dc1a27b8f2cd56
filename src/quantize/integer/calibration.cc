#include "quantize/integer/calibration.h"

#include <malloc.h>

#include "quantize/parallel.h"

namespace tercel::quantizer {
namespace {

constexpr int64_t kKeptBackOneIn = 8;
constexpr std::size_t kMostTests = 16;

// The float model, with the values that have a spread as its outputs, channels last.
Model load_observer(const Network& network, const std::map<ir::ValueId, Spread>& spreads) {
  ir::Graph graph = network.graph;
  ir::ValueIds shown;
  for (const auto& [id, spread] : spreads) {
    Ints order = identity_permutation(graph[id].rank());
    if (const int axis = network.values[id].axis; axis != kNoAxis)
      std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    shown.push_back(graph.add_transpose(id, order));
  }
  return load_showing(std::move(graph), shown);
}

void observe(Calibration& calibration, const Network& network, const Model& observer, const SquaringModels& squaring,
             const std::vector<Run>& runs, int threads) {
  std::vector<std::optional<Outputs>> results(runs.size());
  parallel_for(runs.size(), threads, [&](std::size_t i) { results[i] = run_on(observer, runs[i]); });
  std::vector<std::pair<const ir::ValueId, Spread>*> entries;
  for (auto& entry : calibration.spreads) entries.push_back(&entry);
  parallel_for(entries.size(), threads, [&](std::size_t position) {
    auto& [id, spread] = *entries[position];
    for (std::size_t i = 0; i < runs.size(); ++i) {
      const Tensor& tensor = results[i].value()[position];
      const bool finite = spread.add(tensor.values<float>(), calibration.count + static_cast<int64_t>(i));
      if (!finite && network.values[id].producer >= 0 && !network.values[id].readers.empty()) {
        invalid_argument("the float model's {} gives NaN or infinity; check that the samples are like its real data",
                         describe(network.graph.nodes[network.values[id].producer]));
      }
      for (const int reader : network.values[id].readers) {
        const auto moments = calibration.moments.find(reader);
        if (moments != calibration.moments.end()) moments->second.add(tensor, squaring);
      }
    }
  });
  calibration.count += std::ssize(runs);
}

}  // namespace

Model load_showing(ir::Graph graph, const ir::ValueIds& shown) {
#ifdef __GLIBC__
  malloc_trim(0);  // or else the weights of the models before this one would stay resident beside its own
#endif
  graph.outputs.clear();
  graph.task.reset();
  for (const ir::ValueId id : shown) graph.outputs.push_back({std::to_string(graph.outputs.size()), id});
  return load(Graph(std::move(graph)), {.threads = 1});
}

Calibration::Calibration(const Network& network, const Demands& demands, const Scheme& scheme, Run first,
                         SampleReader& reader, std::optional<int64_t> limit, const Worker& worker) {
  for (ir::ValueId id = 0; id < std::ssize(network.values); ++id) {
    const bool is_real_output = network.values[id].is_output && network.graph[id].dtype == DType::kFloat32;
    if ((scheme.has_grid[id] && !is_absorbed(network, scheme, id)) || is_real_output || demands.clippings.contains(id))
      spreads.emplace(id, network.values[id].channels);
  }
  SquaringModels squaring;
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    const NetworkNode& node = network.nodes[n];
    if (node.role == Role::kProduct && demands.nodes[n].compensate && scheme.precisions[n].weights == 8 &&
        Moments::suit(node.product, network.graph.nodes[n]) &&
        network.values[node.operands[0]].axis == node.product.input_axis) {
      moments.emplace(n, Moments(node.product, squaring));
    }
  }

  const Model observer = load_observer(network, spreads);
  const int64_t most = limit.value_or(std::numeric_limits<int64_t>::max());
  std::vector<Run> runs;
  for (std::optional<Run> run = std::move(first); run;) {
    const int64_t read = reader.count();
    if (read < kKeptBackOneIn) tests.push_back(*run);
    if (read == kKeptBackOneIn) {
      tests.clear();
      kept_back = true;
    }
    (read % kKeptBackOneIn == 0 && tests.size() < kMostTests ? tests : runs).push_back(std::move(*run));
    run = read < most ? reader.next() : std::nullopt;
    if (runs.size() == worker.samples_at_once() || !run)
      observe(*this, network, observer, squaring, std::exchange(runs, {}), worker.threads);
    const int64_t expected = reader.expected_count();
    worker.progress({"Calibrating", read, !run ? read : expected > 0 ? std::min(expected, most) : 0});
  }

  std::vector<std::pair<const std::size_t, Moments>*> entries;
  for (auto& entry : moments) entries.push_back(&entry);
  parallel_for(entries.size(), worker.threads, [&](std::size_t i) {
    entries[i]->second.finish(squaring, demands.nodes[entries[i]->first].correct_bias);
  });
  for (const auto& [id, clipping] : demands.clippings) {
    const auto [low, high] = clipping.range;
    const Spread& spread = spreads.at(id);
    forced[id] = clipping.percentiles
                     ? Range{std::min(spread.percentile(low), 0.F), std::max(spread.percentile(high), 0.F)}
                     : clipping.range;
  }
}

}  // namespace tercel::quantizer
