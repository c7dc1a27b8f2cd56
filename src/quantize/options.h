// What a script can ask of a layer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace tercel::quantizer {

// In bits. An operator without weights is in 8 bits or else in float.
struct Precision {
  int activations = 8;
  int weights = 8;
  bool exact_output = false;  // its result is not rounded to 8 bits before a reader needs that

  bool operator==(const Precision&) const = default;
  bool is_float() const { return activations == 32; }
  bool is_8_bit() const { return activations == 8 && weights == 8; }
};
inline constexpr Precision kFloat{32, 32};

struct Range {
  float low = 0;
  float high = 0;
};

struct Clipping {
  Range range;
  bool percentiles = false;
};

struct LayerOptions {
  std::optional<Precision> precision;  // if it is given, it is kept
  bool equalize = true;
  bool correct_bias = true;
  bool compensate = true;  // for the rounding of each weight, in those that are still to be rounded
  std::optional<Clipping> input;
  std::size_t input_index = 0;
  std::optional<Clipping> output;
  std::optional<Clipping> weights;
};

// The results of the nodes that one layer of the source has become, or an input.
struct Layer {
  ir::ValueIds values;
  bool is_port = false;  // its precision is that of the nearest layers with weights
};

struct Recipe {
  struct Rule {
    std::optional<std::vector<Layer>> layers;  // by default, all
    std::function<void(LayerOptions&)> apply;
  };

  std::vector<Rule> rules;  // later ones win
  std::optional<int64_t> sample_limit;
  std::optional<Preprocess> preprocess;  // the caller's, less what the model now does itself
  std::vector<std::string> notes;
};

}  // namespace tercel::quantizer
