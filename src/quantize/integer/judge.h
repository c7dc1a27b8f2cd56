// How far a quantized graph is from the float one, on the samples that were kept back.
#pragma once

#include <valarray>

#include "quantize/integer/calibration.h"

namespace tercel::quantizer {

// For each value that is judged, the mean over its channels of noise over variance. Errors from several causes add up.
using Damage = std::valarray<double>;

class Judge {
 public:
  // An output is judged before what only rearranges, squashes or picks from it: scores as logits, each head of a
  // detector by itself, and boxes before they are suppressed.
  Judge(const Network& network, const ir::Graph& exact, const std::vector<Run>& tests, const Worker& worker);

  bool has_cases() const { return !judged_.empty(); }
  std::size_t test_count() const { return tests_.size(); }
  // On the first `samples` of the tests.
  Damage operator()(const ir::Graph& graph, std::size_t samples) const;

 private:
  void drop_outliers();

  std::vector<Run> tests_;
  const Worker& worker_;
  ir::ValueIds judged_;
  std::vector<int> axes_;
  std::vector<std::optional<Outputs>> exact_;
  std::vector<Noise> signals_;
};

}  // namespace tercel::quantizer
