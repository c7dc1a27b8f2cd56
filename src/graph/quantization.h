// The exact arithmetic of quantized values. Every backend must give these bytes.
//
//   reading:  real = float(stored - zero_point) * scale
//   writing:  stored = saturate(round_to_even(real * (1 / scale)) + zero_point), and NaN gives the lowest number
//   sums of products (Conv, MatMul):  sum = bias + the exact sum of (x - x_zero) * (w - w_zero), and
//             stored = saturate(round_to_even(float(sum) * multiplier) + zero_point)
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/tensor.h"
#include "graph/operator.h"

namespace tercel::ir {

// Refuses scales and zero points that do not fit the value.
void check_quantization(const Value& value);

inline float scale_at(const Quantization& quantization, int64_t index) {
  return quantization.scale[quantization.per_axis() ? index : 0];
}
inline std::int32_t zero_point_at(const Quantization& quantization, int64_t index) {
  return quantization.zero_point[quantization.per_axis() ? index : 0];
}

// Quantized to 8 bits, with one scale: what integer kernels take and give.
inline bool is_8_bit_activation(const Value& value) {
  return value.quantization && !value.quantization->per_axis() && is_8_bit(value.dtype);
}

inline bool is_16_bit_activation(const Value& value) {
  return value.quantization && !value.quantization->per_axis() && size_of(value.dtype) == 2;
}

inline int64_t round_and_saturate(float scaled, std::int32_t zero_point, IntegerRange range) {
  const double number = static_cast<double>(std::nearbyint(scaled)) + zero_point;
  return static_cast<int64_t>(
      std::min(static_cast<double>(range.highest), std::max(static_cast<double>(range.lowest), number)));
}

// What the stored numbers of `value` stand for: float32 if it is quantized or float16, else themselves.
// A tensor that is float32 already is returned as it is.
Tensor real_numbers(const Tensor& stored, const Value& value);

// The reverse. With `divide`, real numbers are divided by the scale, as ONNX's QuantizeLinear does.
Tensor stored_numbers(const Tensor& real, const Value& value, bool divide = false);

// The stored number that stands for zero, as a scalar.
Tensor stored_zero(const Value& value);

// stored - zero_point, as int32.
Tensor centred_numbers(const Tensor& stored, const Value& value);

// How the exact sums of a Conv or MatMul become its output. Both lists have an entry for each output channel.
struct IntegerProduct {
  std::vector<int64_t> bias;
  std::vector<float> multiplier;  // without the output's scale where the output is float32
};

// For a node with the inputs (data, weights, bias). Empty unless data and weights are quantized in a way that lets the
// scales be taken out of the sum, and then the node works on real numbers. A bias that is int32 and not quantized
// counts in units of the sum; any other is rounded to them.
std::optional<IntegerProduct> integer_product(const Call& call, int weight_channel_axis, int64_t channels);

// The bias of such a node as real numbers, or zeros.
std::vector<float> real_bias(const Call& call, int64_t channels);

}  // namespace tercel::ir
