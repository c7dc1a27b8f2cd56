#include "backends/cpu/convolution/depthwise.h"

namespace tercel::cpu {
namespace {

// Groups of four rows that overlap by two let every window of three rows lie within one.
ptrdiff_t choose_group_step(const Layer& layer) {
  const int group_rows = elements_per_lane(layer.arithmetic);
  return group_rows == 4 && layer.y.kernel == 3 && layer.y.stride == 1 ? 2 : group_rows;
}

}  // namespace

const SlideKernel* sliding_kernel_for(const Kernels& kernels, const Layer& layer) {
  const ir::WindowAxis& x = layer.x;
  const int64_t overhang = x.source(x.output - 1, x.kernel - 1) + 1 - x.input;
  if (layer.arithmetic != Arithmetic::kFloat || x.dilation > 1 || std::max(x.pad_before, overhang) > x.kernel / 2)
    return nullptr;
  const auto* found = std::ranges::find_if(
      kernels.slide, [&](const SlideKernel& kernel) { return kernel.width == x.kernel && kernel.stride == x.stride; });
  return found == kernels.slide.end() ? nullptr : found;
}

DepthwiseConvolution::DepthwiseConvolution(Planner& planner, const Layer& layer, const Shapes& shapes,
                                           ScratchLayout& scratch)
    : kernels_(planner.kernels()),
      sliding_(sliding_kernel_for(kernels_, layer)),
      staging_(kernels_, layer, {layer.y, shapes.rows, false}, {layer.x, shapes.columns, false}, shapes.block, false),
      group_rows_(elements_per_lane(layer.arithmetic)),
      group_step_(choose_group_step(layer)),
      lane_pitch_(4 * shapes.block),
      lane_row_stride_(group_rows_ == 1
                           ? staging_.row_stride()
                           : 4 * round_up<ptrdiff_t>(staging_.row_stride(), ptrdiff_t{4} * kernels_.lanes)),
      panel_channels_(ptrdiff_t{kernels_.multiply(layer.arithmetic, true).max_vectors} * kernels_.lanes),
      epilogue_(planner, layer, shapes.in_output) {
  if (sliding_ == nullptr) {
    prepare_phases(planner, layer, shapes, scratch);
    return;
  }
  sliding_weights_ = planner.use_weights(
      {layer.filter, {}}, [&] { return pack_depthwise(kernels_, layer.filter, layer.arithmetic, {0}, 1); });
  if (shapes.has_window) window_ = scratch.reserve(staging_.bytes());
}

void DepthwiseConvolution::prepare_phases(Planner& planner, const Layer& layer, const Shapes& shapes,
                                          ScratchLayout& scratch) {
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
  const auto pack = [&] {
    return pack_depthwise(kernels_, layer.filter, layer.arithmetic, numbers,
                          kernels_.multiply(layer.arithmetic, true).max_vectors);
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

// Rows that are a multiple of the dilation apart belong together. Lane row `step * dilation + rest` starts at window
// row `step * group_step_ * dilation + rest`.
ptrdiff_t DepthwiseConvolution::first_lane_row(ptrdiff_t output_row) const {
  const ir::WindowAxis& y = staging_.y().axis;
  const ptrdiff_t row = output_row * y.stride;
  return row / y.dilation / group_step_ * y.dilation + row % y.dilation;
}

void DepthwiseConvolution::prepare(const Frame& frame, const Rect& rect, ConstPicture output) const {
  if (sliding_ == nullptr) staging_.fill_padding(rect, window_.in(frame));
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

void DepthwiseConvolution::slide(const Frame& frame, ConstPicture input, const Target& target) const {
  const ir::WindowAxis& y = staging_.y().axis;
  const ir::WindowAxis& x = staging_.x().axis;
  sliding_->run({.input = {input.data, input.row_stride, input.pitch},
                 .input_rows = static_cast<ptrdiff_t>(y.input),
                 .input_columns = static_cast<ptrdiff_t>(x.input),
                 .top = static_cast<ptrdiff_t>(y.source(target.rect.rows.first, 0)),
                 .left = static_cast<ptrdiff_t>(x.source(target.rect.columns.first, 0)),
                 .kernel_rows = static_cast<ptrdiff_t>(y.kernel),
                 .row_step = static_cast<ptrdiff_t>(y.stride),
                 .row_dilation = static_cast<ptrdiff_t>(y.dilation),
                 .output = {target.picture.data, target.picture.row_stride, target.picture.pitch},
                 .rows = target.rect.rows.count,
                 .columns = target.rect.columns.count,
                 .channels = target.channels.count,
                 .weights = sliding_weights_->at(sliding_weights_->panels[target.channels.first / kernels_.lanes]),
                 .addend = epilogue_.addend(frame, target),
                 .low = epilogue_.finish().low,
                 .high = epilogue_.finish().high});
}

void DepthwiseConvolution::multiply(const Frame& frame, const Target& target) const {
  const Picture window = this->window(frame);
  if (sliding_ != nullptr) {  // the window is a part of a picture that starts further up and to the left
    const auto before = [](const StagedAxis& axis, Span outputs) {
      return static_cast<ptrdiff_t>(-axis.axis.source(outputs.first, 0));
    };
    slide(frame,
          {window.at(before(staging_.y(), target.rect.rows), before(staging_.x(), target.rect.columns)),
           window.row_stride, window.pitch},
          target);
    return;
  }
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
                         .output = target.picture.data,
                         .addend = epilogue_.addend(frame, target),
                         .input_pixels = phase.input_pixels.in(frame),
                         .output_pixels = phase.output_pixels.in(frame),
                         .pixels = rows * target.rect.columns.count,
                         .finish = epilogue_.finish()},
                        panels, target.channels.first);
    }
    panels.first += per_phase;
  }
}

}  // namespace tercel::cpu
