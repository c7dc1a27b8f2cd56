// Operators that work along the middle axis of [outer, length, inner]: sums, extremes and softmax.
#include "graph/operators/reduction.h"

#include "backends/cpu/steps/steps.h"
#include "graph/quantization.h"

namespace tercel::cpu {
namespace {

struct LineKernels {
  ReduceKernel dense = nullptr;
  ReduceKernel across = nullptr;
  bool keeps_length = false;
  bool reads_bytes = false;
  double cycles = 1;  // for a vector of the input
};

LineKernels line_kernels_for(const Kernels& kernels, const ir::Node& node, bool inexact) {
  const auto reduce = [&](Reduction kind) {
    return LineKernels{kernels.reduce_dense[static_cast<std::size_t>(kind)],
                       kernels.reduce_across[static_cast<std::size_t>(kind)], false, true, 1.5};
  };
  if (node.is("ReduceSum") || node.is("ReduceMean")) return reduce(Reduction::kSum);
  if (node.is("ReduceMax")) return reduce(Reduction::kMax);
  if (node.is("ReduceMin")) return reduce(Reduction::kMin);
  if ((node.is("ArgMax") || node.is("ArgMin")) && !node.attributes.flag("select_last_index")) {
    return {nullptr, node.is("ArgMax") ? kernels.arg_max_across : kernels.arg_min_across, false, true, 2};
  }
  if (node.is("Softmax"))
    return {inexact ? kernels.softmax_fused : kernels.softmax_dense, kernels.softmax_across, true, false, 16};
  return {};
}

// Short dense lines are turned sideways, so that a vector holds many. Their sums then still have the same order.
bool turns_lines(const LineKernels& kernels, const ir::AxisSplit& split) {
  return split.inner == 1 &&
         (kernels.dense == nullptr || (split.length <= kPartialSums && split.outer >= kPartialSums));
}

class LineStep final : public Step {
 public:
  LineStep(Planner& planner, const ir::Call& call, const LineKernels& kernels, ir::AxisSplit split)
      : copy_(planner.kernels().copy),
        turns_(turns_lines(kernels, split)),
        kernel_(split.inner == 1 && !turns_ ? kernels.dense : kernels.across),
        split_(split),
        input_(planner.use(call.node().inputs[0])),
        output_(planner.use(call.node().output())),
        size_(static_cast<ptrdiff_t>(size_of(call.value(0).dtype))),
        result_size_(static_cast<ptrdiff_t>(size_of(call.output().dtype))),
        result_length_(kernels.keeps_length ? split.length : 1),
        factor_(call.node().is("ReduceMean") ? 1 / static_cast<float>(split.length) : 1) {
    if (const auto& quantization = call.value(0).quantization)
      scale_ = {quantization->scale[0], quantization->zero_point[0]};
    const int64_t lanes = planner.kernels().lanes;
    const int64_t vectors = split.outer * (split.inner == 1 ? divide_up(split.length, lanes) + 4
                                                            : split.length * divide_up(split.inner, lanes));
    const int64_t tiles =
        planner.machine().tiles_for(static_cast<double>(vectors) * kernels.cycles, split.outer * split.inner);
    outer_ = Partition(split.outer, tiles);
    inner_ = Partition(split.inner, divide_up(tiles, outer_.parts()), kAlignment / size_);
    tiles_ = outer_.parts() * inner_.parts();
    if (turns_) {
      turned_lines_ = std::max<ptrdiff_t>(planner.machine().level1_bytes / 4 / (split.length * size_) / 64, 1) * 64;
      turned_ = scratch_.reserve(turned_lines_ * split.length * size_);
    }
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span outer = outer_[tile / inner_.parts()];
    const Span inner = inner_[tile % inner_.parts()];
    const ptrdiff_t length = split_.length;
    const bool dense = split_.inner == 1;
    const ptrdiff_t together = turns_ ? turned_lines_ : dense ? outer.count : 1;
    for (ptrdiff_t index = outer.first; index < outer.end(); index += together) {
      const ReduceArguments arguments{
          .input = {frame[input_] + (index * length * split_.inner + inner.first) * size_,
                    static_cast<ptrdiff_t>((dense ? length : split_.inner) * size_)},
          .lines = dense ? std::min(together, outer.end() - index) : inner.count,
          .length = length,
          .output = frame[output_] + (index * result_length_ * split_.inner + inner.first) * result_size_,
          .scale = scale_ ? &*scale_ : nullptr,
          .factor = factor_};
      if (turns_) {
        run_turned(arguments, {turned_.in(frame), turned_lines_ * size_, size_});
      } else {
        kernel_(arguments);
      }
    }
  }

 private:
  void run_turned(ReduceArguments arguments, Block turned) const {
    const ptrdiff_t line_bytes = arguments.input.row_stride;
    copy_({arguments.input.data, size_, line_bytes}, turned, arguments.length, arguments.lines, size_);
    arguments.input = turned;
    byte* const output = result_length_ == 1 ? nullptr : std::exchange(arguments.output, turned.data);
    kernel_(arguments);
    if (output != nullptr)
      copy_({turned.data, size_, turned.row_stride}, {output, line_bytes, size_}, arguments.lines, arguments.length,
            size_);
  }

  decltype(Kernels::copy) copy_;
  bool turns_;
  ReduceKernel kernel_;
  ir::AxisSplit split_;
  Operand input_;
  Operand output_;
  ptrdiff_t size_;
  ptrdiff_t result_size_;
  int64_t result_length_;
  float factor_;
  std::optional<ByteScale> scale_;
  Partition outer_;
  Partition inner_;
  ptrdiff_t turned_lines_ = 0;
  Reserved<> turned_;
};

}  // namespace

bool make_reduction(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const LineKernels kernels = line_kernels_for(planner.kernels(), node, planner.is_inexact(node.output()));
  if (kernels.across == nullptr || !ir::parameters_known(call) || call.output().quantization ||
      element_count(call.shape()) == 0)
    return false;
  if (call.value(0).dtype != DType::kFloat32 && !(kernels.reads_bytes && ir::is_8_bit_activation(call.value(0))))
    return false;
  const std::optional<ir::AxisSplit> split = ir::split_at(call.shape(), ir::reduced_axes(call));
  // A few long lines gain nothing from being turned.
  constexpr int64_t kLongestTurned = 4096;
  if (!split || (kernels.dense == nullptr && split->length > kLongestTurned)) return false;
  planner.add(std::make_unique<LineStep>(planner, call, kernels, *split), fmt::format("lines {}", node.type()),
              {&node});
  return true;
}

}  // namespace tercel::cpu
