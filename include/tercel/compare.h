#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tercel/graph.h"
#include "tercel/model.h"
#include "tercel/samples.h"

namespace tercel {

/// How the numbers of one tensor are spread in two models, in equal bins from `low` to `high`.
struct Histograms {
  static constexpr std::size_t kBins = 40;
  float low = 0;
  float high = 0;
  /// The share of the numbers in each bin. Those outside the range count in the first or the last.
  std::array<float, kBins> first{};
  std::array<float, kBins> second{};
};

/// How a tensor of the second model differs from that of the first, as real numbers.
struct Difference {
  std::string name;
  std::string type;  ///< Of the operator that makes it in the first model.
  /// The first model's power over that of the difference, in dB. Infinite if they are equal, and NaN if their shapes
  /// never were.
  double snr = 0;
  /// The same, where each channel counts alike and by its variance, so that large channels cannot hide small ones.
  double channel_snr = 0;
  double max_error = 0;
  Histograms histograms;
};

struct Comparison {
  std::vector<Difference> outputs;
  /// Each tensor that has one name and one size in both models, in the first model's order.
  std::vector<Difference> layers;
  /// The first layer that differs by more than the rounding of floats explains. Empty if there is none.
  std::string first_to_differ;
  /// The layer that adds the most to the noise of its inputs.
  std::string noisiest;
  std::int64_t samples = 0;
  /// How pictures became the first input, if any did.
  std::optional<Preprocess> preprocess;
};

struct CompareOptions {
  LoadOptions first;
  LoadOptions second;
  /// For pictures, if the first model does not state it. A second model that states none takes the first one's.
  std::optional<Preprocess> preprocess;
};

/// Runs two models on the same samples. Outputs are paired by name, or else by position.
TERCEL_API Comparison compare(const Graph& first, const Graph& second, const Samples& samples,
                              const CompareOptions& options = {});

/// A table of the layers and outputs, for people.
TERCEL_API std::string describe(const Comparison& comparison);

/// The layers' differences from the float model, as `quantize` measured them and the graph has kept them.
TERCEL_API std::vector<Difference> recorded_noise(const Graph& graph);

}  // namespace tercel
