// Gives more bits to the layers that damage the outputs.
#pragma once

#include "quantize/integer/builder.h"

namespace tercel::quantizer {

// For each node, what the script asks for, or else 8 bits.
std::vector<Precision> first_precisions(const Demands& demands);

// Damage is measured on the calibration's tests, and weighed against `cost_of`, so no timing decides anything.
// What the user should know is added to `notes`.
Scheme protect(const Network& network, const Demands& demands, const Calibration& calibration, Builder& builder,
               const Worker& worker, std::vector<std::string>& notes);

}  // namespace tercel::quantizer
