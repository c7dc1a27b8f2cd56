// Arrays in and out, through the buffer protocol. Nothing here knows NumPy's structs, so any version of it will do.
#pragma once

#include <functional>
#include <string>

#include "bindings.h"

namespace tercel::python {

// Holds a Python object's memory in place. Made and destroyed with the GIL.
class Array {
 public:
  // Takes anything with the buffer protocol, DLPack or `__array__`. `what` names it in errors.
  Array(nb::handle object, bool writable, const std::function<std::string()>& what);
  Array(Array&& other) noexcept : buffer_(other.buffer_), view_(std::move(other.view_)) { other.buffer_.obj = nullptr; }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  Array& operator=(Array&&) = delete;
  ~Array() { PyBuffer_Release(&buffer_); }

  const TensorView& view() const { return view_; }
  MutableTensorView mutable_view() const { return {buffer_.buf, view_.dtype, view_.shape, view_.strides}; }

 private:
  Array() = default;

  Py_buffer buffer_{};
  TensorView view_;
};

// A NumPy array that shares the tensor's memory.
nb::object to_python(const Tensor& tensor);

}  // namespace tercel::python
