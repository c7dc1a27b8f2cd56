// Operators that read or write elements by index. Each turns its indices into the places of runs of elements.
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

// `offsets` are where runs of `run` elements start in the data.
struct Places {
  Ints offsets;
  int64_t run = 1;
};

void expect_indices(const Call& call) {
  if (!is_integer(call.dtype(1))) invalid_model("the indices are {}, not integers", name_of(call.dtype(1)));
}

int64_t checked_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    invalid_argument("the index {} is outside an axis of length {}", index, length);
  }
  return index < 0 ? index + length : index;
}

// Copies the runs to `output`, and again from `stride` elements further on for as long as there is room.
void gather_runs(const Tensor& data, const Places& places, int64_t stride, Tensor& output) {
  with_bits_type(data.dtype(), [&]<class T>(T) {
    const auto* source = static_cast<const T*>(data.data());
    for (T *next = static_cast<T*>(output.data()), *end = next + output.size(); next != end; source += stride) {
      if (places.run == 1) {
        for (const int64_t offset : places.offsets) *next++ = source[offset];
      } else {
        for (const int64_t offset : places.offsets) next = std::copy_n(source + offset, places.run, next);
      }
    }
  });
}

Types infer_gather(const Call& call) {
  expect_indices(call);
  Shape shape = call.shape();
  const int axis = call.axis(0);
  shape.insert(shape.erase(shape.begin() + axis), call.shape(1).begin(), call.shape(1).end());
  return {{call.dtype(), shape}};
}

void evaluate_gather(const Call& call, std::span<Tensor> outputs) {
  const int64_t length = call.shape()[call.axis(0)];
  Places places{to_vector<int64_t>(call.tensor(1)), dense_strides(call.shape())[call.axis(0)]};
  for (int64_t& offset : places.offsets) offset = checked_index(offset, length) * places.run;
  gather_runs(call.tensor(0), places, length * places.run, outputs[0]);
}

// GatherElements and ScatterElements: each index stands in for one coordinate of its own position.
Shape shape_of_elements(const Call& call) {
  expect_indices(call);
  call.expect_rank(1, call.rank(), call.rank());
  const int indexed = call.axis(0);
  for (int axis = 0; axis < call.rank(); ++axis) {
    if (axis != indexed && call.shape()[axis] != kFreeAxis && call.shape(1)[axis] > call.shape()[axis]) {
      invalid_model("the indices {} reach past the data {}", describe(call.shape(1)), describe(call.shape()));
    }
  }
  return call.shape(1);
}

Places places_of_elements(const Call& call) {
  const int axis = call.axis(0);
  const int64_t length = call.shape()[axis];
  Ints strides = dense_strides(call.shape());
  const int64_t indexed_stride = std::exchange(strides[axis], 0);
  Places places{to_vector<int64_t>(call.tensor(1))};
  Shape rows = call.shape(1);
  const int64_t columns = std::exchange(rows.back(), 1);
  int64_t* next = places.offsets.data();
  for_each_index(rows, [&, step = strides.back()](const Ints& row) {
    const int64_t start = offset_of(row, strides);
    for (int64_t i = 0; i < columns; ++i, ++next)
      *next = start + i * step + checked_index(*next, length) * indexed_stride;
  });
  return places;
}

// GatherND and ScatterND: the indices' last axis holds the leading coordinates of a slice.
Shape shape_of_slices(const Call& call) {
  expect_indices(call);
  call.expect_rank(1, 1);
  const int64_t batch = call.attributes().integer("batch_dims", 0);
  Shape shape = call.shape(1);
  const int64_t depth = shape.back();
  shape.pop_back();
  if (depth == kFreeAxis) unsupported("the last axis of the indices must not be free");
  if (batch < 0 || batch > rank_of(shape) || batch + depth > call.rank()) {
    invalid_model("the indices {} do not fit the data {}", describe(call.shape(1)), describe(call.shape()));
  }
  for (int axis = 0; axis < batch; ++axis) same_length(shape[axis], call.shape()[axis], "the lengths of a batch axis");
  shape.insert(shape.end(), call.shape().begin() + batch + depth, call.shape().end());
  return shape;
}

Places places_of_slices(const Call& call) {
  const Shape& shape = call.shape();
  const auto batch = static_cast<int>(call.attributes().integer("batch_dims", 0));
  const auto end = batch + static_cast<int>(call.shape(1).back());
  const Tensor indices = cast(call.tensor(1), DType::kInt64);
  const int64_t* next = indices.values<int64_t>().data();
  const int64_t slices = element_count(indices.shape(), batch, call.rank(1) - 1);
  Places places{{}, element_count(shape, end, call.rank())};
  for (int64_t item = 0, items = element_count(shape, 0, batch); item < items; ++item) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      int64_t position = item;
      for (int axis = batch; axis < end; ++axis)
        position = position * shape[axis] + checked_index(*next++, shape[axis]);
      places.offsets.push_back(position * places.run);
    }
  }
  return places;
}

enum class Update : std::uint8_t { kReplace, kAdd, kMultiply, kMax, kMin };
Update update_of(const Call& call) {
  return call.attributes().choice<Update>("reduction", {"none", "add", "mul", "max", "min"});
}

template <class T>
T updated(Update update, T old, T number) {
  switch (update) {
    case Update::kAdd: return wrapping_add(old, number);
    case Update::kMultiply: return wrapping_multiply(old, number);
    case Update::kMax: return std::max(old, number);
    default: return std::min(old, number);
  }
}

void scatter_runs(const Call& call, const Places& places, Tensor& output) {
  const auto scatter = [&]<class T>(T, const Tensor& updates, Tensor& target, const auto& combine) {
    convert(call.tensor(0).data(), output.dtype(), target.data(), target.dtype(), target.size());
    const auto* next = static_cast<const T*>(updates.data());
    for (const int64_t offset : places.offsets) {
      T* run = static_cast<T*>(target.data()) + offset;
      for (int64_t i = 0; i < places.run; ++i) run[i] = combine(run[i], *next++);
    }
  };
  const Update update = update_of(call);
  if (update == Update::kReplace) {
    with_bits_type(output.dtype(), [&]<class T>(T) { scatter(T{}, call.tensor(2), output, [](T, T x) { return x; }); });
    return;
  }
  with_arithmetic_type(output.dtype(), [&]<class T>(T) {
    Tensor result = output.dtype() == dtype_of<T>() ? output : Tensor(dtype_of<T>(), output.shape());
    scatter(T{}, cast(call.tensor(2), dtype_of<T>()), result, [&](T old, T x) { return updated(update, old, x); });
    output = cast(result, output.dtype());
  });
}

Operator gather(std::string_view name, std::string_view attribute, decltype(Operator::infer) infer,
                decltype(Operator::evaluate) evaluate) {
  return {.name = name,
          .kind = Kind::kSelection,
          .min_inputs = 2,
          .max_inputs = 2,
          .parameters = {1},
          .attributes = {attribute},
          .infer = std::move(infer),
          .evaluate = std::move(evaluate)};
}

Operator gather(std::string_view name, std::string_view attribute, Shape (*shape_of)(const Call&),
                Places (*places_of)(const Call&)) {
  return gather(
      name, attribute, [=](const Call& call) { return Types{{call.dtype(), shape_of(call)}}; },
      [=](const Call& call, std::span<Tensor> outputs) {
        gather_runs(call.tensor(0), places_of(call), 0, outputs[0]);
      });
}

Operator scatter(std::string_view name, std::vector<std::string_view> attributes, Shape (*shape_of)(const Call&),
                 Places (*places_of)(const Call&)) {
  return {.name = name,
          .min_inputs = 3,
          .max_inputs = 3,
          .parameters = {1},
          .attributes = std::move(attributes),
          .infer =
              [=](const Call& call) {
                update_of(call);
                call.expect_same_dtype(0, 2);
                call.expect_shape(2, shape_of(call));
                return like_input(call);
              },
          .evaluate = [=](const Call& call,
                          std::span<Tensor> outputs) { scatter_runs(call, places_of(call), outputs[0]); }};
}

}  // namespace

void define_indexing(OperatorTable& table) {
  table.push_back(gather("Gather", "axis", infer_gather, evaluate_gather));
  table.push_back(gather("GatherElements", "axis", shape_of_elements, places_of_elements));
  table.push_back(gather("GatherND", "batch_dims", shape_of_slices, places_of_slices));
  table.push_back(scatter("ScatterElements", {"axis", "reduction"}, shape_of_elements, places_of_elements));
  table.push_back(scatter("ScatterND", {"reduction"}, shape_of_slices, places_of_slices));
}

}  // namespace tercel::ir
