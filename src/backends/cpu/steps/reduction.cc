// Operators that work along the middle axis of [outer, length, inner]: sums and extremes, softmax, normalization.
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

LineKernels line_kernels_for(const Kernels& kernels, const ir::Node& node) {
  const auto reduce = [&](Reduction kind) {
    return LineKernels{kernels.reduce_dense[static_cast<std::size_t>(kind)],
                       kernels.reduce_across[static_cast<std::size_t>(kind)], false, true, 1.5};
  };
  if (node.is("ReduceSum") || node.is("ReduceMean")) return reduce(Reduction::kSum);
  if (node.is("ReduceMax")) return reduce(Reduction::kMax);
  if (node.is("ReduceMin")) return reduce(Reduction::kMin);
  if (node.is("Softmax")) return {kernels.softmax_dense, kernels.softmax_across, true, false, 16};
  return {};
}

class LineStep final : public Step {
 public:
  LineStep(Planner& planner, const ir::Call& call, const LineKernels& kernels, ir::AxisSplit split)
      : kernel_(split.inner == 1 ? kernels.dense : kernels.across),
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
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span outer = outer_[tile / inner_.parts()];
    const Span inner = inner_[tile % inner_.parts()];
    const bool dense = split_.inner == 1;
    for (ptrdiff_t index = outer.first; index < outer.end(); index += dense ? outer.count : 1) {
      kernel_({.input = {frame[input_] + (index * split_.length * split_.inner + inner.first) * size_,
                         static_cast<ptrdiff_t>((dense ? split_.length : split_.inner) * size_)},
               .lines = dense ? outer.count : inner.count,
               .length = static_cast<ptrdiff_t>(split_.length),
               .output = frame[output_] + (index * result_length_ * split_.inner + inner.first) * result_size_,
               .scale = scale_ ? &*scale_ : nullptr,
               .factor = factor_});
    }
  }

 private:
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
};

}  // namespace

bool make_reduction(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const LineKernels kernels = line_kernels_for(planner.kernels(), node);
  if (kernels.dense == nullptr || !ir::parameters_known(call) || call.output().quantization ||
      element_count(call.shape()) == 0)
    return false;
  if (call.value(0).dtype != DType::kFloat32 && !(kernels.reads_bytes && ir::is_8_bit_activation(call.value(0))))
    return false;
  const std::optional<ir::AxisSplit> split = ir::split_at(call.shape(), ir::reduced_axes(call));
  if (!split) return false;
  planner.add(std::make_unique<LineStep>(planner, call, kernels, *split), fmt::format("lines {}", node.type()),
              {&node});
  return true;
}

}  // namespace tercel::cpu
