#include "backends/opencl/operators.h"
#include "graph/operators/reduction.h"
#include "graph/operators/window.h"

namespace tercel::opencl {
namespace {

std::string storage_refusal(const ir::Value& value) {
  if (value.dtype != DType::kFloat32 && !is_8_bit(value.dtype))
    return fmt::format("there are no kernels for {}", name_of(value.dtype));
  if (value.quantization && value.quantization->per_axis()) return "a tensor has a scale for each channel";
  return element_count(value.shape) == 0 ? "a tensor is empty" : "";
}

bool divides(const ir::Call& call) {
  const ir::Operator& op = *call.node().op;
  if (op.binary) return *op.binary == Binary::kDiv;
  if (!op.unary || (is_8_bit(call.value(0).dtype) && is_8_bit(call.output().dtype))) return false;  // that is a table
  const Unary kind = op.unary(call).kind;
  return kind == Unary::kReciprocal || kind == Unary::kSqrt || is_transcendental(kind) ||
         call.attributes().flag("divide");
}

std::string product_refusal(const ir::Call& call) {
  const bool convolves = call.node().is("Conv");
  if ((convolves && !call.value(1).constant) || (call.has(2) && !call.value(2).constant))
    return "its weights are computed";
  if (call.rank(0) < 2 || call.rank(1) < 2) return "an operand is a vector";
  if (element_count(call.shape(1)) == 0) return "a tensor is empty";
  if (!call.value(0).quantization) return "";
  if (!is_8_bit(call.value(1).dtype) || !integer_product_of(call))
    return "its weights are not quantized as its input is";
  const int64_t length = convolves ? element_count(call.shape(1), 1, 4) : call.shape().back();
  return length > (convolves ? kLongestIntSum : kLongestFloatSum) ? "its sums are too long to be exact" : "";
}

bool has_small_window(const ir::Call& call) {
  constexpr int64_t kFarthest = 1 << 29;
  return std::ranges::all_of(ir::window_of(call), [](const ir::WindowAxis& axis) {
    return std::max({axis.stride, axis.dilation, axis.extent(), axis.input + axis.pad_before + axis.pad_after}) <
           kFarthest;
  });
}

}  // namespace

std::string refusal(const ir::Call& call, bool may_divide) {
  const ir::Node& node = call.node();
  const auto is_one_of = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, node.type()) > 0;
  };
  const bool moves = node.op->copies || node.op->kind == ir::Kind::kView;
  const bool slides = is_one_of({"Conv", "MaxPool", "AveragePool", "SumPool"});
  const bool reduces = is_one_of({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"});
  if (!moves && !slides && !reduces && !is_pointwise(node) && !is_one_of({"MatMul", "Resize"}))
    return fmt::format("there is no kernel for {}", node.type());
  if (!ir::parameters_known(call)) return "its parameters are computed";

  std::vector<const ir::Value*> tensors;
  for (const int i : ir::data_inputs(node)) {
    if (i == 0 || !node.op->macs || (i == 1 && node.is("MatMul"))) tensors.push_back(&call.value(i));
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) tensors.push_back(&call.output(i));
  for (const ir::Value* value : tensors) {
    if (std::string reason = storage_refusal(*value); !reason.empty()) return reason;
  }
  const bool keeps_numbers = node.op->selects() || node.is("Reinterpret");
  if (!keeps_numbers &&
      (call.output().logical_dtype() != DType::kFloat32 || (call.dtype() != DType::kFloat32 && !node.is("Cast"))))
    return "it computes on plain integers";

  if (slides && (call.rank() != 4 || !ir::channels_last(node))) return "its window does not have two axes";
  if (slides && !has_small_window(call)) return "its window is too large";
  if (reduces && !ir::split_at(call.shape(), ir::reduced_axes(call))) return "its axes are not neighbours";
  if (!may_divide && divides(call)) return "the device does not divide exactly, and integer results depend on it";
  return node.op->macs ? product_refusal(call) : "";
}

}  // namespace tercel::opencl
