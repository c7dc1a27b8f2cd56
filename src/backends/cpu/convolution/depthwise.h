// A depthwise convolution over a rectangle of output pixels and a block of channels.
#pragma once

#include "backends/cpu/convolution/product.h"
#include "backends/cpu/convolution/staging.h"

namespace tercel::cpu {

// It reads the layer's input, or a window that another layer fills: the input of its pixels with room for the padding,
// [row][column][channel of the block].
class DepthwiseConvolution {
 public:
  struct Shapes {
    ptrdiff_t rows;  // the most in a rectangle
    ptrdiff_t columns;
    ptrdiff_t block;        // channels; a multiple of a panel's
    bool in_output;         // see Epilogue
    ptrdiff_t input_pitch;  // 0 if it reads the window
  };
  virtual ~DepthwiseConvolution() = default;

  const Staging& staging() const { return staging_; }
  Picture window(const Frame& frame) const { return {window_.in(frame), staging_.row_stride(), staging_.pitch()}; }

  // Once for each rectangle, before the window is filled.
  virtual void prepare(const Frame& /*frame*/, const Rect& /*rect*/, Picture /*output*/) const {}
  // For each block, one of these two. `input` is the whole picture, from the target's first channel.
  virtual void convolve_window(const Frame& frame, const Target& target) const = 0;
  virtual void convolve(const Frame& frame, ConstPicture input, const Target& target) const = 0;
  // To be completed after them: for any number of blocks at once, unless its results are apart.
  const Epilogue& epilogue() const { return epilogue_; }

 protected:
  DepthwiseConvolution(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch)
      : staging_(planner.kernels(), layer, {layer.y, shapes.rows, false}, {layer.x, shapes.columns, false},
                 shapes.block, nullptr),
        epilogue_(planner, layer, {shapes.rows, shapes.columns, shapes.block, shapes.in_output}, scratch) {}

  Staging staging_;
  Epilogue epilogue_;
  Reserved<> window_;
};

// For a layer that has a sliding kernel, and for any.
std::unique_ptr<DepthwiseConvolution> make_sliding_depthwise(Planner& planner, const Layer& layer,
                                                             const DepthwiseConvolution::Shapes& shapes,
                                                             ScratchLayout& scratch);
std::unique_ptr<DepthwiseConvolution> make_listed_depthwise(Planner& planner, const Layer& layer,
                                                            const DepthwiseConvolution::Shapes& shapes,
                                                            ScratchLayout& scratch);

}  // namespace tercel::cpu
