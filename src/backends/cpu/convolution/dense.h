// A dense or grouped convolution over a rectangle of output pixels. It is a step by itself, and a part of fused ones.
#pragma once

#include "backends/cpu/convolution/product.h"
#include "backends/cpu/convolution/staging.h"

namespace tercel::cpu {

class DenseConvolution {
 public:
  struct Shapes {
    ptrdiff_t rows;  // the most in a rectangle
    ptrdiff_t columns;
    ptrdiff_t input_row_stride;
    ptrdiff_t input_pitch;
    bool in_output;  // see Epilogue
  };
  DenseConvolution(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch);

  const std::vector<Panel>& panels() const { return product_.panels(); }
  const Epilogue& epilogue() const { return epilogue_; }
  Span channels_of(Span panels) const;

  // Makes the input of `rect` ready in the scratch memory, and notes where its pixels go in `output`.
  void prepare(const Frame& frame, const byte* input, const Rect& rect, Picture output) const;
  // After `prepare`, with the same input, any number of times.
  void multiply(const Frame& frame, const byte* input, const Target& target, Span panels) const;

 private:
  ir::WindowAxis y_;
  ir::WindowAxis x_;
  Shapes shapes_;
  ptrdiff_t channels_;
  std::optional<Staging> staging_;
  Product product_;
  ptrdiff_t output_size_;
  Epilogue epilogue_;
  Reserved<> staged_;
  Reserved<ptrdiff_t> input_pixels_;
  Reserved<ptrdiff_t> output_pixels_;
};

void add_dense_step(Planner& planner, Layer layer);

}  // namespace tercel::cpu
