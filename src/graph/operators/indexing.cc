// Operators that pick elements by index.
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

Types infer_gather(const Call& call) {
  if (!is_integer(call.dtype(1))) invalid_model("the indices are {}, not integers", name_of(call.dtype(1)));
  Shape shape = call.shape();
  shape.insert(shape.erase(shape.begin() + call.axis(0)), call.shape(1).begin(), call.shape(1).end());
  return {{call.dtype(), shape}};
}

void evaluate_gather(const Call& call, std::span<Tensor> outputs) {
  const Tensor& data = call.tensor(0);
  const int axis = call.axis(0);
  const int64_t length = call.shape()[axis];
  const int64_t run = dense_strides(call.shape(), static_cast<int64_t>(size_of(data.dtype())))[axis];
  const auto indices = to_vector<int64_t>(call.tensor(1));
  std::byte* next = bytes_of(outputs[0]);
  for (int64_t outer = 0, count = element_count(call.shape(), 0, axis); outer < count; ++outer) {
    for (const int64_t index : indices) {
      if (index < -length || index >= length)
        invalid_argument("the index {} is outside an axis of length {}", index, length);
      next = std::copy_n(bytes_of(data) + (outer * length + (index < 0 ? index + length : index)) * run, run, next);
    }
  }
}

}  // namespace

void define_indexing(OperatorTable& table) {
  table.push_back({.name = "Gather",
                   .kind = Kind::kSelection,
                   .min_inputs = 2,
                   .max_inputs = 2,
                   .parameters = {1},
                   .attributes = {"axis"},
                   .infer = infer_gather,
                   .evaluate = evaluate_gather});
}

}  // namespace tercel::ir
