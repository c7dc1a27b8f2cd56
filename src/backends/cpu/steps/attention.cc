// MatMul, Softmax and MatMul as one step. A few rows go through all three at a time, so the scores never leave the
// cache.
#include "backends/cpu/convolution/layer.h"
#include "backends/cpu/steps/matrix_product.h"
#include "backends/cpu/steps/steps.h"
#include "graph/operators/reduction.h"

namespace tercel::cpu {
namespace {

class AttentionStep final : public Step {
 public:
  AttentionStep(Planner& planner, const ir::Call& scoring, const Followers& of_scores, const ir::Call& mixing)
      : softmax_(planner.is_inexact(of_scores.output) ? planner.kernels().softmax_fused
                                                      : planner.kernels().softmax_dense),
        queries_(planner, scoring.node().inputs[0], batch_of(scoring), true),
        output_(planner.use(mixing.node().output())),
        pitch_(pitch_of(planner, mixing.node().output())),
        chain_(planner, of_scores.links),
        row_count_(scoring.shape().end()[-2]),
        keys_(mixing.shape().back()),
        channels_(mixing.output().shape.back()),
        together_(std::ptrdiff_t{4} * planner.kernels().multiply(Arithmetic::kFloat).rows),
        scoring_(planner, scoring, {together_, keys_, queries_.depth_stride()}, scratch_),
        mixing_(planner, mixing, {together_, channels_, 4}, scratch_),
        scores_(scratch_.reserve(4 * together_ * keys_)) {
    const int64_t stacks = element_count(batch_of(scoring));
    const double cycles = static_cast<double>(stacks * row_count_ * keys_ * (scoring.shape().back() + channels_ + 32)) /
                          planner.kernels().multiply(Arithmetic::kFloat).macs_per_cycle;
    rows_ =
        Partition(row_count_, divide_up(planner.machine().tiles_for(cycles, stacks * row_count_), stacks), together_);
    tiles_ = stacks * rows_.parts();
  }

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t stack = tile / rows_.parts();
    if (!frame.scratch.holds(this, stack)) {
      scoring_.pack(frame, stack, {0, keys_});
      mixing_.pack(frame, stack, {0, channels_});
    }
    const Span rows = rows_[tile % rows_.parts()];
    const ConstBlock queries = queries_.at(frame, stack);
    const Block scores{scores_.in(frame), 4 * keys_, 4};
    for (ptrdiff_t row = rows.first; row < rows.end(); row += together_) {
      const Span pixels{static_cast<ptrdiff_t>(stack * row_count_ + row), std::min(together_, rows.end() - row)};
      scoring_.multiply(frame, {queries.data + row * queries.row_stride, queries.row_stride}, scores, pixels.count,
                        keys_);
      if (!chain_.empty()) chain_.run(frame, scores, scores, pixels, {0, keys_});
      softmax_({.input = scores, .lines = pixels.count, .length = keys_, .output = scores.data});
      mixing_.multiply(frame, scores, {frame[output_] + pixels.first * pitch_, pitch_, 4}, pixels.count, channels_);
    }
  }

 private:
  ReduceKernel softmax_;
  Matrices queries_;
  Operand output_;
  ptrdiff_t pitch_;
  PixelChain chain_;
  int64_t row_count_;
  ptrdiff_t keys_;
  ptrdiff_t channels_;
  ptrdiff_t together_;  // rows
  MatrixProduct scoring_;
  MatrixProduct mixing_;
  Reserved<> scores_;
  Partition rows_;
};

}  // namespace

bool make_attention(Planner& planner, const ir::Node& node) {
  if (!suits_matrix_product(planner, node)) return false;
  Followers followers = followers_of(planner, node.output(), Follow::kInPlace);
  const ir::Node* softmax = planner.sole_reader(followers.output);
  if (softmax == nullptr || !softmax->is("Softmax") || !ir::parameters_known(planner.call(*softmax))) return false;
  const ir::Node* mixing = planner.sole_reader(softmax->output());
  if (mixing == nullptr || mixing->input(0) != softmax->output() || !suits_matrix_product(planner, *mixing))
    return false;
  const ir::Call first = planner.call(node);
  const ir::Call second = planner.call(*mixing);
  const Shape& scores = first.output().shape;
  const int64_t packed_bytes = 4 * scores.back() * (first.shape().back() + second.output().shape.back());
  // Short lines are faster where Softmax can turn them sideways.
  if (planner.call(*softmax).value(0).dtype != DType::kFloat32 || second.shape() != scores ||
      batch_of(second) != batch_of(first) || ir::reduced_axes(planner.call(*softmax)) != Ints{rank_of(scores) - 1} ||
      scores.back() <= kPartialSums || packed_bytes > 4 * planner.machine().level2_bytes)
    return false;
  followers.nodes.insert(followers.nodes.begin(), &node);
  followers.nodes.insert(followers.nodes.end(), {softmax, mixing});
  planner.add(std::make_unique<AttentionStep>(planner, first, followers, second),
              "attention" + suffix_for(followers.links), followers.nodes);
  return true;
}

}  // namespace tercel::cpu
