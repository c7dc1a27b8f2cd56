// Float products of two matrices that both come at run time, as in attention. Operands may have any strides.
// A tile packs some columns of the right matrix into panels in its scratch memory, and multiplies rows of the left by
// them.
#include <cstring>

#include "backends/cpu/convolution/product.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

// An operand as a stack of matrices. `batch` has a stride for each of the output's leading axes.
struct Matrices {
  Operand operand;
  Ints batch;
  ptrdiff_t line_stride = 0;  // to the next row of the left matrix, or column of the right
  ptrdiff_t depth_stride = 0;
};

class MatMulStep final : public Step {
 public:
  MatMulStep(Planner& planner, const ir::Call& call, const Followers& followers)
      : kernels_(planner.kernels()),
        kernel_(kernels_.multiply(Arithmetic::kFloat)),
        batch_(call.output().shape.begin(), call.output().shape.end() - 2),
        left_(matrices_of(planner, call.node().inputs[0], true)),
        right_(matrices_of(planner, call.node().inputs[1], call.attributes().flag("transpose_b"))),
        output_(planner.use(followers.output)),
        pitch_(pitch_of(planner, followers.output)),
        chain_(planner, followers.links),
        row_count_(call.shape().end()[-2]),
        width_(ptrdiff_t{kernel_.max_vectors} * kernels_.lanes) {
    const int64_t depth = call.shape().back();
    for (int64_t i = 0; i < depth; ++i) taps_.push_back(static_cast<std::int32_t>(i * left_.depth_stride));
    if (call.has(2)) bias_ = planner.use(call.node().inputs[2]);
    const int64_t columns = call.output().shape.back();
    const int64_t stacks = element_count(batch_);
    panel_bytes_ = 4 * width_ * (depth + 1);
    const Machine& machine = planner.machine();
    const double cycles =
        static_cast<double>(stacks * std::max<int64_t>(row_count_, 8) * columns * (depth + 4)) / kernel_.macs_per_cycle;
    const int64_t parts = divide_up(machine.tiles_for(cycles, stacks * row_count_ * columns), stacks);
    rows_ = Partition(row_count_, std::max(divide_up<int64_t>(row_count_, 256), std::min(parts, row_count_ / 48)),
                      kernel_.rows);
    columns_ =
        Partition(columns,
                  std::max(divide_up(parts, rows_.parts()),
                           divide_up(divide_up<int64_t>(columns, width_) * panel_bytes_, machine.level2_bytes / 3)),
                  width_);
    tiles_ = stacks * rows_.parts() * columns_.parts();
    panels_ = scratch_.reserve(divide_up(columns_.longest(), width_) * panel_bytes_);
    input_pixels_ = scratch_.reserve<ptrdiff_t>(rows_.longest() + kPixelSlack);
    output_pixels_ = scratch_.reserve<ptrdiff_t>(rows_.longest() + kPixelSlack);
  }

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t stack = tile / rows_.parts() / columns_.parts();
    const Span columns = columns_[tile / rows_.parts() % columns_.parts()];
    const Span rows = rows_[tile % rows_.parts()];
    const bool packed = frame.scratch.holds(this, tile / rows_.parts());
    const Span pixels{static_cast<ptrdiff_t>(stack * row_count_ + rows.first), rows.count};
    const Block output{frame[output_] + pixels.first * pitch_ + 4 * columns.first, pitch_, 4};
    list_pixels(input_pixels_.in(frame), rows.first * left_.line_stride, 1, rows.count, 0, left_.line_stride);
    list_pixels(output_pixels_.in(frame), 0, 1, rows.count, 0, pitch_);
    const byte* left = matrix(frame, left_, stack);
    byte* panel = panels_.in(frame);
    for (ptrdiff_t first = 0; first < columns.count; first += width_, panel += panel_bytes_) {
      const Span part{columns.first + first, std::min(width_, columns.count - first)};
      if (!packed) pack(frame, stack, part, panel);
      kernel_.run({.input = left,
                   .output = output.data + 4 * first,
                   .input_pixels = input_pixels_.in(frame),
                   .output_pixels = output_pixels_.in(frame),
                   .pixels = rows.count,
                   .weights = panel,
                   .taps = taps_.data(),
                   .tap_count = std::ssize(taps_),
                   .vectors = static_cast<int>(divide_up<ptrdiff_t>(part.count, kernels_.lanes)),
                   .channels = static_cast<int>(part.count)});
    }
    if (!chain_.empty()) chain_.run(frame, output, output, pixels, columns);
  }

 private:
  Matrices matrices_of(Planner& planner, ir::ValueId id, bool depth_last) const {
    const Shape& shape = planner.graph()[id].shape;
    Matrices matrices{planner.use(id), Ints(batch_.size())};
    const Ints& strides = matrices.operand.strides;
    for (int axis = 3; axis <= rank_of(shape); ++axis)
      matrices.batch.end()[2 - axis] = shape.end()[-axis] == 1 ? 0 : strides.end()[-axis];
    matrices.line_stride = strides.end()[depth_last ? -2 : -1];
    matrices.depth_stride = strides.end()[depth_last ? -1 : -2];
    return matrices;
  }

  const byte* matrix(const Frame& frame, const Matrices& matrices, int64_t stack) const {
    const byte* data = frame[matrices.operand];
    for (std::size_t axis = batch_.size(); axis-- > 0; stack /= batch_[axis])
      data += stack % batch_[axis] * matrices.batch[axis];
    return data;
  }

  void pack(const Frame& frame, int64_t stack, Span columns, byte* panel) const {
    const ptrdiff_t row_bytes = 4 * round_up<ptrdiff_t>(columns.count, kernels_.lanes);
    std::memset(panel, 0, row_bytes == 4 * columns.count ? row_bytes : row_bytes * (taps_.size() + 1));
    if (bias_) {
      const auto stride = static_cast<ptrdiff_t>(bias_->strides[0]);
      kernels_.copy({frame[*bias_] + columns.first * stride, 0, stride}, {panel, 0, 4}, 1, columns.count, 4);
    }
    kernels_.copy(
        {matrix(frame, right_, stack) + columns.first * right_.line_stride, right_.depth_stride, right_.line_stride},
        {panel + row_bytes, row_bytes, 4}, std::ssize(taps_), columns.count, 4);
  }

  const Kernels& kernels_;
  const MultiplyKernel& kernel_;
  Shape batch_;
  Matrices left_;
  Matrices right_;
  std::optional<Operand> bias_;
  Operand output_;
  ptrdiff_t pitch_;
  PixelChain chain_;
  int64_t row_count_;
  ptrdiff_t width_;  // of a panel, in columns
  int64_t panel_bytes_ = 0;
  std::vector<std::int32_t> taps_;
  Partition rows_;
  Partition columns_;
  Reserved<> panels_;
  Reserved<ptrdiff_t> input_pixels_;
  Reserved<ptrdiff_t> output_pixels_;
};

}  // namespace

bool make_matmul(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const auto is_real = [&](ir::ValueId id) { return planner.graph()[id].dtype == DType::kFloat32; };
  if (!node.is("MatMul") || call.rank(0) < 2 || call.rank(1) < 2 || !std::ranges::all_of(node.inputs, is_real) ||
      !is_real(node.output()))
    return false;
  const int64_t reach = call.shape().back() * std::abs(planner.place(node.inputs[0]).strides.back());
  if (call.shape().back() == 0 || reach > std::numeric_limits<std::int32_t>::max()) return false;
  Followers followers = followers_of(planner, node.output(), Follow::kInPlace);
  followers.nodes.insert(followers.nodes.begin(), &node);
  planner.add(std::make_unique<MatMulStep>(planner, call, followers), "matmul" + suffix_for(followers.links),
              followers.nodes);
  return true;
}

}  // namespace tercel::cpu
