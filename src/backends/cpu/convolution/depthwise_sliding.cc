// Depthwise convolution by the kernels that slide over a picture as it lies.
#include "backends/cpu/convolution/depthwise.h"

namespace tercel::cpu {
namespace {

// Along an axis, a dilated convolution is several plain ones, each on every n-th pixel. This is one of them.
struct Comb {
  ptrdiff_t origin;  // its first pixel of the input
  ptrdiff_t inputs;
  ptrdiff_t start;  // of its first window, in its own pixels
  ptrdiff_t outputs;

  Comb(const ir::WindowAxis& axis, Span all, ptrdiff_t index) {
    const auto step = static_cast<ptrdiff_t>(axis.dilation);
    const auto first = static_cast<ptrdiff_t>(axis.source(all.first + index, 0));
    origin = (first % step + step) % step;
    inputs = divide_up(std::max<ptrdiff_t>(axis.input - origin, 0), step);
    start = (first - origin) / step;
    outputs = divide_up(all.count - index, step);
  }
};

class SlidingDepthwise final : public DepthwiseConvolution {
 public:
  SlidingDepthwise(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch)
      : DepthwiseConvolution(planner, layer, shapes, scratch), kernel_(*layer.slide), lanes_(planner.kernels().lanes) {
    const bool floats = !in_integers(kernel_.arithmetic);
    weights_ = planner.use_weights({layer.filter, {-1, kernel_.stride}}, [&](Shelf& shelf) {
      return floats ? pack_depthwise(planner.kernels(), shelf, layer.filter, layer.arithmetic, {0}, 1)
                    : pack_sliding_bytes(planner.kernels(), shelf, layer.filter, kernel_);
    });
    if (shapes.input_pitch == 0) window_ = scratch.reserve(staging_.bytes());
    if (kernel_.square) {
      padding_.assign(staging_.x().length() * std::max(shapes.input_pitch, staging_.pitch()) + kAlignment,
                      static_cast<byte>(layer.filter.input_zero_point));
    }
  }

  // The window is a part of a picture that starts further up and to the left.
  void convolve_window(const Frame& frame, const Target& target) const override {
    const auto before = [](const StagedAxis& axis, Span outputs) {
      return static_cast<ptrdiff_t>(-axis.axis.source(outputs.first, 0));
    };
    Picture whole = window(frame);
    whole.data = whole.at(before(staging_.y(), target.rect.rows), before(staging_.x(), target.rect.columns));
    convolve(frame, whole, target);
  }

  void convolve(const Frame& frame, ConstPicture input, const Target& target) const override {
    const ir::WindowAxis& y = staging_.y().axis;
    const ir::WindowAxis& x = staging_.x().axis;
    const auto spread = [&]<class Byte>(BasicPicture<Byte> picture, ptrdiff_t row, ptrdiff_t column) {
      return BasicBlock<Byte>{picture.at(row, column), static_cast<ptrdiff_t>(picture.row_stride * y.dilation),
                              static_cast<ptrdiff_t>(picture.pitch * x.dilation)};
    };
    const Picture results = epilogue_.results_for(frame, target.picture);
    const byte* addend = epilogue_.addend(frame, target);
    for (ptrdiff_t i = 0; i < std::min<int64_t>(y.dilation, target.rect.rows.count); ++i) {
      const Comb down(y, target.rect.rows, i);
      for (ptrdiff_t j = 0; j < std::min<int64_t>(x.dilation, target.rect.columns.count); ++j) {
        const Comb across(x, target.rect.columns, j);
        const Block output = spread(results, i, j);
        slide({.input = spread(input, down.origin, across.origin),
               .input_rows = down.inputs,
               .input_columns = across.inputs,
               .top = down.start,
               .left = across.start,
               .kernel_rows = static_cast<ptrdiff_t>(y.kernel),
               .row_step = static_cast<ptrdiff_t>(y.stride),
               .output = output,
               .rows = down.outputs,
               .columns = across.outputs,
               .addend = addend == nullptr ? nullptr : addend + (output.data - results.data),
               .finish = epilogue_.finish(target),
               .padding = padding_.data()},
              target.channels);
      }
    }
  }

 private:
  void slide(SlideArguments arguments, Span channels) const {
    // The kernel for floats takes any number of panels at once.
    const bool floats = !in_integers(kernel_.arithmetic);
    const ptrdiff_t width = floats ? lanes_ : 4 * lanes_;
    for (ptrdiff_t first = channels.first; first < channels.end(); first += arguments.channels) {
      const Panel& panel = weights_->panels[first / width];
      arguments.channels = floats ? channels.count : panel.channels;
      arguments.weights = weights_->at(panel);
      arguments.rounds = panel.tap_count;
      arguments.finish.shifted = panel.shifted;
      kernel_.run(arguments);
      arguments.input.data += width;
      arguments.output.data += width;
    }
  }

  const SlideKernel& kernel_;
  ptrdiff_t lanes_;
  std::shared_ptr<const PackedWeights> weights_;
  std::vector<byte> padding_;
};

}  // namespace

std::unique_ptr<DepthwiseConvolution> make_sliding_depthwise(Planner& planner, const Layer& layer,
                                                             const DepthwiseConvolution::Shapes& shapes,
                                                             ScratchLayout& scratch) {
  return std::make_unique<SlidingDepthwise>(planner, layer, shapes, scratch);
}

}  // namespace tercel::cpu
