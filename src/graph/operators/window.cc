#include "graph/operators/window.h"

namespace tercel::ir {
namespace {

constexpr int64_t kMaxSetting = 1 << 20;
enum class AutoPad : std::uint8_t { kNone, kValid, kSameUpper, kSameLower };

Ints setting(const Call& call, std::string_view name, std::size_t count, int64_t fallback, int64_t lowest) {
  Ints numbers = call.attributes().get(name, Ints{});
  if (numbers.empty()) numbers.assign(count, fallback);
  if (numbers.size() != count ||
      std::ranges::any_of(numbers, [&](int64_t n) { return n < lowest || n > kMaxSetting; })) {
    invalid_model("'{}' must be {} numbers from {} to {}, but is [{}]", name, count, lowest, kMaxSetting,
                  fmt::join(numbers, ", "));
  }
  return numbers;
}

void share_padding(WindowAxis& axis, int64_t total, bool more_after) {
  const int64_t half = total >> 1;  // rounds down, for ConvTranspose's negative totals too
  axis.pad_before = more_after ? half : total - half;
  axis.pad_after = total - axis.pad_before;
}

void finish(WindowAxis& axis, AutoPad auto_pad, bool ceil_mode) {
  if (auto_pad >= AutoPad::kSameUpper) {
    const int64_t reach = (divide_up(axis.input, axis.stride) - 1) * axis.stride + axis.extent();
    share_padding(axis, std::max<int64_t>(reach - axis.input, 0), auto_pad == AutoPad::kSameUpper);
  }
  const int64_t room =
      axis.input + axis.pad_before + axis.pad_after - axis.extent() + (ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) invalid_model("a window of {} does not fit an input of {}", axis.extent(), axis.input);
  axis.output = room / axis.stride + 1;
  if (ceil_mode && axis.output > 1 && axis.source(axis.output - 1, 0) >= axis.input) --axis.output;
}

void finish_transposed(WindowAxis& axis, AutoPad auto_pad, int64_t extra, int64_t wanted) {
  const int64_t full = (axis.input - 1) * axis.stride + axis.extent() + extra;
  if (wanted == 0 && auto_pad >= AutoPad::kSameUpper) wanted = axis.input * axis.stride;
  if (wanted > 0) share_padding(axis, full - wanted, auto_pad == AutoPad::kSameUpper);
  if (wanted > full) axis.pad_after += std::exchange(axis.pad_before, 0);  // what no tap reaches comes last
  axis.output = full - axis.pad_before - axis.pad_after;
  if (axis.output < 1) invalid_model("its pads leave nothing of an output of {}", full);
}

}  // namespace

bool is_window_operator(const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose") || node.is("MaxPool") || node.is("AveragePool");
}

Window window_of(const Call& call) {
  if (!call.has(1)) return window_of(call, call.attributes().get<Ints>("kernel_shape"));
  call.expect_rank(0, 3);
  call.expect_rank(1, call.rank(), call.rank());
  const Shape weights = as_channels_last(call.shape(1), channels_last(call.node()));
  const Ints kernel(weights.begin() + 1, weights.end() - 1);
  if (!is_static(kernel)) return window_of(call, call.attributes().get("kernel_shape", kernel));
  if (element_count(weights) == 0 || call.attributes().get("kernel_shape", kernel) != kernel) {
    invalid_model("the weights' shape {} is empty, or does not fit 'kernel_shape'", describe(call.shape(1)));
  }
  return window_of(call, kernel);
}

Window window_of(const Call& call, const Ints& kernel) {
  call.expect_rank(0, 3);
  const Node& node = call.node();
  const std::size_t count = call.rank() - 2;
  const Shape input = as_channels_last(call.shape(), channels_last(node));
  if (kernel.size() != count || std::ranges::any_of(kernel, [](int64_t n) { return n < 1 || n > kMaxSetting; })) {
    invalid_model("a window of {} does not suit the input {}", describe(kernel), describe(call.shape()));
  }
  const auto auto_pad = call.attributes().choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Ints strides = setting(call, "strides", count, 1, 1);
  const Ints dilations = setting(call, "dilations", count, 1, 1);
  const Ints pads = auto_pad == AutoPad::kNone ? setting(call, "pads", 2 * count, 0, 0) : Ints(2 * count);
  const Ints extra = setting(call, "output_padding", count, 0, 0);
  const Ints wanted = setting(call, "output_shape", count, 0, 0);
  Window window;
  for (std::size_t i = 0; i < count; ++i) {
    WindowAxis axis{input[i + 1], kFreeAxis, kernel[i], strides[i], dilations[i], pads[i], pads[count + i]};
    if (axis.input == 0) invalid_model("the input {} has no pixels", describe(call.shape()));
    if (axis.input != kFreeAxis && node.is("ConvTranspose")) {
      finish_transposed(axis, auto_pad, extra[i], wanted[i]);
    } else if (axis.input != kFreeAxis) {
      finish(axis, auto_pad, auto_pad == AutoPad::kNone && call.attributes().flag("ceil_mode"));
    }
    window.push_back(axis);
  }
  return window;
}

Ints each(const Window& window, int64_t WindowAxis::* field) {
  Ints numbers;
  for (const WindowAxis& axis : window) numbers.push_back(axis.*field);
  return numbers;
}

Shape window_output_shape(const Call& call, const Window& window, int64_t channels) {
  Shape shape = each(window, &WindowAxis::output);
  shape.insert(channels_last(call.node()) ? shape.end() : shape.begin(), channels);
  shape.insert(shape.begin(), call.shape()[0]);
  return shape;
}

Shape as_channels_last(const Shape& shape, bool last) {
  return last ? shape : permute(shape, channels_last_permutation(rank_of(shape)));
}

Tensor as_channels_last(const Tensor& tensor, bool last) {
  return last ? tensor : transpose(tensor, channels_last_permutation(rank_of(tensor.shape())));
}

Tensor from_channels_last(const Tensor& tensor, bool last) {
  return last ? tensor : transpose(tensor, inverse(channels_last_permutation(rank_of(tensor.shape()))));
}

int64_t averaged_taps(const WindowAxis& axis, int64_t position, bool count_padding) {
  // ONNX counts the taps that ceil_mode puts past the padding; PyTorch, whose windows are never dilated, does not.
  if (count_padding && axis.dilation > 1) return axis.kernel;
  const int64_t origin = axis.source(position, 0);
  const auto taps_before = [&](int64_t limit) {
    return std::min(axis.kernel, divide_up(std::max<int64_t>(limit - origin, 0), axis.dilation));
  };
  return count_padding ? taps_before(axis.input + axis.pad_after) : taps_before(axis.input) - taps_before(0);
}

}  // namespace tercel::ir
