// Which nodes work on integers, and what that costs.
#pragma once

#include "quantize/integer/network.h"
#include "quantize/options.h"

namespace tercel::quantizer {

// What the script asks of the nodes and values of a network.
struct Demands {
  Demands(const Network& network, const Recipe& recipe, const ir::ValueIds& destinations);

  std::vector<LayerOptions> nodes;
  std::map<ir::ValueId, Clipping> clippings;
};

// How closely each channel's step follows its own range.
struct Equalization {
  float margin = 1;  // see Spread::headroom
  // From 0 for not at all, to 1, before a product that sums over channels. It takes their factors into weights that are
  // rounded too, and gains little from a channel that is small.
  float strength = 1;
};

struct Scheme {
  // All in float.
  explicit Scheme(const Network& network);
  // Products have the precision that is `allowed`. An operator between them is in 8 bits if that is allowed, and saves
  // a way through real numbers. Whatever leads to an output stays exact.
  Scheme(const Network& network, const Demands& demands, const std::vector<Precision>& allowed);

  bool is_integer(std::size_t node) const { return !precisions[node].is_float(); }

  std::vector<Precision> precisions;  // for each node
  std::vector<bool> made_in_bytes;    // for each value
  std::vector<bool> has_grid;         // the same, or a reader rounds it
  Equalization equalization;
};

// A value that only an 8-bit Relu or Clip reads. It is rounded as their result is, which clamps it at once.
bool is_absorbed(const Network& network, const Scheme& scheme, ir::ValueId id);

// The time of a run, in that of a float multiply-accumulate. It is the same on every machine.
double cost_of(const Network& network, const Scheme& scheme);

double int8_share(const Network& network, const Scheme& scheme);

}  // namespace tercel::quantizer
