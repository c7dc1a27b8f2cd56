#include "runtime/buffers.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/strided.h"
#include "base/tensor.h"

namespace tercel::runtime {
namespace {

// The bytes [first, last) of the address space.
struct Extent {
  std::uintptr_t first = 0;
  std::uintptr_t last = 0;

  bool meets(const Extent& other) const { return std::max(first, other.first) < std::min(last, other.last); }
};

template <class View>
Ints strides_of(const View& view) {
  return view.strides.empty() ? dense_strides(view.shape, static_cast<int64_t>(size_of(view.dtype))) : view.strides;
}

template <class View>
bool is_dense_and_aligned(const View& view) {
  auto step = static_cast<int64_t>(size_of(view.dtype));
  if (reinterpret_cast<std::uintptr_t>(view.data) % step != 0) return false;
  for (std::size_t axis = view.strides.size(); axis-- > 0; step *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != step) return false;
  }
  return true;
}

Extent extent_of(const void* data, std::size_t bytes) {
  const auto first = reinterpret_cast<std::uintptr_t>(data);
  return {first, first + bytes};
}

Extent extent_of(const MutableTensorView& view) {
  const int64_t count = element_count(view.shape);
  if (view.strides.empty() || count == 0) return extent_of(view.data, count * size_of(view.dtype));
  Extent extent = extent_of(view.data, size_of(view.dtype));
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    (view.strides[axis] < 0 ? extent.first : extent.last) += view.strides[axis] * (view.shape[axis] - 1);
  }
  return extent;
}

// True if each axis steps over all that the axes with smaller strides cover, which keeps all elements apart.
bool has_nested_strides(const MutableTensorView& view) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (std::size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (view.shape[axis] > 1) axes.emplace_back(std::abs(view.strides[axis]), view.shape[axis]);
  }
  std::ranges::sort(axes);
  auto covered = static_cast<int64_t>(size_of(view.dtype));
  for (const auto& [stride, length] : axes) {
    if (stride < covered) return false;
    covered += stride * (length - 1);
  }
  return true;
}

// The slow, exact test, for buffers that may only be interleaved.
bool elements_overlap(std::initializer_list<const MutableTensorView*> views) {
  std::vector<Extent> elements;
  for (const MutableTensorView* view : views) {
    const Ints strides = strides_of(*view);
    for_each_index(view->shape, [&](const Ints& index) {
      elements.push_back(
          extent_of(static_cast<std::byte*>(view->data) + offset_of(index, strides), size_of(view->dtype)));
    });
  }
  std::ranges::sort(elements, {}, &Extent::first);
  return std::ranges::adjacent_find(elements, &Extent::meets) != elements.end();
}

// `given` may leave out a batch axis of 1.
bool fits(const Shape& given, const Shape& expected) {
  const auto agree = [](int64_t length, int64_t wanted) { return length == wanted || wanted == kFreeAxis; };
  const bool lacks_batch = given.size() + 1 == expected.size() && agree(1, expected[0]);
  return std::ranges::equal(given, std::span(expected).subspan(lacks_batch ? 1 : 0), agree);
}

std::string shape_advice(const Shape& given, const TensorInfo& port) {
  if (port.shape.size() == 4 && (given.size() == 3 || given.size() == 4)) {
    const Ints to_last = given.size() == 4 ? Ints{0, 2, 3, 1} : Ints{1, 2, 0};
    for (const bool wants_last : {false, true}) {
      const Ints permutation = wants_last ? to_last : inverse(to_last);
      const std::string_view wanted = wants_last ? "NHWC" : "NCHW";
      if (!fits(permute(given, permutation), port.shape) || (!port.layout.empty() && port.layout != wanted)) continue;
      return fmt::format("That looks like {} where the model has {}: transpose it by ({})",
                         wants_last ? "NCHW" : "NHWC", wanted, fmt::join(permutation, ", "));
    }
  }
  return "Give an array of the model's shape, or load the model with other shapes";
}

std::string type_advice(DType given, const TensorInfo& port, bool is_input) {
  if (!port.quantization || !is_float(given)) return fmt::format("Give an array of {}", name_of(port.dtype));
  if (!is_input) return "Load the model with dequantize to get float32";
  return "The input is quantized: give round(x / scale) + zero_point, or make it float32 with Graph.set_input";
}

template <class View>
void check_view(const View& view, const TensorInfo& port) {
  constexpr bool kIsInput = std::is_same_v<View, TensorView>;
  const std::string_view side = kIsInput ? "input" : "output";
  const bool type_fits = view.dtype == port.dtype || (kIsInput && is_float(view.dtype) && is_float(port.dtype));
  const bool shape_fits =
      fits(view.shape, port.shape) && std::ranges::all_of(view.shape, [](int64_t length) { return length >= 0; });
  if (!type_fits || !shape_fits) {
    invalid_argument("{} '{}' is {}{}{}, but the array given is {}. {}", side, port.name,
                     describe(port.dtype, port.shape), port.layout.empty() ? "" : " in ", port.layout,
                     describe(view.dtype, view.shape),
                     shape_fits ? type_advice(view.dtype, port, kIsInput) : shape_advice(view.shape, port));
  }
  if (!view.strides.empty() && view.strides.size() != view.shape.size()) {
    invalid_argument("the array for {} '{}' has {} axes but {} strides", side, port.name, view.shape.size(),
                     view.strides.size());
  }
  if (view.data == nullptr && element_count(view.shape) != 0) {
    invalid_argument("the array for {} '{}' has a null pointer for its data", side, port.name);
  }
}

}  // namespace

Tensor borrow(const void* data, DType dtype, Shape shape, const std::shared_ptr<const void>& owner) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): inputs are never written.
  return {dtype, std::move(shape), std::shared_ptr<void>(owner, const_cast<void*>(data))};
}

Tensor accept_input(const TensorView& view, const TensorInfo& input) {
  check_view(view, input);
  // A bool from outside may be any byte, and the copy makes it 0 or 1.
  const bool in_place = view.data != nullptr && view.dtype != DType::kBool && is_dense_and_aligned(view);
  Tensor tensor = in_place ? borrow(view.data, view.dtype, view.shape, view.owner) : copy_of(view);
  if (view.dtype != input.dtype) tensor = cast(tensor, input.dtype);
  if (view.shape.size() == input.shape.size()) return tensor;
  Shape shape = view.shape;
  shape.insert(shape.begin(), 1);
  return reshape(tensor, std::move(shape));
}

void check_output(const MutableTensorView& view, const TensorInfo& output) { check_view(view, output); }

void check_distinct(std::span<const MutableTensorView* const> views, std::span<const TensorInfo> outputs) {
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i] == nullptr) continue;
    if (!has_nested_strides(*views[i]) && elements_overlap({views[i]})) {
      invalid_argument("elements of the array for output '{}' share memory; give one that is not broadcast",
                       outputs[i].name);
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (views[j] != nullptr && extent_of(*views[i]).meets(extent_of(*views[j])) &&
          elements_overlap({views[i], views[j]})) {
        invalid_argument("the arrays for outputs '{}' and '{}' overlap; give each its own memory", outputs[j].name,
                         outputs[i].name);
      }
    }
  }
}

bool can_write_directly(const MutableTensorView& view, std::span<const Tensor> inputs) {
  if (view.data == nullptr || !is_dense_and_aligned(view)) return false;
  const Extent extent = extent_of(view);
  return std::ranges::none_of(
      inputs, [&](const Tensor& input) { return extent.meets(extent_of(input.data(), input.size_bytes())); });
}

void copy_out(const Tensor& result, const MutableTensorView& view) {
  const std::size_t size = size_of(view.dtype);
  copy_strided(result.data(), dense_strides(view.shape, static_cast<int64_t>(size)), view.data, strides_of(view),
               view.shape, size);
}

}  // namespace tercel::runtime
