// The elementwise float functions, written once for plain floats and for vectors.
//
// They use only singly rounded IEEE operations in a fixed order, and no libm, so the reference and every instruction
// set give the same bits. `L` supplies the lanes: ScalarLanes below, or a vector type from src/simd.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#define TERCEL_INLINE inline __attribute__((always_inline))

namespace tercel {

enum class Unary : std::uint8_t {
  kIdentity,
  kAbs,
  kNeg,
  kSign,
  kFloor,
  kCeil,
  kRound,
  kReciprocal,
  kSqrt,
  kExp,
  kLog,
  kErf,
  kClip,  // to [alpha, beta]
  kLeakyRelu,
  kElu,  // beta * (x > 0 ? x : alpha * (exp(x) - 1)), which is also Selu
  kSigmoid,
  kHardSigmoid,
  kSwish,
  kHardSwish,
  kTanh,
  kSoftplus,
  kMish,
  kGelu,
  kGeluTanh,
  kCount,
};

// True for the functions that take dozens of operations.
constexpr bool is_transcendental(Unary kind) {
  return kind >= Unary::kExp && kind != Unary::kClip && kind != Unary::kLeakyRelu && kind != Unary::kHardSigmoid &&
         kind != Unary::kHardSwish;
}

enum class Binary : std::uint8_t { kAdd, kSub, kMul, kDiv, kMin, kMax, kPRelu, kCount };

struct UnaryFunction {
  Unary kind = Unary::kIdentity;
  float alpha = 0;
  float beta = 0;
};

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Float sums are taken in a fixed order that vectors of any width can follow. A column of a matrix is summed in runs of
// kSumRun rows, and then the runs' totals are, which keeps long sums accurate. A dense line is first folded into a
// matrix of kPartialSums columns, and their sums are added from left to right.
inline constexpr int kSumRun = 256;
inline constexpr int kPartialSums = 16;

// Calls `body` with the enumerator `kind` as a compile-time constant.
template <class Enum, class Body>
TERCEL_INLINE void with_constant(Enum kind, const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    static_cast<void>(((kind == static_cast<Enum>(kIndex) &&
                        (body(std::integral_constant<Enum, static_cast<Enum>(kIndex)>{}), true)) ||
                       ...));
  }(std::make_integer_sequence<int, static_cast<int>(Enum::kCount)>{});
}

struct ScalarLanes {
  using Vector = float;
  static float set(float value) { return value; }
  static float multiply_add(float a, float b, float c) { return a * b + c; }  // two roundings
  static float select(bool condition, float yes, float no) { return condition ? yes : no; }
  static float min(float a, float b) { return a < b ? a : b; }  // NaN in `b` comes through
  static float max(float a, float b) { return a > b ? a : b; }
  static float abs(float x) { return std::fabs(x); }
  static float copy_sign(float magnitude, float sign) { return std::copysign(magnitude, sign); }
  static float sqrt(float x) { return std::sqrt(x); }
  static float floor(float x) { return std::floor(x); }
  static float round(float x) { return std::nearbyint(x); }
  // These treat the float as its 32 bits.
  static float shift_left_23(float x) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) << 23); }
  static float exponent_field(float x) { return static_cast<float>(std::bit_cast<std::uint32_t>(x) >> 23); }
  static float mantissa(float x) {  // in [1, 2)
    return std::bit_cast<float>((std::bit_cast<std::uint32_t>(x) & 0x7FFFFFU) | 0x3F800000U);
  }
};

template <class L>
class Math {
 public:
  using V = typename L::Vector;

  static TERCEL_INLINE V clip(V x, V low, V high) { return L::min(high, L::max(low, x)); }

  static TERCEL_INLINE V exp(V x) {
    x = clip(x, set(-104), set(89));
    const V n = L::multiply_add(x, set(kLog2E), set(kShifter)) - set(kShifter);
    const V normal = clip(n, set(-126), set(127));  // two factors reach subnormals and infinity
    return exp_of_remainder(x, n) * power_of_two(normal) * power_of_two(n - normal);
  }

  // 2^x for x from -125 to 125. The polynomial is the best of its degree on [-1/2, 1/2], and good to 1e-7.
  static TERCEL_INLINE V exp2_within_range(V x) {
    const V shifted = x + set(kShifter);
    return polynomial(x - (shifted - set(kShifter)), 1.F, 0.693146978F, 0.240222421F, 0.0555073374F, 0.00967151269F,
                      0.00132647272F) *
           L::shift_left_23(shifted);
  }

  static TERCEL_INLINE V log(V x) {
    const auto tiny = x < set(0x1p-126F);
    const V scaled = L::select(tiny, x * set(0x1p24F), x);
    const V whole = L::mantissa(scaled);
    const auto high = whole > set(1.41421356F);
    const V m = L::select(high, whole * set(0.5F), whole);
    const V n = L::exponent_field(scaled) - L::select(tiny, set(151), set(127)) + L::select(high, set(1), set(0));
    const V result = L::multiply_add(n, set(0.693147181F), twice_atanh((m - set(1)) / (m + set(1))));
    const V special = L::select(x == set(0), set(-kInfinity), set(std::numeric_limits<float>::quiet_NaN()));
    return L::select(x > set(0), L::select(x < set(kInfinity), result, x), special);
  }

  static TERCEL_INLINE V tanh(V x) {
    const V size = L::abs(x);
    const V series = x * polynomial(x * x, 1.F, -1.F / 3, 2.F / 15, -17.F / 315, 62.F / 2835);
    return L::select(size < set(0.3F), series,
                     L::copy_sign(set(1) - set(2) / (exp2(size * set(2 * kLog2E)) + set(1)), x));
  }

  // Its Taylor series near zero; elsewhere formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
  static TERCEL_INLINE V erf(V x) {
    const V size = L::abs(x);
    const V square = x * x;
    const V series =
        x * set(1.12837917F) * polynomial(square, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320);
    const V t = set(1) / L::multiply_add(size, set(0.3275911F), set(1));
    const V tail = t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
    return L::select(size < set(0.5F), series, L::copy_sign(set(1) - tail * exp2(square * set(-kLog2E)), x));
  }

  static TERCEL_INLINE V softplus(V x) {
    const V e = bounded_exp(set(0) - L::abs(x));
    return L::max(set(0), x) + twice_atanh(e / (e + set(2)));
  }

  // max(x, 0) - |x| P(X > |x|) for a standard normal X. The polynomial is that tail's logarithm, fitted so that the
  // result is good to 1.3e-7.
  static TERCEL_INLINE V gelu(V x) {
    const V size = L::min(L::abs(x), set(6));
    const V tail = exp2_within_range(polynomial(size, -1.F, -1.15112769F, -0.459001755F, -0.0531053785F, 0.00788582701F,
                                                -0.000711074135F, 2.65824667e-05F));
    return L::max(set(0), x) - size * tail;
  }

  // x tanh(log(1 + e)) with e = exp(x) is x n / (n + 2) with n = e (e + 2).
  static TERCEL_INLINE V mish(V x) {
    const V e = bounded_exp(L::min(set(20), x));
    const V n = e * (e + set(2));
    return x * (n / (n + set(2)));
  }

  template <Unary kKind>
  static TERCEL_INLINE V apply(V x, V alpha, V beta) {
    switch (kKind) {
      case Unary::kAbs: return L::abs(x);
      case Unary::kNeg: return x * set(-1);
      case Unary::kSign: return L::select(L::abs(x) > set(0), L::copy_sign(set(1), x), x);
      case Unary::kFloor: return L::floor(x);
      case Unary::kCeil: return L::floor(x * set(-1)) * set(-1);
      case Unary::kRound: return L::round(x);
      case Unary::kReciprocal: return set(1) / x;
      case Unary::kSqrt: return L::sqrt(x);
      case Unary::kExp: return exp(x);
      case Unary::kLog: return log(x);
      case Unary::kErf: return erf(x);
      case Unary::kClip: return clip(x, alpha, beta);
      case Unary::kLeakyRelu: return apply<Binary::kPRelu>(x, alpha);
      case Unary::kElu: return beta * L::select(x > set(0), x, alpha * (bounded_exp(x) - set(1)));
      case Unary::kSigmoid: return set(1) / (exp2(x * set(-kLog2E)) + set(1));
      case Unary::kHardSigmoid: return clip(L::multiply_add(x, alpha, beta), set(0), set(1));
      case Unary::kSwish: return x / (exp2(x * (alpha * set(-kLog2E))) + set(1));
      case Unary::kHardSwish: return x * clip(L::multiply_add(x, set(1.F / 6), set(0.5F)), set(0), set(1));
      case Unary::kTanh: return tanh(x);
      case Unary::kSoftplus: return softplus(x);
      case Unary::kMish: return mish(x);
      case Unary::kGelu: return gelu(x);
      case Unary::kGeluTanh:
        return x / (exp2(x * polynomial(x * x, -1.59576912F * kLog2E, -0.0713548163F * kLog2E)) + set(1));
      default: return x;
    }
  }

  template <Binary kKind>
  static TERCEL_INLINE V apply(V a, V b) {
    switch (kKind) {
      case Binary::kAdd: return a + b;
      case Binary::kSub: return a - b;
      case Binary::kMul: return a * b;
      case Binary::kDiv: return a / b;
      case Binary::kMin: return L::select(a == a, L::min(a, b), a);  // NOLINT(misc-redundant-expression): tests for NaN
      case Binary::kMax: return L::select(a == a, L::max(a, b), a);  // NOLINT(misc-redundant-expression)
      default: return L::select(a < set(0), a * b, a);
    }
  }

 private:
  static constexpr float kLog2E = 1.44269504F;
  // Adding it rounds to an integer n, and leaves n + 127, the exponent field of 2^n, in the low bits.
  static constexpr float kShifter = 0x1.8p23F + 127;

  static TERCEL_INLINE V set(float value) { return L::set(value); }

  // Coefficients from the constant term up.
  template <class... Rest>
  static TERCEL_INLINE V polynomial([[maybe_unused]] V x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return set(first);
    } else {
      return L::multiply_add(polynomial(x, rest...), x, set(first));
    }
  }

  static TERCEL_INLINE V power_of_two(V n) { return L::shift_left_23(n + set(kShifter)); }

  // exp(x - n ln 2). The first part of ln 2 is short enough for its product with n to be exact.
  static TERCEL_INLINE V exp_of_remainder(V x, V n) {
    const V r = L::multiply_add(n, set(2.12194440e-4F), L::multiply_add(n, set(-0.693359375F), x));
    return polynomial(r, 1.F, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720);
  }

  // 2^x, held within the normal floats.
  static TERCEL_INLINE V exp2(V x) { return exp2_within_range(clip(x, set(-125), set(125))); }
  static TERCEL_INLINE V bounded_exp(V x) { return exp2(x * set(kLog2E)); }

  // log((1 + s) / (1 - s)) for |s| <= 1/3.
  static TERCEL_INLINE V twice_atanh(V s) {
    return s * polynomial(s * s, 2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9, 2.F / 11, 2.F / 13);
  }
};

using ScalarMath = Math<ScalarLanes>;

}  // namespace tercel
