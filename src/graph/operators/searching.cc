// Operators that find elements: the greatest, those that are not zero, the distinct ones.
#include <numeric>

#include "graph/operators/families.h"
#include "graph/operators/reduction.h"

namespace tercel::ir {
namespace {

// A strict weak order, in which NaN is greatest.
template <class T>
bool sorts_before(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return !std::isnan(a) && !(a >= b);
  return a < b;
}

Types infer_top(const Call& call) {
  Shape shape = call.shape();
  int64_t& length = shape[call.axis(-1)];
  const Ints count = call.ints(1);
  if (count.size() != 1) invalid_model("input 1 must be one number");
  if (count[0] != kUnknown && (count[0] < 0 || (length != kFreeAxis && count[0] > length))) {
    invalid_model("it asks for {} elements of an axis of length {}", count[0], length);
  }
  length = count[0] == kUnknown ? kFreeAxis : count[0];
  return {{call.dtype(), shape}, {DType::kInt64, shape}};
}

// Of equal elements, the first comes first. Most elements cost one comparison, with the last that made the cut.
template <class T, class Before>
void select_top(const T* line, int64_t length, int64_t stride, int64_t count, std::vector<std::pair<T, int64_t>>& best,
                const Before& before) {
  const auto order = [&](const auto& a, const auto& b) {
    return before(a.first, b.first) || (!before(b.first, a.first) && a.second < b.second);
  };
  const auto cut = [&] {
    std::nth_element(best.begin(), best.begin() + count - 1, best.end(), order);
    best.resize(count);
  };
  best.clear();
  std::optional<T> last;
  for (int64_t i = 0; i < length; ++i) {
    if (last && !before(line[i * stride], *last)) continue;
    best.emplace_back(line[i * stride], i);
    if (std::ssize(best) < 2 * count) continue;
    cut();
    last = best.back().first;
  }
  cut();
  std::sort(best.begin(), best.end(), order);
}

void evaluate_top(const Call& call, std::span<Tensor> outputs) {
  const int axis = call.axis(-1);
  const AxisSplit split = split_around(call.shape(), axis);
  const int64_t count = outputs[0].shape()[axis];
  const bool largest = call.attributes().flag("largest", true);
  Tensor indices = outputs.size() > 1 ? outputs[1] : Tensor(DType::kInt64, outputs[0].shape());
  with_arithmetic_type(call.dtype(), [&]<class T>(T) {
    const Tensor input = cast(call.tensor(0), dtype_of<T>());
    std::vector<T> numbers(indices.size());
    const std::span<int64_t> positions = indices.values<int64_t>();
    std::vector<std::pair<T, int64_t>> best;
    for (int64_t outer = 0; outer < split.outer; ++outer) {
      for (int64_t inner = 0; inner < split.inner; ++inner) {
        select_top(input.values<T>().data() + outer * split.length * split.inner + inner, split.length, split.inner,
                   count, best, [largest](T a, T b) { return largest ? sorts_before(b, a) : sorts_before(a, b); });
        for (int64_t i = 0, at = outer * count * split.inner + inner; i < count; ++i, at += split.inner) {
          std::tie(numbers[at], positions[at]) = best[i];
        }
      }
    }
    assign(outputs[0], numbers);
  });
}

void evaluate_nonzero(const Call& call, std::span<Tensor> outputs) {
  const Tensor mask = cast(call.tensor(0), DType::kBool);
  const auto* first = static_cast<const std::uint8_t*>(mask.data());
  Ints found;
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (first[i] != 0) found.push_back(static_cast<int64_t>(i));
  }
  outputs[0] = Tensor(DType::kInt64, {call.rank(), std::ssize(found)});
  for (int axis = call.rank(); axis-- > 0;) {
    int64_t* next = outputs[0].values<int64_t>().data() + axis * std::ssize(found);
    for (int64_t& rest : found) *next++ = std::exchange(rest, rest / call.shape()[axis]) % call.shape()[axis];
  }
}

// For each distinct slice along the first axis, where it first occurs; for each slice, which of them it is; and how
// often each occurs.
void evaluate_distinct(const Call& call, std::span<Tensor> outputs) {
  const int64_t count = call.shape()[0];
  const int64_t run = element_count(call.shape(), 1, call.rank());
  check_memory(count * sizeof(int64_t) * 4, "the list of distinct elements");
  Ints order(count);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::span<const int64_t>> groups;
  with_arithmetic_type(call.dtype(), [&]<class T>(T) {
    const std::vector<T> numbers = to_vector<T>(call.tensor(0));
    const auto before = [&](int64_t a, int64_t b) {
      const T* first = numbers.data();
      return std::lexicographical_compare(first + a * run, first + (a + 1) * run, first + b * run,
                                          first + (b + 1) * run, sorts_before<T>);
    };
    std::ranges::sort(order, [&](int64_t a, int64_t b) { return a < b ? !before(b, a) : before(a, b); });
    for (auto first = order.begin(); first != order.end(); first += std::ssize(groups.back())) {
      groups.emplace_back(first, std::upper_bound(first, order.end(), *first, before));
    }
  });
  if (!call.attributes().flag("sorted", true))
    std::ranges::sort(groups, {}, [](const auto& group) { return group[0]; });
  std::array lists = {Ints(), Ints(count), Ints()};
  for (const auto& group : groups) {
    for (const int64_t member : group) lists[1][member] = std::ssize(lists[0]);
    lists[0].push_back(group.front());
    lists[2].push_back(std::ssize(group));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i] = make_tensor(lists.at(i));
}

}  // namespace

void define_searching(OperatorTable& table) {
  table.push_back({.name = "TopK",
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .parameters = {1},
                   .attributes = {"axis", "largest", "sorted"},  // the result is always sorted
                   .infer = infer_top,
                   .evaluate = evaluate_top});
  table.push_back({.name = "NonZero",
                   .infer = [](const Call& call) { return Types{{DType::kInt64, {call.rank(), kFreeAxis}}}; },
                   .evaluate = evaluate_nonzero});
  table.push_back({.name = "Distinct",
                   .attributes = {"sorted"},
                   .infer =
                       [](const Call& call) {
                         call.expect_rank(0, 1);
                         const Type list = {DType::kInt64, {kFreeAxis}};
                         return Types{list, {DType::kInt64, {call.shape()[0]}}, list};
                       },
                   .evaluate = evaluate_distinct});
}

}  // namespace tercel::ir
