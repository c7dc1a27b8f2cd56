// MatMul of two matrices that both come at run time. A tile is some rows times some columns.
#include "backends/cpu/convolution/layer.h"
#include "backends/cpu/steps/matrix_product.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

class MatMulStep final : public Step {
 public:
  MatMulStep(Planner& planner, const ir::Call& call, const Followers& followers)
      : left_(planner, call.node().inputs[0], batch_of(call), true),
        output_(planner.use(followers.output)),
        pitch_(pitch_of(planner, followers.output)),
        chain_(planner, followers.links),
        row_count_(call.shape().end()[-2]),
        product_(planner, call, cut_into_tiles(planner.machine(), call), scratch_) {}

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t stack = tile / rows_.parts() / columns_.parts();
    const Span columns = columns_[tile / rows_.parts() % columns_.parts()];
    const Span rows = rows_[tile % rows_.parts()];
    if (!frame.scratch.holds(this, tile / rows_.parts())) product_.pack(frame, stack, columns);
    const Span pixels{static_cast<ptrdiff_t>(stack * row_count_ + rows.first), rows.count};
    const Block output{frame[output_] + pixels.first * pitch_ + 4 * columns.first, pitch_, 4};
    ConstBlock left = left_.at(frame, stack);
    left.data += rows.first * left.row_stride;
    product_.multiply(frame, left, output, rows.count, columns.count);
    if (!chain_.empty()) chain_.run(frame, output, output, pixels, columns);
  }

 private:
  MatrixProduct::Shapes cut_into_tiles(const Machine& machine, const ir::Call& call) {
    const MultiplyKernel& kernel = machine.kernels.multiply(Arithmetic::kFloat);
    const int64_t depth = call.shape().back();
    const int64_t columns = call.output().shape.back();
    const int64_t stacks = element_count(batch_of(call));
    const double cycles =
        static_cast<double>(stacks * std::max<int64_t>(row_count_, 8) * columns * (depth + 4)) / kernel.macs_per_cycle;
    const int64_t parts = divide_up(machine.tiles_for(cycles, stacks * row_count_ * columns), stacks);
    rows_ = Partition(row_count_, std::max(divide_up<int64_t>(row_count_, 256), std::min(parts, row_count_ / 48)),
                      kernel.rows);
    columns_ = Partition(
        columns, std::max(divide_up(parts, rows_.parts()), divide_up(4 * columns * depth, machine.level2_bytes / 3)),
        machine.kernels.panel_lanes(Arithmetic::kFloat));
    tiles_ = stacks * rows_.parts() * columns_.parts();
    return {rows_.longest(), columns_.longest(), left_.depth_stride()};
  }

  Matrices left_;
  Operand output_;
  ptrdiff_t pitch_;
  PixelChain chain_;
  int64_t row_count_;
  Partition rows_;
  Partition columns_;
  MatrixProduct product_;
};

}  // namespace

bool make_matmul(Planner& planner, const ir::Node& node) {
  if (!suits_matrix_product(planner, node)) return false;
  const ir::Call call = planner.call(node);
  Followers followers = followers_of(planner, node.output(), Follow::kInPlace);
  followers.nodes.insert(followers.nodes.begin(), &node);
  planner.add(std::make_unique<MatMulStep>(planner, call, followers), "matmul" + suffix_for(followers.links),
              followers.nodes);
  return true;
}

}  // namespace tercel::cpu
