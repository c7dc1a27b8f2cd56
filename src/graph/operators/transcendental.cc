// The functions that are too rare to have kernels. The others of their families are composed from these.
//
// Floats do without libm, whose last bit differs between systems. Doubles never lie between integer tensors, and use
// it.
#include <numbers>

#include "graph/operators/broadcasting.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

constexpr double kHalfPi = std::numbers::pi / 2;

double nearest_whole(double x) { return x + 0x1.8p52 - 0x1.8p52; }

// sin(x + phase * pi), for a phase of 0 or 1/2.
float sine(double x, double phase) {
  const double turns = nearest_whole(x * std::numbers::inv_pi + phase);
  // The first part of pi is short enough for its product to be exact.
  const double rest = x - (turns - phase) * 0x1.921fb5p1 - (turns - phase) * 3.178650954705639e-08;
  const double angle = std::clamp(rest, -2., 2.);
  double series = 1;
  for (int n = 14; n > 0; n -= 2) series = 1 - series * angle * angle * (1. / (n * (n + 1)));
  const bool odd = turns != 2 * nearest_whole(turns / 2);
  return static_cast<float>(odd ? -angle * series : angle * series);
}

// Taylor's series, once the argument has been inverted if it is large, and the angle halved.
float arctangent(double x) {
  const bool large = std::abs(x) > 1;
  const double small = large ? 1 / x : x;
  const double half = small / (1 + std::sqrt(1 + small * small));
  double series = 0;
  for (int n = 21; n > 0; n -= 2) series = 1. / n - series * half * half;
  const double angle = 2 * half * series;
  return static_cast<float>(large ? std::copysign(kHalfPi, x) - angle : angle);
}

// Divides out the error of rounding next to 1, as Kahan did.
float exp_minus_one(float x) {
  const float power = ScalarMath::exp(x);
  if (power == 1) return x;
  return std::abs(x) < 1 ? (power - 1) * (x / ScalarMath::log(power)) : power - 1;
}

template <class OfFloat>
Operator transcendental(std::string_view name, OfFloat of_float, double (*of_double)(double)) {
  return {.name = name,
          .kind = Kind::kElementwise,
          .infer =
              [](const Call& call) {
                if (call.dtype() != DType::kFloat64) call.expect_float();
                return like_input(call);
              },
          .evaluate =
              [=](const Call& call, std::span<Tensor> outputs) {
                if (call.dtype() == DType::kFloat64) {
                  map_elements<double>({call.tensor(0)}, outputs[0], of_double);
                } else {
                  map_elements<float>({call.tensor(0)}, outputs[0], of_float);
                }
              }};
}

}  // namespace

void define_transcendental(OperatorTable& table) {
  table.push_back(transcendental("Sin", [](float x) { return sine(x, 0); }, std::sin));
  table.push_back(transcendental("Cos", [](float x) { return sine(x, 0.5); }, std::cos));
  table.push_back(transcendental("Atan", [](float x) { return arctangent(x); }, std::atan));
  table.push_back(transcendental("Log1p", [](float x) { return log_of_one_plus(x); }, std::log1p));
  table.push_back(transcendental("Expm1", [](float x) { return exp_minus_one(x); }, std::expm1));
}

}  // namespace tercel::ir
