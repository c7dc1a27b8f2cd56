#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace tercel {

bool is_static(std::span<const int64_t> shape) { return std::ranges::find(shape, kFreeAxis) == shape.end(); }

int64_t element_count(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) fail(ErrorKind::kLimit, "a tensor has {} axes; the limit is {}", shape.size(), kMaxRank);
  int64_t count = 1;  // of the positive axes, so that an empty axis cannot hide absurd ones
  int64_t lowest = 1;
  bool empty = false;
  for (const int64_t length : shape) {
    if (length < kFreeAxis) invalid_model("the shape [{}] has a negative axis", fmt::join(shape, ", "));
    if (length > 0 && (__builtin_mul_overflow(count, length, &count) || count > kMaxElements)) {
      fail(ErrorKind::kLimit, "a tensor of shape [{}] is too large for any memory", fmt::join(shape, ", "));
    }
    lowest = std::min(lowest, length);
    empty |= length == 0;
  }
  if (empty) return 0;
  return lowest == kFreeAxis ? kFreeAxis : count;
}

int64_t element_count(const Shape& shape, int first, int last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

Ints dense_strides(const Shape& shape, int64_t element_size) {
  Ints strides(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = element_size;
    element_size *= shape[axis];
  }
  return strides;
}

Ints broadcast_strides(const Shape& shape, const Shape& target, int64_t element_size) {
  Ints strides = dense_strides(shape, element_size);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  return strides;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const bool a_is_longer = a.size() >= b.size();
  Shape result = a_is_longer ? a : b;
  const Shape& other = a_is_longer ? b : a;
  for (std::size_t i = 0; i < other.size(); ++i) {
    int64_t& length = result[result.size() - other.size() + i];
    if (length == 1 || (length == kFreeAxis && other[i] != 1)) {
      length = other[i];
    } else if (other[i] != 1 && other[i] != kFreeAxis && other[i] != length) {
      invalid_model("the shapes {} and {} do not broadcast", describe(a), describe(b));
    }
  }
  return result;
}

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid_model("axis {} does not exist in a tensor of {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Ints identity_permutation(int rank) {
  Ints permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  return permutation;
}

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int axis = 0; axis < rank_of(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Ints permute(const Ints& values, const Ints& permutation) {
  Ints result;
  for (const int64_t axis : permutation) result.push_back(values[axis]);
  return result;
}

Ints channels_last_permutation(int rank) {
  Ints permutation = identity_permutation(rank);
  if (rank > 2) std::rotate(permutation.begin() + 1, permutation.begin() + 2, permutation.end());
  return permutation;
}

std::string describe(const Shape& shape) {
  std::vector<std::string> lengths;
  for (const int64_t length : shape) lengths.push_back(length == kFreeAxis ? "?" : std::to_string(length));
  return fmt::format("[{}]", fmt::join(lengths, ", "));
}

std::string describe(DType dtype, const Shape& shape) { return std::string(name_of(dtype)) + describe(shape); }

}  // namespace tercel
