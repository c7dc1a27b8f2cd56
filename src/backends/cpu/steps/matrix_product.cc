#include "backends/cpu/steps/matrix_product.h"

#include <cstring>

#include "backends/cpu/convolution/product.h"

namespace tercel::cpu {

Matrices::Matrices(Planner& planner, ir::ValueId id, const Shape& batch, bool depth_last)
    : operand_(planner.use(id)), batch_(batch), batch_strides_(batch.size()) {
  const Shape& shape = planner.graph()[id].shape;
  const Ints& strides = operand_.strides;
  for (int axis = 3; axis <= rank_of(shape); ++axis)
    batch_strides_.end()[2 - axis] = shape.end()[-axis] == 1 ? 0 : strides.end()[-axis];
  line_stride_ = strides.end()[depth_last ? -2 : -1];
  depth_stride_ = strides.end()[depth_last ? -1 : -2];
}

ConstBlock Matrices::at(const Frame& frame, int64_t stack) const {
  const byte* data = frame[operand_];
  for (std::size_t axis = batch_.size(); axis-- > 0; stack /= batch_[axis])
    data += stack % batch_[axis] * batch_strides_[axis];
  return {data, line_stride_, depth_stride_};
}

bool suits_matrix_product(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const auto is_real = [&](ir::ValueId id) { return planner.graph()[id].dtype == DType::kFloat32; };
  if (!node.is("MatMul") || call.rank(0) < 2 || call.rank(1) < 2 || !std::ranges::all_of(node.inputs, is_real) ||
      !is_real(node.output()))
    return false;
  const int64_t reach = call.shape().back() * std::abs(planner.place(node.inputs[0]).strides.back());
  return call.shape().back() > 0 && reach <= std::numeric_limits<std::int32_t>::max();
}

Shape batch_of(const ir::Call& call) { return {call.output().shape.begin(), call.output().shape.end() - 2}; }

MatrixProduct::MatrixProduct(Planner& planner, const ir::Call& call, const Shapes& shapes, ScratchLayout& scratch)
    : kernels_(planner.kernels()),
      right_(planner, call.node().inputs[1], batch_of(call), call.attributes().flag("transpose_b")),
      width_(kernels_.panel_lanes(Arithmetic::kFloat)),
      panel_bytes_(4 * width_ * (call.shape().back() + 1)),
      panels_(scratch.reserve(divide_up(shapes.columns, width_) * panel_bytes_)),
      input_pixels_(scratch.reserve<ptrdiff_t>(shapes.rows + kPixelSlack)),
      output_pixels_(scratch.reserve<ptrdiff_t>(shapes.rows + kPixelSlack)) {
  for (int64_t i = 0; i < call.shape().back(); ++i)
    taps_.push_back(static_cast<std::int32_t>(i * shapes.left_depth_stride));
  if (call.has(2)) bias_ = planner.use(call.node().inputs[2]);
}

void MatrixProduct::pack(const Frame& frame, int64_t stack, Span columns) const {
  const ConstBlock right = right_.at(frame, stack);
  byte* panel = panels_.in(frame);
  for (ptrdiff_t first = columns.first; first < columns.end(); first += width_, panel += panel_bytes_) {
    const ptrdiff_t count = std::min(width_, columns.end() - first);
    const ptrdiff_t row_bytes = 4 * round_up<ptrdiff_t>(count, kernels_.lanes);
    std::memset(panel, 0, row_bytes == 4 * count ? row_bytes : row_bytes * (taps_.size() + 1));
    if (bias_) {
      const auto stride = static_cast<ptrdiff_t>(bias_->strides[0]);
      kernels_.copy({frame[*bias_] + first * stride, 0, stride}, {panel, 0, 4}, 1, count, 4);
    }
    kernels_.copy({right.data + first * right.row_stride, right.column_stride, right.row_stride},
                  {panel + row_bytes, row_bytes, 4}, std::ssize(taps_), count, 4);
  }
}

void MatrixProduct::multiply(const Frame& frame, ConstBlock left, Block output, ptrdiff_t rows,
                             ptrdiff_t columns) const {
  list_pixels(input_pixels_.in(frame), 0, 1, rows, 0, left.row_stride);
  list_pixels(output_pixels_.in(frame), 0, 1, rows, 0, output.row_stride);
  const byte* panel = panels_.in(frame);
  for (ptrdiff_t first = 0; first < columns; first += width_, panel += panel_bytes_) {
    const ptrdiff_t count = std::min(width_, columns - first);
    kernels_.multiply(Arithmetic::kFloat)
        .run({.input = left.data,
              .output = output.data + 4 * first,
              .input_pixels = input_pixels_.in(frame),
              .output_pixels = output_pixels_.in(frame),
              .pixels = rows,
              .weights = panel,
              .taps = taps_.data(),
              .tap_count = std::ssize(taps_),
              .vectors = static_cast<int>(divide_up<ptrdiff_t>(count, kernels_.lanes)),
              .channels = static_cast<int>(count)});
  }
}

}  // namespace tercel::cpu
