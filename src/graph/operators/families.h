// The families of operators. Each is defined in the file of its name.
#pragma once

#include <array>

#include "graph/operator.h"

namespace tercel::ir {

void define_elementwise(OperatorTable& table);
void define_logic(OperatorTable& table);
void define_transcendental(OperatorTable& table);
void define_conversion(OperatorTable& table);
void define_shaping(OperatorTable& table);
void define_movement(OperatorTable& table);
void define_indexing(OperatorTable& table);
void define_products(OperatorTable& table);
void define_pooling(OperatorTable& table);
void define_reduction(OperatorTable& table);
void define_resize(OperatorTable& table);
void define_detection(OperatorTable& table);
void define_searching(OperatorTable& table);
void define_sampling(OperatorTable& table);
void define_recurrence(OperatorTable& table);
void define_control(OperatorTable& table);

inline constexpr std::array kFamilies = {define_elementwise, define_logic,     define_transcendental, define_conversion,
                                         define_shaping,     define_movement,  define_indexing,       define_products,
                                         define_pooling,     define_reduction, define_resize,         define_detection,
                                         define_searching,   define_sampling,  define_recurrence,     define_control};

// The shape rule of an operator whose output is like its first input.
inline Types like_input(const Call& call) { return {{call.dtype(), call.shape()}}; }

// For a shape rule that has had to assume a rank while lengths were free: the nodes that follow were made for that
// rank. One number may still come as a list of one, or the other way round.
inline void expect_rank_as_assumed(const Call& call, int output, const Shape& shape) {
  const Value& assumed = call.output(output);
  const bool one_number = element_count(shape) == 1 && assumed.rank() + rank_of(shape) == 1;
  if (assumed.typed && assumed.rank() != rank_of(shape) && !one_number) {
    unsupported("output {} has {} axes for these inputs, and {} for others; export the model for a fixed size", output,
                shape.size(), call.output(output).rank());
  }
}

// Calls `body(T{})` with the type that arithmetic on `dtype` is done in: a float, or an integer of 32 or 64 bits.
template <class Body>
void with_arithmetic_type(DType dtype, const Body& body) {
  if (dtype == DType::kFloat64) {
    body(double{});
  } else if (is_float(dtype)) {
    body(float{});
  } else if (dtype == DType::kUint64) {
    body(std::uint64_t{});
  } else if (dtype == DType::kInt64 || dtype == DType::kUint32) {
    body(int64_t{});
  } else {
    body(std::int32_t{});
  }
}

// Calls `body(T{})` with the unsigned integer type of the same size, for work that only moves or combines bits.
template <class Body>
void with_bits_type(DType dtype, const Body& body) {
  switch (size_of(dtype)) {
    case 1: body(std::uint8_t{}); break;
    case 2: body(std::uint16_t{}); break;
    case 4: body(std::uint32_t{}); break;
    default: body(std::uint64_t{});
  }
}

// The same memory as that type.
inline Tensor as_bits(const Tensor& tensor) {
  return {find_dtype('u', size_of(tensor.dtype())).value_or(DType::kUint8), tensor.shape(), tensor.storage()};
}

// Integers wrap around, where signed ones in C++ would be undefined.
template <class T>
using Wrapping = typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
template <class T>
T wrapping_add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
T wrapping_subtract(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}
template <class T>
T wrapping_multiply(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

// Divides out the error of rounding 1 + x, as Kahan did.
inline float log_of_one_plus(float x) {
  const float sum = 1 + x;
  return sum == 1 || x == kInfinity ? x : ScalarMath::log(sum) * (x / (sum - 1));
}
inline double log_of_one_plus(double x) { return std::log1p(x); }

// results = function(numbers), which may be the same array.
void apply_unary(UnaryFunction function, const float* numbers, float* results, int64_t count);

// Stores `values` in `output`, converted to its type.
template <class T>
void assign(Tensor& output, const std::vector<T>& values) {
  convert(values.data(), dtype_of<T>(), output.data(), output.dtype(), output.size());
}

}  // namespace tercel::ir
