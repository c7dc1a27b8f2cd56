#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tercel/preprocess.h"
#include "tercel/task_options.h"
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

/// The attributes of an ONNX node.
using NodeAttributes = std::map<std::string, std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>,
                                                          std::vector<float>, std::vector<std::string>, Tensor>>;

struct CutOptions {
  /// Tensors that become inputs. The old inputs follow them, where they are still needed.
  std::vector<std::string> inputs;
  /// The tensors that become the outputs. If there are none, the outputs stay.
  std::vector<std::string> outputs;
};

/// What is left unset stays as it is.
struct InputOptions {
  /// A float type for a quantized input takes real numbers. An integer type for an input that the model quantizes at
  /// once takes the quantized numbers, unless there is a `preprocess`. Any other type is converted by value.
  std::optional<DType> dtype;
  /// "NHWC" or "NCHW".
  std::string layout;
  /// How pictures become the input, which tasks then know. If `dtype` is uint8, the input takes pixels in the order of
  /// `color`, and the model applies `mean` and `std` itself.
  std::optional<Preprocess> preprocess;
};

/// What is left unset stays as it is.
struct OutputOptions {
  /// A float type gives real numbers. An integer type for an output that the model dequantizes gives the quantized
  /// ones.
  std::optional<DType> dtype;
  /// "NHWC" or "NCHW".
  std::string layout;
};

/// A model as data, before it is prepared for a device. It may hold operators that Tercel cannot run.
/// Copies are independent, and share their weights. An edit that fails leaves the graph as it was.
///
/// A tensor is named as in the file. The name of a node stands for its first result.
class TERCEL_API Graph {
 public:
  explicit Graph(ir::Graph graph);

  std::vector<TensorInfo> inputs() const;
  std::vector<TensorInfo> outputs() const;
  std::vector<NodeInfo> nodes() const;

  /// Gives the named inputs new shapes, in which axes may be free, and derives all others again. A constant that holds
  /// an old length, as in a Reshape, is adapted where there is one way to read it. Otherwise the error names the node.
  void reshape(const Shapes& shapes);

  /// Renames a tensor, and with it the input or output that it is.
  void rename(const std::string& name, const std::string& new_name);

  /// Adds a copy of `values`, for `add_node` to read.
  void add_constant(const std::string& name, const TensorView& values);

  /// Adds an operator, with the type, inputs and attributes that ONNX gives it. An empty name leaves an optional input
  /// out. A quantized input counts as the real numbers that it stands for.
  void add_node(const std::string& type, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs, const NodeAttributes& attributes = {});

  /// Makes a tensor the last output, unless it is an output already.
  void add_output(const std::string& name);

  /// Keeps only the part of the model between the given tensors.
  void cut(const CutOptions& options);

  /// Changes the form in which an input is given, or an output comes. Its name and position stay.
  void set_input(const std::string& name, const InputOptions& options);
  void set_output(const std::string& name, const OutputOptions& options);

  /// Says what the model is for, so that tasks and the command line need no options. It replaces an earlier task; the
  /// preprocessing and the labels stay unless they are given.
  void set_task(TaskKind kind, const TaskOptions& options = {});

  /// Writes a `.tercel` file, whole or not at all.
  void save(const std::filesystem::path& path) const;

  /// For the library's own use.
  const ir::Graph& representation() const { return *graph_; }

 private:
  std::shared_ptr<const ir::Graph> graph_;
};

/// Reads an ONNX, TFLite or OpenVINO IR model. The format is told by the contents.
TERCEL_API Graph read(const std::filesystem::path& path);
TERCEL_API Graph read(std::span<const std::byte> bytes);

}  // namespace tercel
