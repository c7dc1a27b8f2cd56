#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tercel/graph.h"
#include "tercel/model.h"

namespace tercel {

/// What a model takes, gives and costs. Costs count a free batch axis as 1.
struct Summary {
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  /// How many nodes there are of each type.
  std::map<std::string, int> operators;
  std::vector<NodeInfo> unsupported;
  /// Multiply-accumulates in one run, of the nodes whose shapes are known.
  std::int64_t macs = 0;
  /// The part of `macs` that is on integers.
  std::int64_t integer_macs = 0;
  /// The constants, as the file stores them.
  std::int64_t weight_bytes = 0;
  /// Steps and memory on the device. Empty if the model cannot be loaded, or has free axes.
  std::optional<PlanSummary> plan;
  /// Why there is no plan.
  std::string problem;
  /// What the file states of its pictures, its classes and its task.
  std::optional<Preprocess> preprocess;
  std::vector<std::string> labels;
  std::optional<TaskInfo> task;
};

/// A layer of the source model, which may have become several nodes.
struct LayerInfo {
  std::string name;
  std::string type;                  ///< Of its main operator, or "Input".
  std::vector<std::size_t> sources;  ///< The positions of the layers that it reads.
  std::vector<std::string> tensors;  ///< The names of its results.
  Shape shape;                       ///< Of the last of them.
  DType dtype = DType::kFloat32;     ///< What its main operator reads.
};

/// The inputs, and then each layer that depends on one, after its sources.
TERCEL_API std::vector<LayerInfo> outline(const Graph& graph);

/// Describes a model as `load` would prepare it, even one that `load` refuses.
TERCEL_API Summary inspect(const Graph& graph, const LoadOptions& options = {});

}  // namespace tercel
