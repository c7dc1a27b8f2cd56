#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tercel/tensor.h"

namespace tercel {
namespace ir {
struct Graph;
}

/// Shapes for inputs, by name.
using Shapes = std::map<std::string, Shape>;

struct NodeInfo {
  std::string name;
  std::string type;  ///< An ONNX operator's name; for an unsupported node, the file's own.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool supported = true;
  std::string reason;  ///< Why it is not supported.
};

/// A model as data, before it is prepared for a device. It may hold operators that Tercel cannot run.
/// Copies are independent, and share their weights.
class TERCEL_API Graph {
 public:
  explicit Graph(ir::Graph graph);

  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  std::vector<NodeInfo> nodes() const;

  /// Gives the named inputs new shapes, and derives all others again. If the model cannot take them, the error names
  /// the node, and the graph stays as it was.
  void reshape(const Shapes& shapes);

  /// For the library's own use.
  const ir::Graph& representation() const { return *graph_; }

 private:
  std::shared_ptr<const ir::Graph> graph_;
};

/// Reads an ONNX or TFLite model. The format is told by the contents.
TERCEL_API Graph read(const std::filesystem::path& path);
TERCEL_API Graph read(std::span<const std::byte> bytes);

}  // namespace tercel
