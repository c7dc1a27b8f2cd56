// Two models side by side, a run at a time.
#pragma once

#include "graph/graph.h"
#include "quantize/noise.h"
#include "quantize/sample_reader.h"
#include "tercel/compare.h"

namespace tercel::quantizer {

// Annotates a quantized graph whose inputs take the same numbers as its source's do.
inline constexpr std::string_view kSameInputs = "inputs.as_in_source";

// Compares the outputs of two models that have as many.
class Comparer {
 public:
  Comparer(Model first, Model second);

  void add(const Run& for_first, const Run& for_second);
  // Without their types.
  std::vector<Difference> differences() const;

 private:
  struct Tally {
    std::optional<Noise> noise;
    Histograms histograms;  // as counts
  };

  Model first_;
  Model second_;
  std::vector<Tally> tallies_;
};

// The two graphs, with the tensors that both have as their outputs.
struct SharedLayers {
  SharedLayers(const ir::Graph& first, const ir::Graph& second);

  ir::Graph first;
  ir::Graph second;
};

// Sets the type of each difference, from the graph that has a tensor or an output of its name.
void set_types(std::vector<Difference>& differences, const ir::Graph& graph);

// What `recorded_noise` reads.
void record_noise(ir::Graph& graph, const std::vector<Difference>& layers);

}  // namespace tercel::quantizer
