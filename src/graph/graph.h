// A model as data.
//
// Operators have ONNX's meaning. Quantization is a property of a value: an operator means the same for a quantized
// value as for the real numbers that it stands for, and a quantized output is its result rounded (see quantization.h).
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "graph/attributes.h"
#include "tercel/preprocess.h"
#include "tercel/task_options.h"
#include "tercel/tensor.h"

namespace tercel::ir {

struct Operator;

inline constexpr std::size_t kMaxNodes = 1'000'000;

// An index into Graph::values.
using ValueId = int;
using ValueIds = std::vector<ValueId>;
// Stands for an optional input that is left out.
inline constexpr ValueId kAbsent = -1;

struct Value {
  std::string name;
  // False behind an opaque node, where the file does not say; `dtype` and `shape` then mean nothing.
  bool typed = false;
  DType dtype = DType::kFloat32;  // as stored
  Shape shape;
  std::optional<Quantization> quantization;
  std::optional<Tensor> constant;
  // The contents of a small value that follow from shapes and constants. Inference sets it; see kUnknown.
  std::optional<Tensor> derived;

  // The type that operators see.
  DType logical_dtype() const { return quantization ? DType::kFloat32 : dtype; }
  int rank() const { return rank_of(shape); }
  int64_t size_bytes() const { return element_count(shape) * static_cast<int64_t>(size_of(dtype)); }
};

// True if the same stored number means the same real number in both.
inline bool same_storage(const Value& a, const Value& b) {
  return a.dtype == b.dtype && a.quantization == b.quantization;
}

struct Node {
  // Null for an opaque node: one that can be inspected and cut away, but not run.
  const Operator* op = nullptr;
  std::string name;
  ValueIds inputs;
  ValueIds outputs;
  Attributes attributes;
  // Of an opaque node: its type as the file spells it, and why it cannot run. No reason is given for a node whose only
  // fault is that an opaque node before it hides the types of its inputs.
  std::string opaque_type;
  std::string opaque_reason;

  std::string_view type() const;
  bool is(std::string_view type_name) const { return op != nullptr && type() == type_name; }
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output() const { return outputs.front(); }
};

// An input or output of the graph. Its name is the caller's, and outlives whatever happens to the value.
struct Port {
  std::string name;
  ValueId value = kAbsent;
  std::vector<std::string> aliases;  // other names that callers may use
};

struct Graph {
  std::deque<Value> values;  // a deque, so that references survive additions
  std::deque<Node> nodes;    // each after the nodes that it reads from
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  // What the file says of its pictures and classes.
  std::optional<Preprocess> preprocess;
  std::vector<std::string> labels;
  std::optional<TaskInfo> task;  // its kind and options; see task.h
  // Findings that are saved with the graph and change no result, such as each layer's quantization noise.
  Attributes annotations;

  Value& operator[](ValueId id) { return values[id]; }
  const Value& operator[](ValueId id) const { return values[id]; }

  ValueId add_value(Value value);
  ValueId add_input(const std::string& name, DType dtype, Shape shape, std::optional<Quantization> quantization = {});
  ValueId add_constant(Tensor tensor, std::optional<Quantization> quantization = {});
  ValueId add_ints(const Ints& numbers);
  ValueId add_scalar(float number);
  // A value for a node to fill, stored as `model` is if that is quantized.
  ValueId add_value_like(ValueId model);

  // Appends a node whose output values exist already, and infers their types.
  Node& add_node(Node node);
  // Appends a node with one output: `output`, or else a new value.
  ValueId add(std::string_view type, ValueIds node_inputs, Attributes attributes = {}, ValueId output = kAbsent);
  // The same, where the output is quantized as the first input is.
  ValueId add_alike(std::string_view type, ValueIds node_inputs, Attributes attributes = {});
  ValueId add_reshape(ValueId input, const Shape& shape);
  ValueId add_transpose(ValueId input, const Ints& permutation);

  // The name that `add` gives to new nodes: that of the file's node which they stand for.
  std::string origin;
};

using tercel::describe;
// Such as "node 'conv1' (Conv)".
std::string describe(const Node& node);

// For each value, how many node inputs and graph outputs read it.
std::vector<int> count_uses(const Graph& graph);

// Drops the nodes that no output depends on, and frees the constants that nothing reads.
void remove_unused(Graph& graph);

}  // namespace tercel::ir
