// What the detection operators share.
#pragma once

#include "base/tensor.h"
#include "graph/operators/detection_boxes.h"
#include "graph/quantization.h"

namespace tercel::ir {

// An input's real numbers. Few of a detector's numbers are ever looked at, so 8-bit ones are converted one by one.
class RealNumbers {
 public:
  RealNumbers(const Call& call, int input) : RealNumbers(call.tensor(input), call.value(input)) {}
  RealNumbers(const Tensor& stored, const Value& value)
      : tensor_(is_8_bit_activation(value) ? stored : cast(real_numbers(stored, value), DType::kFloat32)) {
    if (tensor_.dtype() == DType::kFloat32) return;
    scale_ = value.quantization->scale[0];
    zero_point_ = value.quantization->zero_point[0];
  }

  // Calls `body` with a pointer to the stored numbers, which are in the same order of size as the real ones.
  template <class Body>
  decltype(auto) with_stored(const Body& body) const {
    if (tensor_.dtype() == DType::kUint8) return body(static_cast<const std::uint8_t*>(tensor_.data()));
    if (tensor_.dtype() == DType::kInt8) return body(static_cast<const std::int8_t*>(tensor_.data()));
    return body(static_cast<const float*>(tensor_.data()));
  }
  float real(float stored) const { return (stored - static_cast<float>(zero_point_)) * scale_; }
  float stored(float real) const { return real / scale_ + static_cast<float>(zero_point_); }
  float operator[](int64_t i) const {
    return with_stored([&](const auto* stored) { return real(stored[i]); });
  }
  Corners corners(int64_t i) const { return {(*this)[i], (*this)[i + 1], (*this)[i + 2], (*this)[i + 3]}; }

 private:
  Tensor tensor_;
  float scale_ = 1;
  std::int32_t zero_point_ = 0;
};

// Candidates hold 32-bit numbers of boxes and labels.
inline void check_candidate_count(const Shape& scores) {
  constexpr int64_t kMaxScores = std::numeric_limits<std::int32_t>::max();
  if (element_count(scores) > kMaxScores) {
    fail(ErrorKind::kLimit, "the scores {} are more than {}, the limit", describe(scores), kMaxScores);
  }
}

// Each is defined in detection_NAME.cc, and explained there.
Operator detection_output_operator();
Operator detection_post_process_operator();
Operator prior_box_operator();

}  // namespace tercel::ir
