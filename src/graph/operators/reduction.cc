#include "graph/operators/reduction.h"

#include "graph/operators/families.h"
#include "graph/quantization.h"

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
T sum_column(Line<T> line) {
  T total = 0;
  for (int64_t start = 0; start < line.length; start += kSumRun) {
    T run = 0;
    for (int64_t i = start; i < std::min(start + kSumRun, line.length); ++i) run = wrapping_add(run, line[i]);
    total = wrapping_add(total, run);
  }
  return total;
}

template <class T>
T sum(Line<T> line) {
  if (line.stride != 1) return sum_column(line);
  T total = 0;
  for (int64_t i = 0; i < std::min<int64_t>(kPartialSums, line.length); ++i) {
    total = wrapping_add(total, sum_column<T>({&line[i], divide_up(line.length - i, kPartialSums), kPartialSums}));
  }
  return total;
}

template <class T>
T mean(Line<T> line) {
  if constexpr (std::is_integral_v<T>) return sum(line) / static_cast<T>(std::max<int64_t>(line.length, 1));
  return sum(line) * (1 / static_cast<T>(line.length));
}

template <class T>
T product(Line<T> line) {
  T total = 1;
  for (int64_t i = 0; i < line.length; ++i) total = wrapping_multiply(total, line[i]);
  return total;
}

// The position of the greatest or least element: the first such, or else the last.
template <class T>
int64_t find_extreme(Line<T> line, bool greatest, bool prefer_last) {
  int64_t best = 0;
  T record = line[0];
  for (int64_t i = 1; i < line.length; ++i) {
    const T number = line[i];
    const bool better = (greatest ? number > record : number < record) || (prefer_last && number == record);
    best = better ? i : best;
    record = better ? number : record;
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

// Calls `body` with each line of `input` along `axes`, in the order of the output. Returns the elements that it saw,
// and the order of their axes.
template <class T, class Body>
std::pair<Tensor, Ints> for_each_line(Tensor input, const Ints& axes, const Body& body) {
  const int rank = rank_of(input.shape());
  Ints order = identity_permutation(rank);
  std::optional<AxisSplit> split = split_at(input.shape(), axes);
  if (!split) {
    order = with_axes_last(rank_of(order), axes);
    input = transpose(input, order);
    const int kept = rank - rank_of(axes);
    split = {element_count(input.shape(), 0, kept), element_count(input.shape(), kept, rank), 1};
  }
  input = cast(input, dtype_of<T>());
  T* numbers = input.values<T>().data();
  for (int64_t outer = 0; outer < split->outer; ++outer) {
    for (int64_t inner = 0; inner < split->inner; ++inner) {
      const int64_t offset = split->length == 0 ? 0 : outer * split->length * split->inner + inner;
      body(Line<T>{numbers + offset, split->length, split->inner});
    }
  }
  return {input, order};
}

// The output is the input, with each line changed in place by `body`.
template <class T, class Body>
void change_lines(const Call& call, const Ints& axes, Tensor& output, const Body& body) {
  convert(call.tensor(0).data(), output.dtype(), output.data(), output.dtype(), output.size());
  const auto [changed, order] = for_each_line<T>(output, axes, body);
  output = cast(transpose(changed, inverse(order)), output.dtype());
}

// Each element of the output is what `reduce` makes of a line.
template <class T, class Reduce>
void reduce_lines(const Tensor& input, const Ints& axes, Tensor& output, const Reduce& reduce) {
  using Result = std::invoke_result_t<Reduce, Line<T>>;
  Tensor results = output.dtype() == dtype_of<Result>() ? output : Tensor(dtype_of<Result>(), output.shape());
  Result* next = results.values<Result>().data();
  for_each_line<T>(input, axes, [&](Line<T> line) { *next++ = reduce(line); });
  output = cast(results, output.dtype());
}

Types infer_reduction(const Call& call) {
  if (!call.knows_ints(1)) {
    const int dropped = call.attributes().flag("keepdims", true) ? 0 : rank_of(call.ints(1));
    return {{call.dtype(), Shape(std::max(call.rank() - dropped, 0), kFreeAxis)}};
  }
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

// `reduce(line)` gives one element of the output.
template <class Reduce>
Operator reduction(std::string_view name, Reduce reduce) {
  return {.name = name,
          .max_inputs = 2,
          .parameters = {1},
          .attributes = {"keepdims", "noop_with_empty_axes"},
          .infer = infer_reduction,
          .evaluate = [reduce](const Call& call, std::span<Tensor> outputs) {
            with_arithmetic_type(call.dtype(), [&]<class T>(T) {
              reduce_lines<T>(call.tensor(0), reduced_axes(call), outputs[0], reduce);
            });
          }};
}

// Over nothing at all, integers give the limits of their own type.
Operator extreme_reduction(std::string_view name, bool greatest) {
  Operator op = reduction(name, [greatest](auto line) { return extreme(line, greatest); });
  op.evaluate = [greatest, evaluate = op.evaluate](const Call& call, std::span<Tensor> outputs) {
    if (call.tensor(0).size() > 0) {
      evaluate(call, outputs);
      return;
    }
    const float infinity = greatest ? -kInfinity : kInfinity;
    assign(outputs[0], std::vector(outputs[0].size(), greatest && call.dtype() == DType::kBool ? 0 : infinity));
  };
  return op;
}

void evaluate_arg_extreme(const Call& call, std::span<Tensor> outputs) {
  const auto find = [greatest = call.node().is("ArgMax"), last = call.attributes().flag("select_last_index")](
                        auto line) { return find_extreme(line, greatest, last); };
  // One positive scale keeps the stored numbers in order.
  const Value& value = call.value(0);
  const bool ordered = !value.quantization || (!value.quantization->per_axis() && value.quantization->scale[0] > 0);
  const Tensor input = ordered ? call.tensor(0) : real_numbers(call.tensor(0), value);
  const auto reduce = [&]<class T>(T) { reduce_lines<T>(input, reduced_axes(call), outputs[0], find); };
  if (input.dtype() == DType::kUint8) {
    reduce(std::uint8_t{});
  } else if (input.dtype() == DType::kInt8) {
    reduce(std::int8_t{});
  } else {
    with_arithmetic_type(input.dtype(), reduce);
  }
}

Operator arg_extreme(std::string_view name) {
  return {.name = name,
          .kind = Kind::kStored,
          .attributes = {"axis", "keepdims", "select_last_index"},
          .infer =
              [](const Call& call) {
                const Shape shape = infer_reduction(call)[0].shape;
                if (call.shape()[call.axis(0)] == 0 && element_count(shape) > 0) invalid_model("its axis is empty");
                return Types{{DType::kInt64, shape}};
              },
          .evaluate = evaluate_arg_extreme};
}

// The logarithm is of 1 plus the sum without its greatest term, which keeps a probability next to 1 apart from 1.
template <class T>
void softmax_of_line(Line<T> line, bool logarithm, std::vector<T>& powers) {
  const T greatest = extreme(line, true);
  powers.resize(line.length);
  for (int64_t i = 0; i < line.length; ++i) powers[i] = line[i] - greatest;
  if constexpr (std::is_same_v<T, float>) {
    apply_unary({Unary::kExp}, powers.data(), powers.data(), line.length);
  } else {
    for (T& number : powers) number = std::exp(number);
  }
  if (logarithm) {
    powers[find_extreme(line, true, false)] -= 1;
    const T offset = log_of_one_plus(sum(Line<T>{powers.data(), line.length, 1}));
    for (int64_t i = 0; i < line.length; ++i) line[i] = line[i] - greatest - offset;
    return;
  }
  for (int64_t i = 0; i < line.length; ++i) line[i] = powers[i];
  const T factor = 1 / sum(line);
  for (int64_t i = 0; i < line.length; ++i) line[i] *= factor;
}

void evaluate_softmax(const Call& call, std::span<Tensor> outputs) {
  const auto evaluate = [&, logarithm = call.node().is("LogSoftmax")]<class T>(std::vector<T> powers) {
    change_lines<T>(call, reduced_axes(call), outputs[0],
                    [&](Line<T> line) { softmax_of_line(line, logarithm, powers); });
  };
  if (call.dtype() == DType::kFloat64) {
    evaluate(std::vector<double>());
  } else {
    evaluate(std::vector<float>());
  }
}

// (x - mean) * (1 / sqrt(variance + epsilon)). The squares are summed in the same order as the elements.
void evaluate_normalize(const Call& call, std::span<Tensor> outputs) {
  const float epsilon = call.attributes().get("epsilon", 1e-5F);
  std::vector<float> centred;
  change_lines<float>(call, reduced_axes(call), outputs[0], [&](Line<float> line) {
    const float middle = mean(line);
    centred.resize(line.length);
    for (int64_t i = 0; i < line.length; ++i) {
      centred[i] = line[i] - middle;
      line[i] = centred[i] * centred[i];
    }
    const float factor = 1 / std::sqrt(mean(line) + epsilon);
    for (int64_t i = 0; i < line.length; ++i) line[i] = centred[i] * factor;
  });
}

Types infer_along_axes(const Call& call) {
  if (call.dtype() != DType::kFloat64 || call.node().is("Normalize")) call.expect_float();
  reduced_axes(call);
  return like_input(call);
}

// `combine` is associative, and `start` changes nothing under it. Input 1 is the axis.
template <class Combine>
Operator cumulative(std::string_view name, float start, Combine combine) {
  const auto evaluate = [=](const Call& call, std::span<Tensor> outputs) {
    const bool exclusive = call.attributes().flag("exclusive");
    const bool reverse = call.attributes().flag("reverse");
    with_arithmetic_type(call.dtype(), [&]<class T>(T) {
      change_lines<T>(call, call.axes(1, call.rank()), outputs[0], [&](Line<T> line) {
        if (reverse) line = {&line[line.length - 1], line.length, -line.stride};
        auto total = static_cast<T>(start);
        for (int64_t i = 0; i < line.length; ++i) {
          const T before = std::exchange(total, combine(total, line[i]));
          line[i] = exclusive ? before : total;
        }
      });
    });
  };
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 2,
          .parameters = {1},
          .attributes = {"exclusive", "reverse"},
          .infer =
              [](const Call& call) {
                if (call.ints(1).size() != 1) invalid_model("the axis must be one number");
                if (call.knows_ints(1)) call.axes(1, call.rank());
                return like_input(call);
              },
          .evaluate = evaluate};
}

}  // namespace

Ints reduced_axes(const Call& call) {
  if (call.node().op->max_inputs == 1) return {call.axis(call.node().type().starts_with("Arg") ? 0 : -1)};
  Ints axes = call.axes(1, call.rank());
  if (axes.empty() && !call.attributes().flag("noop_with_empty_axes")) return identity_permutation(call.rank());
  std::ranges::sort(axes);
  return axes;
}

Ints with_axes_last(int rank, const Ints& axes) {
  Ints order = identity_permutation(rank);
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
  order.insert(order.end(), axes.begin(), axes.end());
  return order;
}

std::optional<AxisSplit> split_at(const Shape& shape, const Ints& axes) {
  if (axes.empty()) return AxisSplit{element_count(shape), 1, 1};
  const auto first = static_cast<int>(axes.front());
  const auto end = static_cast<int>(axes.back() + 1);
  for (int axis = first; axis < end; ++axis) {
    if (shape[axis] != 1 && std::ranges::count(axes, axis) == 0) return std::nullopt;
  }
  return AxisSplit{element_count(shape, 0, first), element_count(shape, first, end),
                   element_count(shape, end, rank_of(shape))};
}

AxisSplit split_around(const Shape& shape, int axis) {
  return {element_count(shape, 0, axis), shape[axis], element_count(shape, axis + 1, rank_of(shape))};
}

void define_reduction(OperatorTable& table) {
  table.push_back(reduction("ReduceSum", [](auto line) { return sum(line); }));
  table.push_back(reduction("ReduceMean", [](auto line) { return mean(line); }));
  table.push_back(reduction("ReduceProd", [](auto line) { return product(line); }));
  table.push_back(extreme_reduction("ReduceMax", true));
  table.push_back(extreme_reduction("ReduceMin", false));
  table.push_back(arg_extreme("ArgMax"));
  table.push_back(arg_extreme("ArgMin"));
  for (const std::string_view name : {"Softmax", "LogSoftmax"}) {
    table.push_back({.name = name, .attributes = {"axis"}, .infer = infer_along_axes, .evaluate = evaluate_softmax});
  }
  table.push_back({.name = "Normalize",
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .parameters = {1},
                   .attributes = {"epsilon"},
                   .infer = infer_along_axes,
                   .evaluate = evaluate_normalize});
  table.push_back(cumulative("CumSum", 0, [](auto a, auto b) { return wrapping_add(a, b); }));
  table.push_back(cumulative("CumProd", 1, [](auto a, auto b) { return wrapping_multiply(a, b); }));
}

}  // namespace tercel::ir
