#include "base/tensor.h"

#include <cstring>

#include "base/error.h"
#include "base/strided.h"

namespace tercel {
namespace {

int64_t checked_count(const Shape& shape) {
  if (std::ranges::any_of(shape, [](int64_t length) { return length < 0; })) {
    invalid_argument("a tensor that holds data needs a length for every axis, but its shape is {}", describe(shape));
  }
  return element_count(shape);
}

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)) {
  const int64_t count = checked_count(shape_);
  data_ = allocate(count * size_of(dtype));
  size_ = count;
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<void> data)
    : dtype_(dtype), shape_(std::move(shape)), size_(checked_count(shape_)), data_(std::move(data)) {}

void Tensor::expect(DType dtype) const {
  if (dtype != dtype_) invalid_argument("the tensor holds {}, but was read as {}", name_of(dtype_), name_of(dtype));
}

Tensor zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::memset(tensor.data(), 0, tensor.size_bytes());
  return tensor;
}

Tensor tensor_in(const SharedBytes& file, std::string_view bytes, DType dtype, Shape shape) {
  if (!is_static(shape) || element_count(shape) * size_of(dtype) != bytes.size()) {
    invalid_model("{} bytes of data do not fit {}", bytes.size(), describe(dtype, shape));
  }
  if (dtype != DType::kBool && !bytes.empty() && reinterpret_cast<std::uintptr_t>(bytes.data()) % size_of(dtype) == 0) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): constants are never written.
    return {dtype, std::move(shape), std::shared_ptr<void>(file.owner, const_cast<char*>(bytes.data()))};
  }
  return copy_of({bytes.data(), dtype, std::move(shape)});
}

Tensor copy_of(const TensorView& view) {
  Tensor tensor(view.dtype, view.shape);
  const std::size_t size = size_of(view.dtype);
  const Ints dense = dense_strides(view.shape, static_cast<int64_t>(size));
  copy_strided(view.data, view.strides.empty() ? dense : view.strides, tensor.data(), dense, view.shape, size);
  if (view.dtype == DType::kBool) convert(tensor.data(), DType::kBool, tensor.data(), DType::kBool, tensor.size());
  return tensor;
}

Tensor cast(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  Tensor result(dtype, tensor.shape());
  convert(tensor.data(), tensor.dtype(), result.data(), dtype, tensor.size());
  return result;
}

Tensor reshape(const Tensor& tensor, Shape shape) {
  if (element_count(shape) != static_cast<int64_t>(tensor.size())) {
    invalid_model("cannot reshape {} to {}", describe(tensor.shape()), describe(shape));
  }
  return {tensor.dtype(), std::move(shape), tensor.storage()};
}

bool keeps_order(const Shape& shape, const Ints& permutation) {
  Ints moved = permutation;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Tensor transpose(const Tensor& tensor, const Ints& permutation) {
  Shape shape = permute(tensor.shape(), permutation);
  if (keeps_order(tensor.shape(), permutation)) return reshape(tensor, std::move(shape));
  const Ints strides = dense_strides(tensor.shape(), static_cast<int64_t>(size_of(tensor.dtype())));
  return copy_of({tensor.data(), tensor.dtype(), std::move(shape), permute(strides, permutation)});
}

}  // namespace tercel
