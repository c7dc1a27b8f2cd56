// Making and converting whole tensors.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "base/dtype.h"
#include "base/memory.h"
#include "base/shape.h"
#include "tercel/tensor.h"

namespace tercel {

template <class T>
Tensor make_tensor(const std::vector<T>& values, Shape shape) {
  Tensor tensor(dtype_of<T>(), std::move(shape));
  std::copy_n(values.begin(), std::min(values.size(), tensor.size()), tensor.values<T>().begin());
  return tensor;
}
template <class T>
Tensor make_tensor(const std::vector<T>& values) {
  return make_tensor(values, {std::ssize(values)});
}
template <class T>
Tensor make_scalar(T value) {
  return make_tensor(std::vector<T>{value}, {});
}

Tensor zeros(DType dtype, Shape shape);

// A tensor over `bytes`, which lie inside `file`. It shares them if they are aligned. Their count must fit `shape`.
Tensor tensor_in(const SharedBytes& file, std::string_view bytes, DType dtype, Shape shape);

// A dense copy.
Tensor copy_of(const TensorView& view);

// These three share the source's memory where they can.
Tensor cast(const Tensor& tensor, DType dtype);
Tensor reshape(const Tensor& tensor, Shape shape);
Tensor transpose(const Tensor& tensor, const Ints& permutation);

// True if the permutation moves only axes of length 1, which leaves the elements in order.
bool keeps_order(const Shape& shape, const Ints& permutation);

template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  convert(tensor.data(), tensor.dtype(), values.data(), dtype_of<T>(), values.size());
  return values;
}

inline const std::byte* bytes_of(const Tensor& tensor) { return static_cast<const std::byte*>(tensor.data()); }
inline std::byte* bytes_of(Tensor& tensor) { return static_cast<std::byte*>(tensor.data()); }

}  // namespace tercel
