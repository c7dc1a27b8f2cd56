#include "graph/operators/reduction.h"

#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

// The elements that make one result: `length` of them, `stride` apart.
template <class T>
struct Line {
  T* first;
  int64_t length;
  int64_t stride;
  T& operator[](int64_t i) const { return first[i * stride]; }
};

template <class T>
T add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<std::uint64_t>(a) + b);
  return a + b;
}

template <class T>
T sum_column(Line<T> line) {
  T total = 0;
  for (int64_t start = 0; start < line.length; start += kSumRun) {
    T run = 0;
    for (int64_t i = start; i < std::min(start + kSumRun, line.length); ++i) run = add(run, line[i]);
    total = add(total, run);
  }
  return total;
}

template <class T>
T sum(Line<T> line) {
  if (line.stride != 1) return sum_column(line);
  T total = 0;
  for (int64_t i = 0; i < std::min<int64_t>(kPartialSums, line.length); ++i) {
    total = add(total, sum_column<T>({&line[i], divide_up(line.length - i, kPartialSums), kPartialSums}));
  }
  return total;
}

template <class T>
T mean(Line<T> line) {
  if constexpr (std::is_integral_v<T>) return sum(line) / std::max<int64_t>(line.length, 1);
  return sum(line) * (1 / static_cast<T>(line.length));
}

template <class T>
T product(Line<T> line) {
  std::conditional_t<std::is_integral_v<T>, std::uint64_t, T> total = 1;
  for (int64_t i = 0; i < line.length; ++i) total *= line[i];
  return static_cast<T>(total);
}

// The position of the greatest or least element: the first such, or else the last.
template <class T>
int64_t find_extreme(Line<T> line, bool greatest, bool prefer_last) {
  int64_t best = 0;
  for (int64_t i = 1; i < line.length; ++i) {
    if ((greatest ? line[i] > line[best] : line[i] < line[best]) || (prefer_last && line[i] == line[best])) best = i;
  }
  return best;
}

// NaN is passed over, and nothing at all gives an infinity.
template <class T>
T extreme(Line<T> line, bool greatest) {
  using Limits = std::numeric_limits<T>;
  T best = greatest ? (Limits::has_infinity ? -Limits::infinity() : Limits::lowest())
                    : (Limits::has_infinity ? Limits::infinity() : Limits::max());
  for (int64_t i = 0; i < line.length; ++i) best = greatest ? std::max(best, line[i]) : std::min(best, line[i]);
  return best;
}

// Calls `body` with each line along the reduced axes, in the order of the output, and returns the elements.
template <class T, class Body>
std::vector<T> for_each_line(const Call& call, const Body& body) {
  Tensor input = call.tensor(0);
  const Ints axes = reduced_axes(call);
  std::optional<AxisSplit> split = split_at(input.shape(), axes);
  if (!split) {
    Ints order = identity_permutation(call.rank());
    std::erase_if(order, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
    order.insert(order.end(), axes.begin(), axes.end());
    input = transpose(input, order);
    const int kept = call.rank() - rank_of(axes);
    split = {element_count(input.shape(), 0, kept), element_count(input.shape(), kept, call.rank()), 1};
  }
  std::vector<T> numbers = to_vector<T>(input);
  for (int64_t outer = 0; outer < split->outer; ++outer) {
    for (int64_t inner = 0; inner < split->inner; ++inner) {
      const int64_t offset = split->length == 0 ? 0 : outer * split->length * split->inner + inner;
      body(Line<T>{numbers.data() + offset, split->length, split->inner});
    }
  }
  return numbers;
}

Types infer_reduction(const Call& call) {
  const Ints axes = reduced_axes(call);
  Shape shape;
  for (int axis = 0; axis < call.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(call.shape()[axis]);
    } else if (call.attributes().flag("keepdims", true)) {
      shape.push_back(1);
    }
  }
  return {{call.dtype(), shape}};
}

// `reduce(call, line)` gives one element of the output.
template <class Reduce>
Operator reduction(std::string_view name, Reduce reduce) {
  return {.name = name,
          .max_inputs = 2,
          .parameters = {1},
          .attributes = {"keepdims", "noop_with_empty_axes"},
          .infer = infer_reduction,
          .evaluate = [reduce](const Call& call, std::span<Tensor> outputs) {
            with_arithmetic_type(call.dtype(), [&]<class T>(T) {
              std::vector<decltype(reduce(call, Line<T>{}))> results;
              for_each_line<T>(call, [&](Line<T> line) { results.push_back(reduce(call, line)); });
              assign(outputs[0], results);
            });
          }};
}

Operator arg_extreme(std::string_view name) {
  Operator op = reduction(name, [](const Call& call, auto line) {
    return find_extreme(line, call.node().is("ArgMax"), call.attributes().flag("select_last_index"));
  });
  op.max_inputs = 1;
  op.attributes = {"axis", "keepdims", "select_last_index"};
  op.infer = [](const Call& call) { return Types{{DType::kInt64, infer_reduction(call)[0].shape}}; };
  return op;
}

void evaluate_softmax(const Call& call, std::span<Tensor> outputs) {
  const bool logarithm = call.node().is("LogSoftmax");
  std::vector<float> shifted;
  assign(outputs[0], for_each_line<float>(call, [&](Line<float> line) {
           const float greatest = extreme(line, true);
           shifted.resize(line.length);
           for (int64_t i = 0; i < line.length; ++i) {
             shifted[i] = line[i] - greatest;
             line[i] = ScalarMath::exp(shifted[i]);
           }
           const float total = sum(line);
           for (int64_t i = 0; i < line.length; ++i)
             line[i] = logarithm ? shifted[i] - ScalarMath::log(total) : line[i] * (1 / total);
         }));
}

Operator softmax(std::string_view name) {
  return {.name = name,
          .attributes = {"axis"},
          .infer =
              [](const Call& call) {
                call.expect_float();
                reduced_axes(call);
                return like_input(call);
              },
          .evaluate = evaluate_softmax};
}

}  // namespace

Ints reduced_axes(const Call& call) {
  if (call.node().op->max_inputs == 1) return {call.axis(call.node().type().starts_with("Arg") ? 0 : -1)};
  Ints axes = call.axes(1, call.rank());
  if (axes.empty() && !call.attributes().flag("noop_with_empty_axes")) return identity_permutation(call.rank());
  std::ranges::sort(axes);
  return axes;
}

std::optional<AxisSplit> split_at(const Shape& shape, const Ints& axes) {
  if (axes.empty()) return AxisSplit{element_count(shape), 1, 1};
  const auto first = static_cast<int>(axes.front());
  const auto end = static_cast<int>(axes.back() + 1);
  if (end - first != rank_of(axes)) return std::nullopt;
  return AxisSplit{element_count(shape, 0, first), element_count(shape, first, end),
                   element_count(shape, end, rank_of(shape))};
}

void define_reduction(OperatorTable& table) {
  table.push_back(reduction("ReduceSum", [](const Call&, auto line) { return sum(line); }));
  table.push_back(reduction("ReduceMean", [](const Call&, auto line) { return mean(line); }));
  table.push_back(reduction("ReduceProd", [](const Call&, auto line) { return product(line); }));
  table.push_back(reduction("ReduceMax", [](const Call&, auto line) { return extreme(line, true); }));
  table.push_back(reduction("ReduceMin", [](const Call&, auto line) { return extreme(line, false); }));
  table.push_back(arg_extreme("ArgMax"));
  table.push_back(arg_extreme("ArgMin"));
  table.push_back(softmax("Softmax"));
  table.push_back(softmax("LogSoftmax"));
}

}  // namespace tercel::ir
