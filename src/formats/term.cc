#include "formats/term.h"

#include "base/tensor.h"

namespace tercel {

Ints axes_between(int first, int end) {
  Ints axes;
  for (int axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Term Term::apply(std::string_view type, ir::ValueIds others, ir::Attributes attributes) const {
  others.insert(others.begin(), id_);
  return {*graph_, graph_->add(type, std::move(others), std::move(attributes))};
}

Term Term::times_matrix(Term other) const {
  if (dtype() == DType::kFloat32 || dtype() == DType::kFloat16) return apply("MatMul", {other});
  // Matrices of integers or doubles are rare and small.
  if (rank() == 0 || other.rank() == 0) invalid_model("a matrix must have an axis");
  const Term right = other.rank() == 1 ? other.unsqueeze({1}) : other;
  const Term terms = unsqueeze({-1}) * (rank() == 1 ? right : right.unsqueeze({-3}));
  return terms.reduce("ReduceSum", {-2}).squeeze(other.rank() == 1 ? Ints{-2, -1} : Ints{-2});
}

Term Term::length(int axis) const {
  const int first = normalize_axis(axis, rank());
  return lengths(first, first + 1);
}

Term Term::reshape(const std::vector<Term>& parts) const {
  return apply("Reshape", {concat(parts)}, {{"allowzero", 1}});
}

Term Term::along(int axis, int rank) const {
  return unsqueeze(axes_between(this->rank(), rank - normalize_axis(axis, rank)));
}

Term Term::slice(int axis, int64_t first, int64_t end, int64_t step) const {
  return apply("Slice", {ints({first}), ints({end}), ints({axis}), ints({step})});
}

Term Term::at(int64_t index, int axis) const {
  return apply("Gather", {graph_->add_constant(make_scalar(index))}, {{"axis", axis}});
}

Term Term::concat(const std::vector<Term>& parts, int axis) {
  if (parts.empty()) invalid_model("there is nothing to join");
  return parts.size() == 1 ? parts[0] : parts[0].apply("Concat", {parts.begin() + 1, parts.end()}, {{"axis", axis}});
}

}  // namespace tercel
