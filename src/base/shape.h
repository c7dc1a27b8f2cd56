// Arithmetic on shapes, strides and axes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tercel/tensor.h"

namespace tercel {

using std::int64_t;
using Ints = std::vector<int64_t>;

inline constexpr int kMaxRank = 8;
// No axis and no tensor is longer, which keeps every product of a length and a small factor inside 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}
template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return divide_up(value, multiple) * multiple;
}

bool is_static(std::span<const int64_t> shape);
// kFreeAxis if any axis is free. Refuses a shape past the limits.
int64_t element_count(std::span<const int64_t> shape);
// Of the axes [first, last).
int64_t element_count(const Shape& shape, int first, int last);
inline int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }

// Row-major strides, in units of `element_size`.
Ints dense_strides(const Shape& shape, int64_t element_size = 1);
// Strides that read a dense tensor of `shape` as if it were broadcast to `target`.
Ints broadcast_strides(const Shape& shape, const Shape& target, int64_t element_size = 1);
// NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);

// Turns an axis in [-rank, rank) into one in [0, rank).
int normalize_axis(int64_t axis, int rank);

// A permutation lists, for each axis of the result, the axis of the source that it comes from.
Ints identity_permutation(int rank);
Ints inverse(const Ints& permutation);
Ints permute(const Ints& values, const Ints& permutation);
// Takes NCHW to NHWC, for any rank.
Ints channels_last_permutation(int rank);

// Such as "[1, 3, ?, ?]".
std::string describe(const Shape& shape);
// Such as "uint8[1, 224, 224, 3]".
std::string describe(DType dtype, const Shape& shape);

// Steps `index` to the next position of `shape` in row-major order. False when it has wrapped around to all zeros.
inline bool next_index(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

// Calls `body(index)` for each position of `shape`, in row-major order.
template <class Body>
void for_each_index(const Shape& shape, const Body& body) {
  if (element_count(shape) == 0) return;
  Ints index(shape.size());
  do {
    body(std::as_const(index));
  } while (next_index(index, shape));
}

inline int64_t offset_of(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

}  // namespace tercel
