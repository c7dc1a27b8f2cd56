// The families of operators. Each is defined in the file of its name.
#pragma once

#include <array>

#include "graph/operator.h"

namespace tercel::ir {

void define_elementwise(OperatorTable& table);
void define_conversion(OperatorTable& table);
void define_shaping(OperatorTable& table);
void define_movement(OperatorTable& table);
void define_indexing(OperatorTable& table);
void define_products(OperatorTable& table);
void define_pooling(OperatorTable& table);
void define_reduction(OperatorTable& table);
void define_resize(OperatorTable& table);
void define_detection(OperatorTable& table);

inline constexpr std::array kFamilies = {define_elementwise, define_conversion, define_shaping, define_movement,
                                         define_indexing,    define_products,   define_pooling, define_reduction,
                                         define_resize,      define_detection};

// The shape rule of an operator whose output is like its first input.
inline Types like_input(const Call& call) { return {{call.dtype(), call.shape()}}; }

// Calls `body(T{})` with the type that arithmetic on `dtype` is done in: float, double or int64.
template <class Body>
void with_arithmetic_type(DType dtype, const Body& body) {
  if (dtype == DType::kFloat64) {
    body(double{});
  } else if (is_float(dtype)) {
    body(float{});
  } else {
    body(int64_t{});
  }
}

// Stores `values` in `output`, converted to its type.
template <class T>
void assign(Tensor& output, const std::vector<T>& values) {
  convert(values.data(), dtype_of<T>(), output.data(), output.dtype(), output.size());
}

}  // namespace tercel::ir
