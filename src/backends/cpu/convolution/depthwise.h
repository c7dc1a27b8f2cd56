// A depthwise convolution over a rectangle of output pixels and a block of channels.
//
// Most float layers have a sliding kernel, which reads any picture as it lies. The others read a window: the padded
// input of those pixels, [row][column][channel of the block]. Floats are multiplied from there. Bytes are first
// interleaved, so that a lane holds one channel of 2 or 4 rows and one instruction takes them all.
#pragma once

#include "backends/cpu/convolution/product.h"
#include "backends/cpu/convolution/staging.h"

namespace tercel::cpu {

// Null if there is none for the layer.
const SlideKernel* sliding_kernel_for(const Kernels& kernels, const Layer& layer);

class DepthwiseConvolution {
 public:
  struct Shapes {
    ptrdiff_t rows;  // the most in a rectangle
    ptrdiff_t columns;
    ptrdiff_t block;  // channels; a multiple of a panel's
    bool in_output;   // see Epilogue
    bool has_window;  // false only for a sliding kernel
  };
  DepthwiseConvolution(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch);

  const Staging& staging() const { return staging_; }
  Picture window(const Frame& frame) const { return {window_.in(frame), staging_.row_stride(), staging_.pitch()}; }

  // Pads the window of `rect`, and notes where its pixels go in `output`.
  void prepare(const Frame& frame, const Rect& rect, ConstPicture output) const;
  // After `prepare`, each time that the inside of the window has been filled with a block.
  void multiply(const Frame& frame, const Target& target) const;
  // In place of both, without a window. `input` is the whole picture, from the target's first channel.
  void slide(const Frame& frame, ConstPicture input, const Target& target) const;
  // After either, for any number of blocks at once.
  void complete(const Frame& frame, const Target& target) const { epilogue_.complete(frame, target); }

 private:
  // The output rows whose windows start at one row of a group: first, first + period, and so on.
  struct Phase {
    int row_in_group = 0;
    std::vector<ptrdiff_t> rows;
    Reserved<ptrdiff_t> input_pixels;
    Reserved<ptrdiff_t> output_pixels;
  };

  // The row of lanes that the taps of an output row start from.
  ptrdiff_t first_lane_row(ptrdiff_t output_row) const;

  void prepare_phases(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch);

  const Kernels& kernels_;
  const SlideKernel* sliding_;
  std::shared_ptr<const PackedWeights> sliding_weights_;
  Staging staging_;
  ptrdiff_t group_rows_;  // in a lane
  ptrdiff_t group_step_;  // from the first row of one group to that of the next, in units of the dilation
  ptrdiff_t lane_pitch_;
  ptrdiff_t lane_row_stride_;
  ptrdiff_t panel_channels_;
  std::vector<Phase> phases_;
  Product product_;
  Epilogue epilogue_;
  Reserved<> window_;
  Reserved<> lanes_;
};

}  // namespace tercel::cpu
