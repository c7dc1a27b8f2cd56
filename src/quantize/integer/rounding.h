// A product's weights as integers.
#pragma once

#include "quantize/integer/grids.h"

namespace tercel::quantizer {

struct RoundedWeights {
  // int8, as [outputs, channels of a group, taps...]. Weights of 16 bits are a high and a low byte, for two products.
  std::vector<Tensor> bytes;
  std::vector<float> scales;  // of the first, for each output
  std::vector<float> bias;
};

// Changes the float weights, as the script asks.
void clip_weights(Network& network, const Demands& demands);

// The weights take in the factors of `input`. Where the calibration has moments for the node, each weight makes up for
// the errors of those before it, as in GPTQ. The bias makes up for what is left, on average.
RoundedWeights round_weights(const Network& network, std::size_t node, const LayerOptions& options, int bits,
                             const Grid& input, const Calibration& calibration);

}  // namespace tercel::quantizer
