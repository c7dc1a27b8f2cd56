// Operators that work on each element by itself, with NumPy's broadcasting.
#include <functional>

#include "base/strided.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

Tensor broadcast_to(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  const auto size = static_cast<int64_t>(size_of(tensor.dtype()));
  return copy_of({tensor.data(), tensor.dtype(), shape, broadcast_strides(tensor.shape(), shape, size)});
}

// output = function(input 0, input 1), worked out in the type T.
template <class T, class Function>
void combine(const Call& call, Tensor& output, const Function& function) {
  auto result = to_vector<T>(broadcast_to(call.tensor(0), output.shape()));
  const auto other = to_vector<T>(broadcast_to(call.tensor(1), output.shape()));
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = static_cast<T>(function(result[i], other[i]));
  assign(output, result);
}

// For integers, which wrap around, and for doubles.
template <class T>
T plain_binary(Binary kind, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto x = static_cast<Wrapping>(a);
  const auto y = static_cast<Wrapping>(b);
  switch (kind) {
    case Binary::kAdd: return static_cast<T>(x + y);
    case Binary::kSub: return static_cast<T>(x - y);
    case Binary::kMul: return static_cast<T>(x * y);
    case Binary::kMin: return std::min(a, b);
    case Binary::kMax: return std::max(a, b);
    case Binary::kPRelu: return a < 0 ? static_cast<T>(x * y) : a;
    default:
      if (std::is_integral_v<T> && b == 0) invalid_argument("an integer is divided by zero");
      return b == -1 ? static_cast<T>(0 - x) : a / b;
  }
}

Types infer_pair(const Call& call) {
  call.expect_same_dtype(0, 1);
  return {{call.dtype(), broadcast(call.shape(0), call.shape(1))}};
}

Operator pair_operator(std::string_view name, decltype(Operator::evaluate) evaluate) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .min_inputs = 2,
          .max_inputs = 2,
          .infer = infer_pair,
          .evaluate = std::move(evaluate)};
}

Operator binary_operator(std::string_view name, Binary kind) {
  Operator op = pair_operator(name, [kind](const Call& call, std::span<Tensor> outputs) {
    with_arithmetic_type(call.dtype(), [&]<class T>(T) {
      if constexpr (std::is_same_v<T, float>) {
        with_constant(kind, [&](auto constant) {
          combine<float>(call, outputs[0],
                         [](float a, float b) { return ScalarMath::apply<decltype(constant)::value>(a, b); });
        });
      } else {
        combine<T>(call, outputs[0], [&](T a, T b) { return plain_binary(kind, a, b); });
      }
    });
  });
  op.binary = kind;
  return op;
}

template <class Compare>
Operator comparison(std::string_view name) {
  Operator op = pair_operator(name, [](const Call& call, std::span<Tensor> outputs) {
    with_arithmetic_type(call.dtype(), [&]<class T>(T) { combine<T>(call, outputs[0], Compare{}); });
  });
  op.infer = [](const Call& call) { return Types{{DType::kBool, infer_pair(call)[0].shape}}; };
  return op;
}

// Whole exponents are multiplied out, which keeps small integers exact.
double power(double base, double exponent) {
  if (exponent == std::floor(exponent) && std::abs(exponent) < 0x1p62) {
    double result = 1;
    for (auto bits = static_cast<int64_t>(std::abs(exponent)); bits > 0; bits /= 2, base *= base) {
      if (bits % 2 == 1) result *= base;
    }
    return exponent < 0 ? 1 / result : result;
  }
  if (exponent == 0.5) return std::sqrt(base);
  return ScalarMath::exp(static_cast<float>(exponent) * ScalarMath::log(static_cast<float>(base)));
}

// The functions that are exact in any type, for integers and doubles.
template <class T>
void plain_unary(const Call& call, Unary kind, Tensor& output) {
  auto numbers = to_vector<T>(call.tensor(0));
  const auto bound = [&](int input, T fallback) {
    return call.has(input) ? to_vector<T>(call.tensor(input))[0] : fallback;
  };
  const T low = bound(1, call.node().is("Relu") ? 0 : std::numeric_limits<T>::lowest());
  const T high = bound(2, std::numeric_limits<T>::max());
  for (T& x : numbers) {
    if (kind == Unary::kNeg || (kind == Unary::kAbs && x < 0)) x = plain_binary(Binary::kSub, T{0}, x);
    if (kind == Unary::kSign) x = static_cast<T>((x > 0) - (x < 0));
    if (kind == Unary::kClip) x = std::min(std::max(x, low), high);
    if constexpr (std::is_floating_point_v<T>) {
      if (kind == Unary::kFloor) x = std::floor(x);
      if (kind == Unary::kCeil) x = std::ceil(x);
      if (kind == Unary::kRound) x = std::nearbyint(x);
      if (kind == Unary::kSqrt) x = std::sqrt(x);
      if (kind == Unary::kReciprocal) x = 1 / x;
    }
  }
  assign(output, numbers);
}

void evaluate_unary(const Call& call, std::span<Tensor> outputs) {
  const UnaryFunction function = call.node().op->unary(call);
  with_arithmetic_type(call.dtype(), [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      with_constant(function.kind, [&](auto constant) {
        std::ranges::transform(call.tensor(0).values<float>(), outputs[0].values<float>().begin(), [&](float x) {
          return ScalarMath::apply<decltype(constant)::value>(x, function.alpha, function.beta);
        });
      });
    } else {
      plain_unary<T>(call, function.kind, outputs[0]);
    }
  });
}

Operator unary_operator(std::string_view name, decltype(Operator::unary) function,
                        std::vector<std::string_view> attributes) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .attributes = std::move(attributes),
          .infer =
              [](const Call& call) {
                const Unary kind = call.node().is("Clip") ? Unary::kClip : call.node().op->unary(call).kind;
                const Unary last_exact = call.dtype() == DType::kFloat64 ? Unary::kSqrt : Unary::kRound;
                if (kind > last_exact && kind != Unary::kClip) call.expect_float();
                for (int i = 1; i < call.input_count(); ++i) {
                  if (call.has(i) && element_count(call.shape(i)) != 1) invalid_model("input {} must be one number", i);
                }
                return like_input(call);
              },
          .evaluate = evaluate_unary,
          .unary = std::move(function)};
}

// `defaults` are overridden by the attributes that are named, which give alpha and then beta.
Operator unary_operator(std::string_view name, UnaryFunction defaults,
                        const std::vector<std::string_view>& attributes = {}) {
  const auto function = [=](const Call& call) {
    UnaryFunction result = defaults;
    if (!attributes.empty()) result.alpha = call.attributes().get(attributes[0], defaults.alpha);
    if (attributes.size() > 1) result.beta = call.attributes().get(attributes[1], defaults.beta);
    return result;
  };
  return unary_operator(name, function, attributes);
}

Operator clip() {
  const auto function = [](const Call& call) {
    return UnaryFunction{Unary::kClip, call.scalar(1, -kInfinity), call.scalar(2, kInfinity)};
  };
  Operator op = unary_operator("Clip", function, {});
  op.max_inputs = 3;
  op.parameters = {1, 2};
  return op;
}

Operator gelu() {
  const auto function = [](const Call& call) {
    return UnaryFunction{call.attributes().choice("approximate", {"none", "tanh"}) == 0 ? Unary::kGelu
                                                                                        : Unary::kGeluTanh};
  };
  return unary_operator("Gelu", function, {"approximate"});
}

Operator pow() {
  Operator op = pair_operator(
      "Pow", [](const Call& call, std::span<Tensor> outputs) { combine<double>(call, outputs[0], power); });
  op.infer = [](const Call& call) { return Types{{call.dtype(), broadcast(call.shape(0), call.shape(1))}}; };
  return op;
}

Operator where() {
  return {.name = "Where",
          .kind = Kind::kElementwise,
          .min_inputs = 3,
          .max_inputs = 3,
          .infer =
              [](const Call& call) {
                if (call.dtype(0) != DType::kBool)
                  invalid_model("the condition is {}, not bool", name_of(call.dtype(0)));
                call.expect_same_dtype(1, 2);
                return Types{{call.dtype(1), broadcast(call.shape(0), broadcast(call.shape(1), call.shape(2)))}};
              },
          .evaluate =
              [](const Call& call, std::span<Tensor> outputs) {
                const auto spread = [&](int input) { return broadcast_to(call.tensor(input), outputs[0].shape()); };
                const Tensor condition = spread(0);
                const std::array choices = {spread(2), spread(1)};
                const std::size_t size = size_of(outputs[0].dtype());
                for (std::size_t i = 0; i < condition.size(); ++i) {
                  const Tensor& chosen = choices[bytes_of(condition)[i] == std::byte{0} ? 0 : 1];
                  std::copy_n(bytes_of(chosen) + i * size, size, bytes_of(outputs[0]) + i * size);
                }
              }};
}

}  // namespace

void define_elementwise(OperatorTable& table) {
  table.insert(table.end(), {
                                binary_operator("Add", Binary::kAdd),
                                binary_operator("Sub", Binary::kSub),
                                binary_operator("Mul", Binary::kMul),
                                binary_operator("Div", Binary::kDiv),
                                binary_operator("Min", Binary::kMin),
                                binary_operator("Max", Binary::kMax),
                                binary_operator("PRelu", Binary::kPRelu),
                                pow(),
                                where(),
                                comparison<std::equal_to<>>("Equal"),
                                comparison<std::less<>>("Less"),
                                comparison<std::less_equal<>>("LessOrEqual"),
                                comparison<std::greater<>>("Greater"),
                                comparison<std::greater_equal<>>("GreaterOrEqual"),
                                unary_operator("Abs", {Unary::kAbs}),
                                unary_operator("Neg", {Unary::kNeg}),
                                unary_operator("Sign", {Unary::kSign}),
                                unary_operator("Floor", {Unary::kFloor}),
                                unary_operator("Ceil", {Unary::kCeil}),
                                unary_operator("Round", {Unary::kRound}),
                                unary_operator("Reciprocal", {Unary::kReciprocal}),
                                unary_operator("Sqrt", {Unary::kSqrt}),
                                unary_operator("Exp", {Unary::kExp}),
                                unary_operator("Log", {Unary::kLog}),
                                unary_operator("Erf", {Unary::kErf}),
                                clip(),
                                unary_operator("Relu", {Unary::kClip, 0, kInfinity}),
                                unary_operator("LeakyRelu", {Unary::kLeakyRelu, 0.01F}, {"alpha"}),
                                unary_operator("Elu", {Unary::kElu, 1, 1}, {"alpha"}),
                                unary_operator("Selu", {Unary::kElu, 1.67326319F, 1.05070102F}, {"alpha", "gamma"}),
                                unary_operator("Sigmoid", {Unary::kSigmoid}),
                                unary_operator("HardSigmoid", {Unary::kHardSigmoid, 0.2F, 0.5F}, {"alpha", "beta"}),
                                unary_operator("Swish", {Unary::kSwish, 1}, {"alpha"}),
                                unary_operator("HardSwish", {Unary::kHardSwish}),
                                unary_operator("Tanh", {Unary::kTanh}),
                                unary_operator("Softplus", {Unary::kSoftplus}),
                                unary_operator("Mish", {Unary::kMish}),
                                gelu(),
                            });
}

}  // namespace tercel::ir
