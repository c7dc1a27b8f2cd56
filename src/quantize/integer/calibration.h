// One pass of the float model over the samples.
#pragma once

#include "quantize/integer/moments.h"
#include "quantize/integer/scheme.h"
#include "quantize/integer/spread.h"
#include "quantize/sample_reader.h"
#include "tercel/quantize.h"

namespace tercel::quantizer {

// How the work is done, which changes no result.
struct Worker {
  int threads = 1;
  std::function<void(const Progress&)> progress;

  // Each has a sample's activations in memory.
  std::size_t samples_at_once() const { return std::min(threads, 4); }
};

// A graph with other outputs, for one thread: kernels that are chosen for several may round floats otherwise.
Model load_showing(ir::Graph graph, const ir::ValueIds& shown);

struct Calibration {
  // `first` came from `reader`, which has the rest. `scheme` has all the grids that any later one will.
  Calibration(const Network& network, const Demands& demands, const Scheme& scheme, Run first, SampleReader& reader,
              std::optional<int64_t> limit, const Worker& worker);

  std::map<ir::ValueId, Spread> spreads;
  std::map<std::size_t, Moments> moments;  // by node
  std::map<ir::ValueId, Range> forced;     // by the script
  int64_t count = 0;
  // Samples to judge the result by. They were kept back, unless there were too few.
  std::vector<Run> tests;
  bool kept_back = false;
};

}  // namespace tercel::quantizer
