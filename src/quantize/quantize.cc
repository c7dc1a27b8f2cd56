#include "tercel/quantize.h"

#include <algorithm>

#include "base/log.h"
#include "graph/constant_bytes.h"
#include "graph/edits.h"
#include "quantize/comparer.h"
#include "quantize/integer/protection.h"
#include "quantize/integer/simplify.h"
#include "quantize/script/script.h"
#include "runtime/unsupported.h"
#include "tercel/system.h"
#include "tercel/tasks.h"

namespace tercel {
namespace quantizer {
namespace {

// A model with the graph's inputs and no work to do, which is enough to read samples for it.
Model load_inputs_of(ir::Graph graph) {
  graph.outputs = graph.inputs;
  return load(Graph(std::move(graph)));
}

Shapes shapes_of(const ir::Graph& graph, const Run& run) {
  Shapes shapes;
  for (std::size_t i = 0; i < run.size(); ++i) shapes[graph.inputs[i].name] = run[i].shape();
  return shapes;
}

void describe_layers(QuantizeReport& report, const Network& network, const Scheme& scheme) {
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    if (network.nodes[n].role != Role::kProduct) continue;
    const Precision& bits = scheme.precisions[n];
    report.layers.push_back({network.graph.nodes[n].name,
                             bits.is_float() ? "float" : fmt::format("a{}_w{}", bits.activations, bits.weights),
                             network.macs(n)});
  }
  report.int8_share = int8_share(network, scheme);
  if (report.layers.empty())
    report.notes.emplace_back("the model stays in float: it has no convolution, and no product with a constant matrix");
}

// The quantized graph. All that it took to make is freed, but for the tests.
ir::Graph calibrate_and_build(const ir::Graph& source, const Recipe& recipe, SampleReader& reader, const Worker& worker,
                              QuantizeReport& report, std::vector<Run>& tests) {
  Simplified simplified = simplify(source);
  Run first = reader.next().value();
  Network network(std::move(simplified.graph), shapes_of(source, first));
  const Demands demands(network, recipe, simplified.destinations);
  clip_weights(network, demands);
  const Calibration calibration(network, demands, Scheme(network, demands, first_precisions(demands)), std::move(first),
                                reader, recipe.sample_limit, worker);
  report.calibration_samples = calibration.count;
  report.held_out_samples = calibration.kept_back ? std::ssize(calibration.tests) : 0;
  tests = calibration.tests;
  Builder builder(network, demands, calibration, worker);
  const Scheme scheme = protect(network, demands, calibration, builder, worker, report.notes);
  describe_layers(report, network, scheme);
  return builder.build(scheme, builder.grids_for(scheme));
}

// The least time of each, as they take turns.
void time_both(QuantizeReport& report, const Model& exact, const Model& quantized, const Run& run) {
  constexpr int kFewestTurns = 3;
  constexpr int kMostTurns = 30;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(200);
  report.float_seconds = report.seconds = std::numeric_limits<double>::infinity();
  for (int turn = 0; turn < kFewestTurns || (turn < kMostTurns && Clock::now() < end); ++turn) {
    for (const auto& [model, least] : {std::pair(&exact, &report.float_seconds), {&quantized, &report.seconds}}) {
      const Clock::time_point start = Clock::now();
      run_on(*model, run);
      *least = std::min(*least, Seconds(Clock::now() - start).count());
    }
  }
}

void measure_outputs(QuantizeReport& report, const ir::Graph& source, const ir::Graph& result,
                     const std::vector<Run>& tests, const Worker& worker) {
  const Model exact = load(Graph(source), {.threads = worker.threads});
  const Model quantized = load(Graph(result), {.threads = worker.threads});
  Comparer comparer(exact, quantized);
  for (std::size_t i = 0; i < tests.size(); ++i) {
    comparer.add(tests[i], tests[i]);
    worker.progress({"Measuring", static_cast<int64_t>(i + 1), std::ssize(tests)});
  }
  report.outputs = comparer.differences();
  set_types(report.outputs, source);
  time_both(report, exact, quantized, tests[0]);
  report.float_bytes = constant_bytes(source);
  report.bytes = constant_bytes(result);
}

std::vector<Difference> measure_layers(const ir::Graph& source, const ir::Graph& result, std::span<const Run> tests) {
  constexpr std::size_t kEnough = 2;
  const SharedLayers shared(source, result);
  Comparer comparer(load(Graph(shared.first), {.threads = 1}), load(Graph(shared.second), {.threads = 1}));
  for (const Run& run : tests.first(std::min(tests.size(), kEnough))) comparer.add(run, run);
  std::vector<Difference> layers = comparer.differences();
  set_types(layers, shared.first);
  return layers;
}

}  // namespace
}  // namespace quantizer

QuantizedGraph quantize(const Graph& graph, const Samples& calibration, const QuantizeOptions& options) {
  using namespace quantizer;
  if (options.threads < 0) invalid_argument("the thread count is {}; give a positive number", options.threads);
  const Worker worker{options.threads == 0 ? thread_count() : std::min(options.threads, thread_count()),
                      options.progress ? options.progress : [](const Progress&) {}};
  ir::Graph source = graph.representation();
  remove_unused(source);
  runtime::refuse_unsupported(source);
  const Recipe recipe = run_script(source, options);
  std::ranges::for_each(recipe.notes, warn);

  const Model inputs = load_inputs_of(source);
  if (recipe.preprocess) source.preprocess = choose_preprocess(inputs, recipe.preprocess);
  SampleReader reader(calibration, inputs, recipe.preprocess);
  QuantizeReport report{.notes = recipe.notes};
  std::vector<Run> tests;
  ir::Graph result = calibrate_and_build(source, recipe, reader, worker, report, tests);

  std::ranges::for_each(std::span(report.notes).subspan(recipe.notes.size()), warn);
  measure_outputs(report, source, result, tests, worker);
  if (values_of(source.inputs) == values_of(graph.representation().inputs)) result.annotations.set(kSameInputs, 1);
  record_noise(result, measure_layers(source, result, tests));
  return {Graph(std::move(result)), std::move(report)};
}

}  // namespace tercel
