#include "graph/quantization.h"

#include <limits>

namespace tercel::ir {
namespace {

// Calls `body(first, count, scale, zero_point)` for each run of elements that share a scale.
template <class Body>
void for_each_run(const Shape& shape, const Quantization& quantization, const Body& body) {
  const int64_t total = element_count(shape);
  const int64_t run = quantization.per_axis() ? element_count(shape, quantization.axis + 1, rank_of(shape)) : total;
  for (int64_t first = 0, index = 0; first < total; first += run) {
    body(first, run, quantization.scale[index], quantization.zero_point[index]);
    if (++index == std::ssize(quantization.scale)) index = 0;
  }
}

double unit_of_sum(const Quantization& data, const Quantization& weights, int64_t channel) {
  return static_cast<double>(data.scale[0]) * scale_at(weights, channel);
}

bool counts_in_units_of_sum(const Value& bias) { return is_integer(bias.dtype) && !bias.quantization; }

}  // namespace

void check_quantization(const Value& value) {
  if (!value.quantization) return;
  const auto& [scales, zero_points, axis] = *value.quantization;
  if (!is_integer(value.dtype) || size_of(value.dtype) > 4 || value.dtype == DType::kUint32) {
    unsupported("numbers quantized to {} are not supported", name_of(value.dtype));
  }
  if (scales.empty() || scales.size() != zero_points.size()) {
    invalid_model("there are {} scales for {} zero points", scales.size(), zero_points.size());
  }
  if (scales.size() > 1 && (axis < 0 || axis >= value.rank() ||
                            (value.shape[axis] != std::ssize(scales) && value.shape[axis] != kFreeAxis))) {
    invalid_model("{} scales do not fit axis {} of the shape {}", scales.size(), axis, describe(value.shape));
  }
  for (const float scale : scales) {
    // Nothing divides by a constant's scale, and converters do write zero for a channel of zeros.
    if (!std::isfinite(scale) || (!value.constant && scale < std::numeric_limits<float>::min())) {
      invalid_model("the quantization scale {} is not a positive number", scale);
    }
  }
  const IntegerRange range = range_of(value.dtype);
  for (const std::int32_t zero_point : zero_points) {
    if (zero_point < range.lowest || zero_point > range.highest) {
      invalid_model("the zero point {} is outside {}", zero_point, name_of(value.dtype));
    }
  }
}

Tensor centred_numbers(const Tensor& stored, const Value& value) {
  Tensor result(DType::kInt32, stored.shape());
  convert(stored.data(), stored.dtype(), result.data(), DType::kInt32, stored.size());
  auto* numbers = static_cast<std::uint32_t*>(result.data());
  for_each_run(stored.shape(), *value.quantization, [&](int64_t first, int64_t count, float, std::int32_t zero_point) {
    for (int64_t i = first; i < first + count; ++i) numbers[i] -= zero_point;
  });
  return result;
}

Tensor real_numbers(const Tensor& stored, const Value& value) {
  if (stored.dtype() == DType::kFloat16) return cast(stored, DType::kFloat32);
  if (!value.quantization || stored.dtype() == DType::kFloat32) return stored;
  Tensor result = cast(centred_numbers(stored, value), DType::kFloat32);
  const std::span<float> numbers = result.values<float>();
  for_each_run(stored.shape(), *value.quantization, [&](int64_t first, int64_t count, float scale, std::int32_t) {
    for (int64_t i = first; i < first + count; ++i) numbers[i] *= scale;
  });
  return result;
}

Tensor stored_numbers(const Tensor& real, const Value& value, bool divide) {
  if (!value.quantization) return cast(real, value.dtype);
  Tensor result(DType::kInt32, real.shape());
  const std::span<const float> from = real.values<float>();
  const std::span<std::int32_t> to = result.values<std::int32_t>();
  const IntegerRange range = range_of(value.dtype);
  for_each_run(real.shape(), *value.quantization,
               [&](int64_t first, int64_t count, float scale, std::int32_t zero_point) {
                 const float reciprocal = 1 / scale;
                 for (int64_t i = first; i < first + count; ++i) {
                   to[i] = static_cast<std::int32_t>(
                       round_and_saturate(divide ? from[i] / scale : from[i] * reciprocal, zero_point, range));
                 }
               });
  return cast(result, value.dtype);
}

Tensor stored_zero(const Value& value) {
  return cast(make_scalar(value.quantization ? value.quantization->zero_point[0] : 0), value.dtype);
}

std::vector<float> real_bias(const Call& call, int64_t channels) {
  if (!call.has(2)) return std::vector<float>(channels);
  std::vector<float> bias = to_vector<float>(real_numbers(call.tensor(2), call.value(2)));
  if (counts_in_units_of_sum(call.value(2))) {
    for (int64_t c = 0; c < channels; ++c)
      bias[c] = static_cast<float>(
          bias[c] * unit_of_sum(call.value(0).quantization.value(), call.value(1).quantization.value(), c));
  }
  return bias;
}

std::optional<IntegerProduct> integer_product(const Call& call, int weight_channel_axis, int64_t channels) {
  const auto& data = call.value(0).quantization;
  const auto& weights = call.value(1).quantization;
  const auto& output = call.output().quantization;
  if (!data || data->per_axis() || !weights || (weights->per_axis() && weights->axis != weight_channel_axis) ||
      (output && output->per_axis()) || size_of(call.value(0).dtype) > 2 || size_of(call.value(1).dtype) > 2) {
    return std::nullopt;
  }
  IntegerProduct product{std::vector<int64_t>(channels), std::vector<float>(channels)};
  for (int64_t c = 0; c < channels; ++c) {
    product.multiplier[c] = static_cast<float>(unit_of_sum(*data, *weights, c) / (output ? output->scale[0] : 1.F));
  }
  if (!call.has(2)) return product;
  const Value& bias = call.value(2);
  const auto numbers = to_vector<double>(bias.quantization ? centred_numbers(call.tensor(2), bias) : call.tensor(2));
  for (int64_t c = 0; c < channels; ++c) {
    const double scale = bias.quantization ? scale_at(*bias.quantization, c) : 1;
    double ratio = counts_in_units_of_sum(bias) ? 1 : scale / unit_of_sum(*data, *weights, c);
    if (bias.quantization && std::abs(ratio - 1) < 1e-6) ratio = 1;  // the file's scale is this one, rounded to float
    const double units = numbers[c] == 0 ? 0 : std::nearbyint(numbers[c] * ratio);
    if (!(std::abs(units) < 0x1p60)) return std::nullopt;
    product.bias[c] = static_cast<int64_t>(units);
  }
  return product;
}

}  // namespace tercel::ir
