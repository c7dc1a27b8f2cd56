// From a scheme to the graph that carries it out.
#pragma once

#include "quantize/integer/rounding.h"

namespace tercel::quantizer {

class Builder {
 public:
  Builder(const Network& network, const Demands& demands, const Calibration& calibration, const Worker& worker)
      : network_(network), demands_(demands), calibration_(calibration), worker_(worker) {}

  std::vector<Grid> grids_for(const Scheme& scheme) const {
    return choose_grids(network_, demands_, scheme, calibration_);
  }

  // Each value of the network keeps its id and its name, and holds real numbers. Where nothing needs those,
  // loading drops them. Each float input and output has an 8-bit form too, for `set_input` and `set_output` to find.
  ir::Graph build(const Scheme& scheme, const std::vector<Grid>& grids);

 private:
  class Writer;
  // The last weights that were rounded for a node and a number of bits.
  struct Rounded {
    Grid input;
    RoundedWeights weights;
  };

  const Network& network_;
  const Demands& demands_;
  const Calibration& calibration_;
  const Worker& worker_;
  std::map<std::pair<std::size_t, int>, Rounded> rounded_;
};

}  // namespace tercel::quantizer
