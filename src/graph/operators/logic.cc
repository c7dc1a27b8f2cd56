// Comparisons, operators on truth values and bits, and choosing by a condition.
#include <functional>

#include "graph/operators/broadcasting.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

template <class Compare>
Operator comparison(std::string_view name) {
  Operator op = pair_operator(name, [](const Call& call, std::span<Tensor> outputs) {
    with_arithmetic_type(call.dtype(), [&]<class T>(T) { map_pair<T>(call, outputs[0], Compare{}); });
  });
  op.infer = [infer = op.infer](const Call& call) { return Types{{DType::kBool, infer(call)[0].shape}}; };
  return op;
}

Operator operator_on_bits(std::string_view name, decltype(Operator::evaluate) evaluate) {
  Operator op = pair_operator(name, std::move(evaluate));
  op.infer = [infer = op.infer](const Call& call) {
    if (is_float(call.dtype())) invalid_model("its inputs are {}, not integers or bool", name_of(call.dtype()));
    return infer(call);
  };
  return op;
}

template <class Combine>
Operator bitwise(std::string_view name) {
  return operator_on_bits(name, [](const Call& call, std::span<Tensor> outputs) {
    with_bits_type(outputs[0].dtype(), [&]<class T>(T) {
      Tensor output = as_bits(outputs[0]);
      map_elements<T, T>({as_bits(call.tensor(0)), as_bits(call.tensor(1))}, output,
                         [](T a, T b) { return static_cast<T>(Combine{}(a, b)); });
    });
  });
}

// A negative amount, or one past the width, shifts everything out.
void evaluate_shift(const Call& call, std::span<Tensor> outputs) {
  const bool left = call.attributes().choice("direction", {"LEFT", "RIGHT"}) == 0;
  const bool is_signed = kind_of(call.dtype()) == 'i';
  map_pair<std::uint64_t>(call, outputs[0], [=](std::uint64_t bits, std::uint64_t amount) -> std::uint64_t {
    if (!left && is_signed) return static_cast<int64_t>(bits) >> std::min<std::uint64_t>(amount, 63);
    if (amount > 63) return 0;
    return left ? bits << amount : bits >> amount;
  });
}

Types infer_where(const Call& call) {
  call.expect_bool(0);
  call.expect_same_dtype(1, 2);
  return {{call.dtype(1), broadcast(call.shape(0), broadcast(call.shape(1), call.shape(2)))}};
}

void evaluate_where(const Call& call, std::span<Tensor> outputs) {
  with_bits_type(outputs[0].dtype(), [&]<class T>(T) {
    Tensor output = as_bits(outputs[0]);
    map_elements<std::uint8_t, T, T>({as_bits(call.tensor(0)), as_bits(call.tensor(1)), as_bits(call.tensor(2))},
                                     output,
                                     [](std::uint8_t condition, T yes, T no) { return condition != 0 ? yes : no; });
  });
}

template <class T, class Test>
Operator predicate(std::string_view name, Test test) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .infer = [](const Call& call) { return Types{{DType::kBool, call.shape()}}; },
          .evaluate = [test](const Call& call,
                             std::span<Tensor> outputs) { map_elements<T>({call.tensor(0)}, outputs[0], test); }};
}

}  // namespace

void define_logic(OperatorTable& table) {
  Operator shift = operator_on_bits("BitShift", evaluate_shift);
  shift.attributes = {"direction"};
  table.insert(table.end(), {
                                comparison<std::equal_to<>>("Equal"),
                                comparison<std::less<>>("Less"),
                                comparison<std::less_equal<>>("LessOrEqual"),
                                comparison<std::greater<>>("Greater"),
                                comparison<std::greater_equal<>>("GreaterOrEqual"),
                                bitwise<std::bit_and<>>("And"),
                                bitwise<std::bit_or<>>("Or"),
                                bitwise<std::bit_xor<>>("Xor"),
                                shift,
                                predicate<bool>("Not", [](bool x) { return !x; }),
                                predicate<float>("IsNaN", [](float x) { return std::isnan(x); }),
                            });
  table.push_back({.name = "Where",
                   .kind = Kind::kElementwise,
                   .min_inputs = 3,
                   .max_inputs = 3,
                   .infer = infer_where,
                   .evaluate = evaluate_where});
}

}  // namespace tercel::ir
