// Arithmetic and activation functions on each element by itself, with NumPy's broadcasting.
#include <numbers>

#include "graph/operators/broadcasting.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

// Rounds toward zero. The lowest integer over -1 wraps around.
template <class T>
T quotient(T a, T b) {
  if (std::is_integral_v<T> && b == 0) invalid_argument("an integer is divided by zero");
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? wrapping_multiply(a, b) : a / b;
}

template <Binary kKind, class T>
T apply_binary(T a, T b) {
  if constexpr (std::is_same_v<T, float>) return ScalarMath::apply<kKind>(a, b);
  switch (kKind) {
    case Binary::kAdd: return wrapping_add(a, b);
    case Binary::kSub: return wrapping_subtract(a, b);
    case Binary::kMul: return wrapping_multiply(a, b);
    case Binary::kMin: return std::isnan(b) ? b : std::min(a, b);
    case Binary::kMax: return std::isnan(b) ? b : std::max(a, b);
    case Binary::kPRelu: return a > 0 ? a : wrapping_multiply(a, b);
    default: return quotient(a, b);
  }
}

template <Binary kKind>
Operator binary_operator(std::string_view name) {
  Operator op = pair_operator(name, [](const Call& call, std::span<Tensor> outputs) {
    with_arithmetic_type(call.dtype(), [&]<class T>(T) {
      map_pair<T>(call, outputs[0], [](T a, T b) { return apply_binary<kKind>(a, b); });
    });
  });
  op.binary = kKind;
  return op;
}

// With the sign of the dividend if `truncates`, and else of the divisor.
template <class T>
T modulus(T a, T b, bool truncates) {
  if constexpr (std::is_integral_v<T>) {
    const T rest = wrapping_subtract(a, wrapping_multiply(quotient(a, b), b));
    return truncates || rest == 0 || (rest > 0) == (b > 0) ? rest : rest + b;
  } else {
    const T rest = std::fmod(a, b);  // exact, and so the same everywhere
    return truncates ? rest : rest == 0 ? std::copysign(rest, b) : (rest > 0) == (b > 0) ? rest : rest + b;
  }
}

Operator mod() {
  Operator op = pair_operator("Mod", [](const Call& call, std::span<Tensor> outputs) {
    with_arithmetic_type(call.dtype(), [&]<class T>(T) {
      map_pair<T>(call, outputs[0],
                  [truncates = call.attributes().flag("fmod")](T a, T b) { return modulus(a, b, truncates); });
    });
  });
  op.attributes = {"fmod"};
  return op;
}

// Whole exponents are multiplied out, which keeps small integers exact.
double power(double base, double exponent, bool with_libm) {
  if (with_libm) return std::pow(base, exponent);
  if (exponent == std::floor(exponent) && std::abs(exponent) < 0x1p62) {
    double result = 1;
    for (auto bits = static_cast<int64_t>(std::abs(exponent)); bits > 0; bits /= 2, base *= base) {
      if (bits % 2 == 1) result *= base;
    }
    return exponent < 0 ? 1 / result : result;
  }
  if (exponent == 0.5) return std::sqrt(base);
  if (base == 1) return 1;
  return ScalarMath::exp(static_cast<float>(exponent) * ScalarMath::log(static_cast<float>(base)));
}

// Null for a function that doubles lack. They never lie between integer tensors, and so may use libm.
auto function_of_double(Unary kind) -> double (*)(double) {
  switch (kind) {
    case Unary::kFloor: return std::floor;
    case Unary::kCeil: return std::ceil;
    case Unary::kRound: return std::nearbyint;
    case Unary::kReciprocal: return [](double x) { return 1 / x; };
    case Unary::kSqrt: return std::sqrt;
    case Unary::kExp: return std::exp;
    case Unary::kLog: return std::log;
    case Unary::kErf: return std::erf;
    case Unary::kTanh: return std::tanh;
    case Unary::kSigmoid: return [](double x) { return 1 / (1 + std::exp(-x)); };
    case Unary::kGelu: return [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; };
    case Unary::kGeluTanh:
      return [](double x) { return x / (1 + std::exp(-std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x))); };
    default: return nullptr;
  }
}

Unary kind_of_unary(const Call& call) {
  return call.node().is("Clip") ? Unary::kClip : call.node().op->unary(call).kind;
}

// The functions that are exact in any type, for integers and doubles.
template <class T>
void plain_unary(const Call& call, Unary kind, Tensor& output) {
  const auto bound = [&](int input, T fallback) {
    return call.has(input) ? to_vector<T>(call.tensor(input))[0] : fallback;
  };
  using Limits = std::numeric_limits<T>;
  const T low = bound(1, call.node().is("Relu") ? 0 : Limits::has_infinity ? -Limits::infinity() : Limits::lowest());
  const T high = bound(2, Limits::has_infinity ? Limits::infinity() : Limits::max());
  map_elements<T>({call.tensor(0)}, output, [=](T x) {
    const bool negative = T{0} > x;
    if (kind == Unary::kNeg || (kind == Unary::kAbs && negative)) return wrapping_multiply(x, static_cast<T>(-1));
    if (kind == Unary::kSign) return static_cast<T>(negative ? -1 : x > 0 ? 1 : 0);
    return std::min(std::max(x, low), high);
  });
}

void evaluate_unary(const Call& call, std::span<Tensor> outputs) {
  with_arithmetic_type(call.dtype(), [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      const std::span<float> results = outputs[0].values<float>();
      apply_unary(call.node().op->unary(call), call.tensor(0).values<float>().data(), results.data(),
                  std::ssize(results));
    } else if (auto* function = function_of_double(kind_of_unary(call));
               function != nullptr && is_float(call.dtype())) {
      map_elements<double>({call.tensor(0)}, outputs[0], function);
    } else {
      plain_unary<T>(call, kind_of_unary(call), outputs[0]);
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
                const Unary kind = kind_of_unary(call);
                const bool has_double = call.dtype() == DType::kFloat64 && function_of_double(kind) != nullptr;
                if (kind > Unary::kRound && kind != Unary::kClip && !has_double) call.expect_float();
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
  Operator op = pair_operator("Pow", [](const Call& call, std::span<Tensor> outputs) {
    map_pair<double>(call, outputs[0], [with_libm = call.dtype() == DType::kFloat64](double base, double exponent) {
      return power(base, exponent, with_libm);
    });
  });
  op.infer = [](const Call& call) { return Types{{call.dtype(), broadcast(call.shape(0), call.shape(1))}}; };
  return op;
}

}  // namespace

void apply_unary(UnaryFunction function, const float* numbers, float* results, int64_t count) {
  with_constant(function.kind, [=](auto constant) {
    std::transform(numbers, numbers + count, results, [alpha = function.alpha, beta = function.beta](float x) {
      return ScalarMath::apply<decltype(constant)::value>(x, alpha, beta);
    });
  });
}

void define_elementwise(OperatorTable& table) {
  table.insert(table.end(), {
                                binary_operator<Binary::kAdd>("Add"),
                                binary_operator<Binary::kSub>("Sub"),
                                binary_operator<Binary::kMul>("Mul"),
                                binary_operator<Binary::kDiv>("Div"),
                                binary_operator<Binary::kMin>("Min"),
                                binary_operator<Binary::kMax>("Max"),
                                binary_operator<Binary::kPRelu>("PRelu"),
                                pow(),
                                mod(),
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
