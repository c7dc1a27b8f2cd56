// Operators that combine the elements along some axes.
#pragma once

#include <optional>

#include "graph/operator.h"

namespace tercel::ir {

// The axes that a Reduce operator, Normalize, ArgMax or Softmax works along, in ascending order.
Ints reduced_axes(const Call& call);

// The permutation that makes `axes` neighbours, at the end. It sets the order of sums, so backends must use it too.
Ints with_axes_last(int rank, const Ints& axes);

// A tensor seen as [outer, length, inner], to be reduced along the middle.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
// Empty if `axes` are not neighbours, once axes of length 1 are left out.
std::optional<AxisSplit> split_at(const Shape& shape, const Ints& axes);
AxisSplit split_around(const Shape& shape, int axis);

}  // namespace tercel::ir
