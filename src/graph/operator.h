// What defines an operator. The definitions are in operators/.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/math.h"
#include "base/tensor.h"
#include "graph/graph.h"

namespace tercel::ir {

// In the derived contents of an int64 value: an element that depends on a free axis or on data.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min() + 0x7E2CE1;

// Called now and then during an evaluation, which it may stop by throwing.
using Checkpoint = std::function<void()>;

// A node with its operands, as shape rules, reference evaluations, passes and backends see it.
class Call {
 public:
  // `tensors`, one for each input, are given when the node is being evaluated.
  Call(const Graph& graph, const Node& node, std::span<const Tensor> tensors = {},
       const Checkpoint* checkpoint = nullptr)
      : graph_(graph), node_(node), tensors_(tensors), checkpoint_(checkpoint) {}

  const Node& node() const { return node_; }
  Checkpoint checkpoint() const { return checkpoint_ != nullptr ? *checkpoint_ : Checkpoint(); }
  const Attributes& attributes() const { return node_.attributes; }
  int input_count() const { return static_cast<int>(node_.inputs.size()); }
  bool has(int input) const { return node_.input(input) != kAbsent; }
  const Value& value(int input) const;
  const Value& output(int index = 0) const { return graph_[node_.outputs[index]]; }
  const Shape& shape(int input = 0) const { return value(input).shape; }
  int rank(int input = 0) const { return value(input).rank(); }
  DType dtype(int input = 0) const { return value(input).logical_dtype(); }
  // The attribute "axis", counted from the front of the first input.
  int axis(int64_t fallback) const { return normalize_axis(attributes().integer("axis", fallback), rank()); }

  // An input's contents, or null if they are not known yet.
  const Tensor* contents(int input) const;
  // The same, where they must be known.
  const Tensor& tensor(int input) const;
  // A list of integers, with kUnknown for those not known yet. Empty for an absent input.
  Ints ints(int input) const;
  // Distinct axes, known now, of a tensor with `rank` axes, counted from its front.
  Ints axes(int input, int rank) const;
  // True if every integer that the input lists is known now.
  bool knows_ints(int input) const { return std::ranges::count(ints(input), kUnknown) == 0; }
  // The real number in an input of one element.
  float scalar(int input, float fallback) const;

  // Each refuses the node unless its inputs are as said.
  void expect_same_dtype(int first, int second) const;
  void expect_float(int input = 0) const;
  void expect_bool(int input) const;
  void expect_rank(int input, int lowest, int highest = kMaxRank) const;
  void expect_shape(int input, const Shape& expected) const;  // a free axis on either side matches any length

 private:
  const Graph& graph_;
  const Node& node_;
  std::span<const Tensor> tensors_;
  const Checkpoint* checkpoint_;
};

// What a shape rule says of an output.
struct Type {
  DType dtype;
  Shape shape;
};
using Types = std::vector<Type>;

// One strided block of an operator that only rearranges. Offsets and strides count elements.
struct Copy {
  int input = 0;  // an absent input stands for zeros
  int output = 0;
  Shape shape;
  int64_t source_offset = 0;
  Ints source_strides;
  int64_t target_offset = 0;
  Ints target_strides;
};

enum class Kind : std::uint8_t {
  kGeneral,      // `evaluate` sees real numbers, and float16 as float32
  kElementwise,  // the same, and each output element depends only on the matching elements of the broadcast data inputs
  kSelection,    // each output element is an element of a data input; if all are stored alike, `evaluate` sees that
  kView,         // a selection that keeps all elements in order, and so needs no `evaluate`
  kStored,       // `evaluate` always sees stored numbers, and deals with quantization itself
};

struct Operator {
  std::string_view name;
  Kind kind = Kind::kGeneral;
  int min_inputs = 1;
  int max_inputs = 1;
  std::vector<int> parameters;               // the inputs that are not data, such as a shape or a bound
  std::vector<std::string_view> attributes;  // any other is refused
  // The shape rule. It checks everything that `evaluate` relies on. Lengths may be kFreeAxis.
  std::function<Types(const Call&)> infer;
  // Fills outputs that are already allocated, and replaces those whose shapes depend on data. Plain, and the same on
  // every CPU.
  std::function<void(const Call&, std::span<Tensor>)> evaluate;

  // In place of `evaluate`, for operators that only rearrange. Backends work from the same list.
  std::function<std::vector<Copy>(const Call&)> copies;
  // For elementwise operators that are one of the functions in base/math.h.
  std::function<UnaryFunction(const Call&)> unary;
  std::optional<Binary> binary;
  // Multiply-accumulates, once shapes are static.
  std::function<int64_t(const Call&)> macs;

  bool is_data(int input) const { return std::ranges::find(parameters, input) == parameters.end(); }
  bool selects() const { return kind == Kind::kSelection || kind == Kind::kView; }
};
inline constexpr int kAnyCount = std::numeric_limits<int>::max();

using OperatorTable = std::vector<Operator>;
const OperatorTable& all_operators();
const Operator* find_operator(std::string_view name);
const Operator& operator_named(std::string_view name);

// The positions of a node's data inputs that are present.
std::vector<int> data_inputs(const Node& node);
// True if all data inputs and outputs of the node are stored alike, and not per axis.
bool stored_alike(const Call& call);
// True if every parameter of the node is known before the run.
bool parameters_known(const Call& call);

// True if the shapes are equal, or can be once their free axes have lengths.
bool may_be_same(const Shape& a, const Shape& b);
// Lengths that must be equal: the one that is known. `what` names them in the error.
int64_t same_length(int64_t a, int64_t b, std::string_view what);

}  // namespace tercel::ir
