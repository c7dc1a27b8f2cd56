// A value of a graph, with operators that add nodes, so that a composition reads as its formula.
//
// Lengths are read from the graph as it runs, never copied from today's shapes: they may be free, or be changed later.
#pragma once

#include <string_view>
#include <vector>

#include "formats/importing.h"

namespace tercel {

class Term {
 public:
  Term(ir::Graph& graph, ir::ValueId id) : graph_(&graph), id_(id) {}
  operator ir::ValueId() const { return id_; }  // NOLINT(*-explicit-*)

  const ir::Value& value() const { return (*graph_)[id_]; }
  int rank() const { return value().rank(); }
  DType dtype() const { return value().logical_dtype(); }

  // Constants: a number of this term's type, and a list of int64.
  Term number(double number) const { return {*graph_, add_number_like(*graph_, id_, number)}; }
  Term ints(const Ints& numbers) const { return {*graph_, graph_->add_ints(numbers)}; }

  // The operator `type`, with this as its first input.
  Term apply(std::string_view type, ir::ValueIds others = {}, ir::Attributes attributes = {}) const;
  Term cast(DType dtype) const { return {*graph_, add_cast(*graph_, id_, dtype)}; }
  // Where this is true, `yes`.
  Term choose(Term yes, Term no) const { return apply("Where", {yes, no}); }
  // The axes stay, with length 1.
  Term reduce(std::string_view type, const Ints& axes) const {
    return {*graph_, add_reduction(*graph_, type, id_, axes)};
  }
  Term times_matrix(Term other) const;

  // The lengths of the axes [first, last), as a list.
  Term lengths(int first = 0, int last = kMaxRank) const {
    return apply("Shape", {}, {{"start", first}, {"end", last}});
  }
  // One of them, as a list of one.
  Term length(int axis) const;
  // The product of a list, as a list of one.
  Term product() const { return reduce("ReduceProd", {0}); }
  // 0, 1, ... up to this one number.
  Term range() const { return number(0).apply("Range", {id_, number(1)}); }
  // The positions along `axis`, shaped to broadcast along it.
  Term positions(int axis) const { return length(axis).range().along(axis, rank()); }

  // The shape is the lists `parts`, joined.
  Term reshape(const std::vector<Term>& parts) const;
  Term flatten() const { return reshape({lengths().product()}); }
  Term unsqueeze(const Ints& axes) const { return axes.empty() ? *this : apply("Unsqueeze", {ints(axes)}); }
  Term squeeze(const Ints& axes) const { return axes.empty() ? *this : apply("Squeeze", {ints(axes)}); }
  // With axes of length 1 added at the end, so that its first axis meets `axis` of a tensor of `rank` axes.
  Term along(int axis, int rank) const;
  Term transpose(const Ints& permutation) const { return {*graph_, graph_->add_transpose(id_, permutation)}; }
  Term slice(int axis, int64_t first, int64_t end, int64_t step = 1) const;
  // The slice at `index`, without that axis.
  Term at(int64_t index, int axis = 0) const;
  static Term concat(const std::vector<Term>& parts, int axis = 0);

 private:
  ir::Graph* graph_;
  ir::ValueId id_;
};

// first, first + 1, ... end - 1.
Ints axes_between(int first, int end);

// The other side is a term, or a number.
#define TERCEL_TERM_OPERATOR(symbol, type)                                        \
  inline Term operator symbol(Term a, Term b) { return a.apply(type, {b}); }      \
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>> \
  Term operator symbol(Term a, Number b) {                                        \
    return a symbol a.number(static_cast<double>(b));                             \
  }                                                                               \
  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>> \
  Term operator symbol(Number a, Term b) {                                        \
    return b.number(static_cast<double>(a)) symbol b;                             \
  }
TERCEL_TERM_OPERATOR(+, "Add")
TERCEL_TERM_OPERATOR(-, "Sub")
TERCEL_TERM_OPERATOR(*, "Mul")
TERCEL_TERM_OPERATOR(/, "Div")
TERCEL_TERM_OPERATOR(%, "Mod")
TERCEL_TERM_OPERATOR(<, "Less")
TERCEL_TERM_OPERATOR(>, "Greater")
TERCEL_TERM_OPERATOR(<=, "LessOrEqual")
TERCEL_TERM_OPERATOR(>=, "GreaterOrEqual")
#undef TERCEL_TERM_OPERATOR

inline Term equal(Term a, Term b) { return a.apply("Equal", {b}); }

}  // namespace tercel
