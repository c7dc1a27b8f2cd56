#include "graph/operator.h"

#include <algorithm>
#include <unordered_map>

#include "graph/operators/families.h"
#include "graph/quantization.h"

namespace tercel::ir {

const Value& Call::value(int input) const {
  if (!has(input)) invalid_model("input {} is missing", input);
  return graph_[node_.inputs[input]];
}

const Tensor* Call::contents(int input) const {
  const Value& operand = value(input);
  if (!tensors_.empty()) return &tensors_[input];
  if (operand.constant) return &*operand.constant;
  return operand.derived ? &*operand.derived : nullptr;
}

const Tensor& Call::tensor(int input) const {
  const Tensor* known = contents(input);
  if (known == nullptr) unsupported("input {} ('{}') must not depend on the model's data", input, value(input).name);
  return *known;
}

Ints Call::ints(int input) const {
  if (!has(input)) return {};
  const Value& operand = value(input);
  if (!is_integer(operand.dtype) || operand.rank() > 1) {
    invalid_model("input {} must be a list of integers, but is {}", input, describe(operand.dtype, operand.shape));
  }
  const int64_t count = element_count(operand.shape);
  if (contents(input) == nullptr && count >= 0 && count <= int64_t{2} * kMaxRank) return Ints(count, kUnknown);
  return to_vector<int64_t>(tensor(input));
}

Ints Call::axes(int input, int rank) const {
  Ints axes = ints(input);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    if (*axis == kUnknown) unsupported("the axes in input {} must not depend on the model's data", input);
    *axis = normalize_axis(*axis, rank);
    if (std::find(axes.begin(), axis, *axis) != axis) invalid_model("axis {} is listed twice", *axis);
  }
  return axes;
}

float Call::scalar(int input, float fallback) const {
  if (!has(input)) return fallback;
  const Tensor& number = tensor(input);
  if (number.size() != 1) invalid_model("input {} must be one number, but is {}", input, describe(number.shape()));
  return to_vector<float>(real_numbers(number, value(input))).front();
}

void Call::expect_same_dtype(int first, int second) const {
  if (has(second) && dtype(first) != dtype(second)) {
    invalid_model("inputs {} and {} must have one type, but are {} and {}", first, second, name_of(dtype(first)),
                  name_of(dtype(second)));
  }
}

void Call::expect_float(int input) const {
  if (dtype(input) != DType::kFloat32 && dtype(input) != DType::kFloat16) {
    unsupported("input {} is {}; only float32, float16 and quantized numbers are supported", input,
                name_of(dtype(input)));
  }
}

void Call::expect_bool(int input) const {
  if (dtype(input) != DType::kBool) invalid_model("input {} is {}, not bool", input, name_of(dtype(input)));
}

void Call::expect_shape(int input, const Shape& expected) const {
  if (!may_be_same(shape(input), expected)) {
    invalid_model("input {} must have the shape {}, but has {}", input, describe(expected), describe(shape(input)));
  }
}

void Call::expect_rank(int input, int lowest, int highest) const {
  if (rank(input) < lowest || rank(input) > highest) {
    invalid_model("input {} must have {}{} axes, but has the shape {}", input, lowest,
                  highest > lowest ? fmt::format(" to {}", highest) : "", describe(shape(input)));
  }
}

const OperatorTable& all_operators() {
  static const auto* const kTable = [] {
    auto* table = new OperatorTable;  // never destroyed: other threads may run models while the process exits
    for (const auto define : kFamilies) define(*table);
    return table;
  }();
  return *kTable;
}

const Operator* find_operator(std::string_view name) {
  static const auto* const kIndex = [] {
    auto* index = new std::unordered_map<std::string_view, const Operator*>;
    for (const Operator& op : all_operators()) index->emplace(op.name, &op);
    return index;
  }();
  const auto found = kIndex->find(name);
  return found == kIndex->end() ? nullptr : found->second;
}

const Operator& operator_named(std::string_view name) {
  const Operator* op = find_operator(name);
  if (op == nullptr) unsupported("there is no operator '{}'", name);
  return *op;
}

std::vector<int> data_inputs(const Node& node) {
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] != kAbsent && node.op->is_data(i)) positions.push_back(i);
  }
  return positions;
}

bool stored_alike(const Call& call) {
  const Value& first = call.value(0);
  if (first.quantization && first.quantization->per_axis()) return false;
  for (int i = 0; i < std::ssize(call.node().outputs); ++i) {
    if (!same_storage(first, call.output(i))) return false;
  }
  return std::ranges::all_of(data_inputs(call.node()), [&](int i) { return same_storage(first, call.value(i)); });
}

bool parameters_known(const Call& call) {
  return std::ranges::all_of(call.node().op->parameters,
                             [&](int i) { return !call.has(i) || call.contents(i) != nullptr; });
}

bool may_be_same(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x == kFreeAxis || y == kFreeAxis; });
}

int64_t same_length(int64_t a, int64_t b, std::string_view what) {
  if (a != b && a != kFreeAxis && b != kFreeAxis) invalid_model("{} differ: {} and {}", what, a, b);
  return a == kFreeAxis ? b : a;
}

}  // namespace tercel::ir
