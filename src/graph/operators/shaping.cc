// Operators that change only a shape, read one, or make a tensor from one.
#include <random>

#include "graph/inference.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

int64_t product_of_known(const Shape& shape) {
  Shape known = shape;
  std::erase(known, kFreeAxis);
  return element_count(known);
}

Types infer_reshape(const Call& call) {
  const Ints target = call.ints(1);
  Shape rest = call.shape();  // the input's axes that are not copied to the output
  Shape shape;
  Shape given;  // the output's axes that are neither copied nor left to be worked out
  std::optional<std::size_t> open;
  const auto refuse = [&] {
    invalid_model("cannot reshape {} to [{}]", describe(call.shape()), fmt::join(target, ", "));
  };
  for (std::size_t i = 0; i < target.size(); ++i) {
    if (target[i] == 0 && !call.attributes().flag("allowzero")) {
      if (i >= rest.size()) refuse();
      shape.push_back(rest[i]);
      if (rest[i] == kFreeAxis) rest[i] = 1;  // it cancels out
      given.push_back(rest[i]);
    } else if (target[i] == -1 && !open) {
      open = i;
      shape.push_back(kFreeAxis);
    } else {
      if (target[i] < 0 && target[i] != kUnknown) refuse();
      shape.push_back(target[i] == kUnknown ? kFreeAxis : target[i]);
      given.push_back(shape.back());
    }
  }
  if (is_static(rest) && is_static(given)) {
    const int64_t total = product_of_known(rest);
    const int64_t part = product_of_known(given);
    if (open ? part == 0 || total % part != 0 : total != part) refuse();
    if (open) shape[*open] = total / part;
  }
  return {{call.dtype(), shape}};
}

Types infer_flatten(const Call& call) {
  const int axis = call.attributes().integer("axis", 1) == call.rank() ? call.rank() : call.axis(1);
  return {{call.dtype(), {element_count(call.shape(), 0, axis), element_count(call.shape(), axis, call.rank())}}};
}

Types infer_squeeze(const Call& call) {
  if (!call.knows_ints(1)) return {{call.dtype(), Shape(std::max(call.rank() - rank_of(call.ints(1)), 0), kFreeAxis)}};
  const Ints axes = call.axes(1, call.rank());
  // With no axes given, a free axis is taken to stay.
  Shape shape;
  for (int axis = 0; axis < call.rank(); ++axis) {
    const int64_t length = call.shape()[axis];
    if (std::ranges::count(axes, axis) > 0) {
      same_length(length, 1, "the lengths of a squeezed axis");
    } else if (!axes.empty() || length != 1) {
      shape.push_back(length);
    }
  }
  expect_rank_as_assumed(call, 0, shape);
  return {{call.dtype(), shape}};
}

Types infer_unsqueeze(const Call& call) {
  if (!call.knows_ints(1)) return {{call.dtype(), Shape(call.rank() + call.ints(1).size(), kFreeAxis)}};
  Ints axes = call.axes(1, call.rank() + rank_of(call.ints(1)));
  std::ranges::sort(axes);
  Shape shape = call.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return {{call.dtype(), shape}};
}

Operator view(std::string_view name, int min_inputs, int max_inputs, std::vector<std::string_view> attributes,
              Types (*infer)(const Call&)) {
  return {.name = name,
          .kind = Kind::kView,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .parameters = {1},
          .attributes = std::move(attributes),
          .infer = infer};
}

Ints selected_lengths(const Call& call) {
  const int64_t rank = call.rank();
  const auto position = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = call.attributes().integer(name, fallback);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = position("start", 0);
  Ints lengths(call.shape().begin() + start, call.shape().begin() + std::max(start, position("end", rank)));
  std::ranges::replace(lengths, kFreeAxis, kUnknown);
  return lengths;
}

Types infer_range(const Call& call) {
  call.expect_same_dtype(0, 1);
  call.expect_same_dtype(0, 2);
  std::array<double, 3> numbers{};
  for (int i = 0; i < 3; ++i) {
    if (element_count(call.shape(i)) != 1) invalid_model("input {} must be one number", i);
    if (!fully_known(call.value(i))) return {{call.dtype(), {kFreeAxis}}};
    numbers[i] = to_vector<double>(call.tensor(i))[0];
  }
  const double count = std::ceil((numbers[1] - numbers[0]) / numbers[2]);
  if (!std::isfinite(count))
    invalid_model("the range from {} to {} by {} has no end", numbers[0], numbers[1], numbers[2]);
  return {{call.dtype(), {static_cast<int64_t>(std::clamp(count, 0.0, 0x1p60))}}};
}

void evaluate_range(const Call& call, std::span<Tensor> outputs) {
  with_arithmetic_type(is_float(call.dtype()) ? DType::kFloat64 : call.dtype(), [&]<class T>(T) {
    std::vector<T> numbers(outputs[0].size());
    const T start = to_vector<T>(call.tensor(0))[0];
    const T step = to_vector<T>(call.tensor(2))[0];
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = wrapping_add(start, wrapping_multiply(static_cast<T>(i), step));
    }
    assign(outputs[0], numbers);
  });
}

// The numbers that NumPy's legacy generator gives for the seed: 53 bits from each two draws.
void evaluate_random(const Call& call, std::span<Tensor> outputs) {
  std::mt19937 generator(static_cast<std::uint32_t>(call.attributes().get<int64_t>("seed")));
  for (double& number : outputs[0].values<double>()) {
    const auto high = static_cast<double>(generator() >> 5);
    number = (high * 0x1p26 + static_cast<double>(generator() >> 6)) * 0x1p-53;
  }
}

}  // namespace

void define_shaping(OperatorTable& table) {
  table.push_back(view("Identity", 1, 1, {}, like_input));
  table.push_back(view("Reshape", 2, 2, {"allowzero"}, infer_reshape));
  table.push_back(view("Flatten", 1, 1, {"axis"}, infer_flatten));
  table.push_back(view("Squeeze", 1, 2, {}, infer_squeeze));
  table.push_back(view("Unsqueeze", 2, 2, {}, infer_unsqueeze));
  table.push_back(
      {.name = "Shape",
       .kind = Kind::kStored,
       .attributes = {"start", "end"},
       .infer = [](const Call& call) { return Types{{DType::kInt64, {std::ssize(selected_lengths(call))}}}; },
       .evaluate = [](const Call& call, std::span<Tensor> outputs) { assign(outputs[0], selected_lengths(call)); }});
  table.push_back(
      {.name = "Range", .min_inputs = 3, .max_inputs = 3, .infer = infer_range, .evaluate = evaluate_range});
  // Numbers in [0, 1), shaped like the input, and the same on every run.
  table.push_back({.name = "SeededNoise",
                   .kind = Kind::kStored,
                   .attributes = {"seed"},
                   .infer = [](const Call& call) { return Types{{DType::kFloat64, call.shape()}}; },
                   .evaluate = evaluate_random});
}

}  // namespace tercel::ir
