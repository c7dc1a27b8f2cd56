#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/compare.h"
#include "tercel/graph.h"
#include "tercel/samples.h"

namespace tercel {

/// A model script in the syntax of Hailo's `.alls` files. docs/scripts.md lists the commands.
struct TERCEL_API Script {
  std::string text;
  /// Errors name it, and the files that the script names are looked for beside it.
  std::filesystem::path path;

  static Script open(const std::filesystem::path& path);
};

/// The graph with the script's changes to the model made: its inputs, activations and task.
TERCEL_API Graph apply_script(const Graph& graph, const Script& script);

struct Progress {
  std::string_view stage;
  std::int64_t done = 0;
  std::int64_t total = 0;  ///< 0 while it is not known. A stage ends with `done == total`.
};

/// Draws a bar on standard error. If that is no terminal, it prints a line for each stage.
TERCEL_API void show_progress(const Progress& progress);

struct QuantizeOptions {
  Script script;
  /// Changes the graph once the script has, as with `set_task`.
  std::function<void(Graph&)> edit;
  /// For pictures, if the model does not state it. The result then does.
  std::optional<Preprocess> preprocess;
  /// The most threads to use. 0: `thread_count()`. The result does not depend on it.
  int threads = 0;
  /// Called often, on the caller's thread. It may throw to stop the work.
  std::function<void(const Progress&)> progress;
};

/// A convolution or a product with a constant matrix.
struct QuantizedLayer {
  std::string name;
  std::string precision;  ///< The bits of activations and weights, such as "a8_w8" or "a16_w16", or else "float".
  std::int64_t macs = 0;
};

struct QuantizeReport {
  /// Beside the float model, on the samples that were kept back.
  std::vector<Difference> outputs;
  std::vector<QuantizedLayer> layers;
  /// The share of all multiply-accumulates that have 8 bits on both sides, from 0 to 1.
  double int8_share = 0;
  /// Of the constants.
  std::int64_t float_bytes = 0;
  std::int64_t bytes = 0;
  /// One run on this machine. Nothing was decided by these times.
  double float_seconds = 0;
  double seconds = 0;
  std::int64_t calibration_samples = 0;
  /// 0 if there were too few samples, and those for calibration have served instead.
  std::int64_t held_out_samples = 0;
  /// What was not done as it was asked for, such as script commands without effect. Each is also a warning.
  std::vector<std::string> notes;

  double speedup() const { return float_seconds / seconds; }
};

/// Each output's signal-to-noise ratio, the precisions, the size and the speed-up, for people.
TERCEL_API std::string describe(const QuantizeReport& report);

struct QuantizedGraph : Graph {
  QuantizeReport report;
};

/// Makes a float model compute in integers. Its inputs and outputs keep their names, order, types and free axes.
/// Layers get 8 bits, or more where that protects the outputs; docs/quantization.md says how.
TERCEL_API QuantizedGraph quantize(const Graph& graph, const Samples& calibration, const QuantizeOptions& options = {});

}  // namespace tercel
