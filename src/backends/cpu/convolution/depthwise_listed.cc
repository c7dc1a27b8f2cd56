// Depthwise convolution with any window, by the multiplying kernel. Floats are multiplied from the padded window. Bytes
// are first interleaved, so that a lane holds one channel of 2 or 4 rows and one instruction takes them all.
#include "backends/cpu/convolution/depthwise.h"

namespace tercel::cpu {
namespace {

// Groups of four rows that overlap by two let every window of three rows lie within one.
ptrdiff_t choose_group_step(const Layer& layer) {
  const int group_rows = elements_per_lane(layer.arithmetic);
  return group_rows == 4 && layer.y.kernel == 3 && layer.y.stride == 1 ? 2 : group_rows;
}

class ListedDepthwise final : public DepthwiseConvolution {
 public:
  ListedDepthwise(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch)
      : DepthwiseConvolution(planner, layer, shapes, scratch),
        kernels_(planner.kernels()),
        group_rows_(elements_per_lane(layer.arithmetic)),
        group_step_(choose_group_step(layer)),
        lane_pitch_(4 * shapes.block),
        lane_row_stride_(group_rows_ == 1
                             ? staging_.row_stride()
                             : 4 * round_up<ptrdiff_t>(staging_.row_stride(), ptrdiff_t{4} * kernels_.lanes)),
        panel_channels_(kernels_.panel_lanes(layer.arithmetic, Form::kDepthwise)) {
    const ir::WindowAxis& y = layer.y;
    std::vector<int> numbers;
    for (int number = 0; number < group_step_; ++number) {
      Phase phase{number};
      for (ptrdiff_t row = 0; row < shapes.rows; ++row) {
        if (row * y.stride / y.dilation % group_step_ == number) phase.rows.push_back(row);
      }
      if (phase.rows.empty()) continue;
      phase.input_pixels = scratch.reserve<ptrdiff_t>(std::ssize(phase.rows) * shapes.columns + kPixelSlack);
      phase.output_pixels = scratch.reserve<ptrdiff_t>(std::ssize(phase.rows) * shapes.columns + kPixelSlack);
      phases_.push_back(std::move(phase));
      numbers.push_back(number);
    }
    Ints layout(numbers.begin(), numbers.end());
    layout.push_back(static_cast<int64_t>(layer.arithmetic));
    const auto pack = [&](Shelf& shelf) {
      return pack_depthwise(kernels_, shelf, layer.filter, layer.arithmetic, numbers,
                            kernels_.multiply(layer.arithmetic, Form::kDepthwise).max_vectors);
    };
    product_ = Product(kernels_, planner.use_weights({layer.filter, layout}, pack),
                       {group_rows_ / group_step_ * y.dilation * lane_row_stride_, layer.x.dilation * lane_pitch_, 0});

    // The last groups take in rows past the window, whose weights are zero.
    const int64_t spare_rows = group_rows_ == 1 ? 0 : 2 * group_rows_ * y.dilation;
    window_ = scratch.reserve(staging_.bytes() + spare_rows * staging_.row_stride());
    lanes_ = group_rows_ == 1
                 ? window_
                 : scratch.reserve((staging_.y().length() / group_step_ + 2 * y.dilation) * lane_row_stride_);
  }

  void prepare(const Frame& frame, const Rect& rect, Picture output) const override {
    staging_.fill_padding(rect, window_.in(frame));
    output = epilogue_.results_for(frame, output);
    for (const Phase& phase : phases_) {
      ptrdiff_t* inputs = phase.input_pixels.in(frame);
      ptrdiff_t* outputs = phase.output_pixels.in(frame);
      for (const ptrdiff_t row : phase.rows) {
        if (row >= rect.rows.count) break;
        inputs = list_pixels(inputs, first_lane_row(row) * lane_row_stride_, 1, rect.columns.count, 0,
                             staging_.x().axis.stride * lane_pitch_);
        outputs = list_pixels(outputs, row * output.row_stride, 1, rect.columns.count, 0, output.pitch);
      }
    }
  }

  void convolve(const Frame& frame, ConstPicture input, const Target& target) const override {
    staging_.copy_inside(input, target.channels.count, target.rect, window_.in(frame));
    convolve_window(frame, target);
  }

  void convolve_window(const Frame& frame, const Target& target) const override {
    const Picture window = this->window(frame);
    if (group_rows_ > 1) {
      const ptrdiff_t dilation = staging_.y().axis.dilation;
      const ptrdiff_t count = staging_.x().span(target.rect.columns.count) * window.pitch;
      // A group is read unless the one before it reaches the end of the window.
      const ptrdiff_t end = staging_.y().span(target.rect.rows.count) - (group_rows_ - group_step_) * dilation;
      byte* lanes = lanes_.in(frame);
      for (ptrdiff_t top = 0; top < end; top += group_step_ * dilation) {
        for (ptrdiff_t row = top; row < std::min(top + dilation, end); ++row, lanes += lane_row_stride_) {
          kernels_.interleave(window.at(row, 0), dilation * window.row_stride, lanes, count);
        }
      }
    }
    const ptrdiff_t per_phase = std::ssize(product_.panels()) / std::ssize(phases_);
    Span panels{target.channels.first / panel_channels_, divide_up(target.channels.count, panel_channels_)};
    for (const Phase& phase : phases_) {
      const ptrdiff_t rows = std::ranges::lower_bound(phase.rows, target.rect.rows.count) - phase.rows.begin();
      if (rows > 0) {
        product_.multiply({.input = lanes_.in(frame),
                           .output = epilogue_.results_for(frame, target.picture).data,
                           .addend = epilogue_.addend(frame, target),
                           .input_pixels = phase.input_pixels.in(frame),
                           .output_pixels = phase.output_pixels.in(frame),
                           .pixels = rows * target.rect.columns.count,
                           .finish = epilogue_.finish(target)},
                          panels, target.channels.first);
      }
      panels.first += per_phase;
    }
  }

 private:
  // The output rows whose windows start at one row of a group: first, first + period, and so on.
  struct Phase {
    int row_in_group = 0;
    std::vector<ptrdiff_t> rows;
    Reserved<ptrdiff_t> input_pixels;
    Reserved<ptrdiff_t> output_pixels;
  };

  // The row of lanes that the taps of an output row start from.
  // Rows that are a multiple of the dilation apart belong together. Lane row `step * dilation + rest` starts at window
  // row `step * group_step_ * dilation + rest`.
  ptrdiff_t first_lane_row(ptrdiff_t output_row) const {
    const ir::WindowAxis& y = staging_.y().axis;
    const ptrdiff_t row = output_row * y.stride;
    return row / y.dilation / group_step_ * y.dilation + row % y.dilation;
  }

  const Kernels& kernels_;
  ptrdiff_t group_rows_;  // in a lane
  ptrdiff_t group_step_;  // from the first row of one group to that of the next, in units of the dilation
  ptrdiff_t lane_pitch_;
  ptrdiff_t lane_row_stride_;
  ptrdiff_t panel_channels_;
  std::vector<Phase> phases_;
  Product product_;
  Reserved<> lanes_;
};

}  // namespace

std::unique_ptr<DepthwiseConvolution> make_listed_depthwise(Planner& planner, const Layer& layer,
                                                            const DepthwiseConvolution::Shapes& shapes,
                                                            ScratchLayout& scratch) {
  return std::make_unique<ListedDepthwise>(planner, layer, shapes, scratch);
}

}  // namespace tercel::cpu
