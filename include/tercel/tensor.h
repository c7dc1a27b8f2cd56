#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tercel/error.h"

namespace tercel {

enum class DType : std::uint8_t {
  kFloat32,
  kFloat16,
  kFloat64,
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kBool,
};

/// NumPy's name for the type, such as "float32".
TERCEL_API std::string_view name_of(DType dtype);
/// Bytes in one element.
TERCEL_API std::size_t size_of(DType dtype);

/// The bits of an IEEE 754 half-precision number.
struct Float16 {
  std::uint16_t bits;
};

/// The `DType` of a C++ element type.
template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  static_assert(std::is_arithmetic_v<U> || std::is_same_v<U, Float16>, "not an element type");
  if (std::is_same_v<U, bool>) return DType::kBool;
  if (!std::is_integral_v<U>)
    return sizeof(U) == 2 ? DType::kFloat16 : sizeof(U) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (sizeof(U) == 1) return std::is_signed_v<U> ? DType::kInt8 : DType::kUint8;
  if (sizeof(U) == 2) return std::is_signed_v<U> ? DType::kInt16 : DType::kUint16;
  if (sizeof(U) == 4) return std::is_signed_v<U> ? DType::kInt32 : DType::kUint32;
  return std::is_signed_v<U> ? DType::kInt64 : DType::kUint64;
}

/// The length of each axis, outermost first. At most 8 axes.
using Shape = std::vector<std::int64_t>;
/// In a model's inputs and outputs: an axis whose length is set by the data given to `run`.
inline constexpr std::int64_t kFreeAxis = -1;

/// real = (stored - zero_point) * scale. Both lists have one entry, or one for each index along `axis`.
struct Quantization {
  std::vector<float> scale;
  std::vector<std::int32_t> zero_point;
  int axis = 0;

  bool per_axis() const { return scale.size() > 1; }
  bool operator==(const Quantization&) const = default;
};

/// One input or output of a model.
struct TensorInfo {
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
  std::string layout;  ///< "NHWC" or "NCHW" where the model's own operators show it, else empty.
  std::optional<Quantization> quantization;
  std::vector<std::string> aliases;  ///< Other names that it answers to, such as that in a TFLite signature.
  bool probabilities = false;        ///< It comes from a Softmax or a Sigmoid.
};

/// A dense, row-major array that owns its memory. Copies share that memory.
class TERCEL_API Tensor {
 public:
  Tensor() = default;
  /// Allocates, leaving the elements unset.
  Tensor(DType dtype, Shape shape);
  /// Shares `data`, which is aligned for `dtype` and large enough for `shape`.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data);

  /// Reads a NumPy `.npy` file.
  static Tensor open(const std::filesystem::path& path);
  /// Writes a NumPy `.npy` file, whole or not at all.
  void save(const std::filesystem::path& path) const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return size_; }
  std::size_t size_bytes() const { return size_ * size_of(dtype_); }
  void* data() { return data_.get(); }
  const void* data() const { return data_.get(); }
  const std::shared_ptr<void>& storage() const { return data_; }

  /// The elements. Throws unless `T` is the tensor's type.
  template <class T>
  std::span<T> values() {
    expect(dtype_of<T>());
    return {static_cast<T*>(data()), size_};
  }
  template <class T>
  std::span<const T> values() const {
    expect(dtype_of<T>());
    return {static_cast<const T*>(data()), size_};
  }

 private:
  void expect(DType dtype) const;

  DType dtype_ = DType::kFloat32;
  Shape shape_;
  std::size_t size_ = 0;
  std::shared_ptr<void> data_;
};

/// An array in the caller's memory, with any strides and any alignment.
template <class Void>
struct BasicTensorView {
  Void* data = nullptr;
  DType dtype = DType::kFloat32;
  Shape shape;
  std::vector<std::int64_t> strides;  ///< In bytes; may be zero or negative. Empty means dense and row-major.
  std::shared_ptr<const void> owner;  ///< Optional. A job that uses the memory holds this until it ends.

  BasicTensorView() = default;
  BasicTensorView(Void* data, DType dtype, Shape shape, std::vector<std::int64_t> strides = {})
      : data(data), dtype(dtype), shape(std::move(shape)), strides(std::move(strides)) {}
  template <class T>
  BasicTensorView(T* data, Shape shape) : BasicTensorView(data, dtype_of<T>(), std::move(shape)) {}
  BasicTensorView(std::conditional_t<std::is_const_v<Void>, const Tensor, Tensor>& tensor)  // NOLINT(*-explicit-*)
      : BasicTensorView(tensor.data(), tensor.dtype(), tensor.shape()) {
    owner = tensor.storage();
  }
};
using TensorView = BasicTensorView<const void>;
using MutableTensorView = BasicTensorView<void>;

}  // namespace tercel
