// The two halves that every convolution ends with: multiplying listed pixels by panels, and the operators that follow.
#pragma once

#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

// Where the results for some pixels and channels of a layer go.
struct Target {
  Picture picture;  // from the first of those pixels and channels
  int64_t image = 0;
  Rect rect;
  Span channels;
  // How far apart the pixels of `rect` lie in the layer's output. The picture's strides lead from one to the next.
  ptrdiff_t row_step = 1;
  ptrdiff_t column_step = 1;
};

// Writes the offset of each of rows x columns pixels, and the slack that the kernel wants. Returns the end of the
// pixels.
ptrdiff_t* list_pixels(ptrdiff_t* list, ptrdiff_t start, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
                       ptrdiff_t pitch);

// Splits a layer's followers into those that the multiplying kernel does as it stores, and a chain for the rest.
class Epilogue {
 public:
  struct Shapes {
    ptrdiff_t rows;  // the most in a target
    ptrdiff_t columns;
    ptrdiff_t channels;
    bool in_output;  // targets are parts of the layer's own output, not of a buffer inside a fused step
  };
  Epilogue(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch);

  // Where the kernel puts the results for `output`: there, unless the followers make elements of another size of them.
  Picture results_for(const Frame& frame, Picture output) const {
    return is_apart() ? Picture{apart_.in(frame), apart_row_stride_, apart_pitch_} : output;
  }
  bool is_apart() const { return size_ != output_size_; }
  Finish finish(const Target& target) const {
    Finish finish = finish_;
    if (!slopes_.empty()) finish.slopes = &slopes_[target.channels.first];
    return finish;
  }
  double cycles() const { return chain_.cycles(); }
  ir::ValueId addend_value() const { return addend_value_; }
  // What the kernel adds to the target's first element, or null.
  const byte* addend(const Frame& frame, const Target& target) const;
  // Runs the chain.
  void complete(const Frame& frame, const Target& target) const;

 private:
  ptrdiff_t first_pixel(const Target& target) const {
    return (target.image * rows_ + target.rect.rows.first) * columns_ + target.rect.columns.first;
  }

  Finish finish_;
  std::vector<float> slopes_;
  ir::ValueId addend_value_ = ir::kAbsent;
  std::optional<Operand> addend_;
  PixelChain chain_;
  ptrdiff_t rows_;
  ptrdiff_t columns_;
  ptrdiff_t size_;
  ptrdiff_t output_size_;
  ptrdiff_t apart_pitch_;
  ptrdiff_t apart_row_stride_;
  Reserved<> apart_;
};

// Packed weights, with their taps turned into offsets for one layout of the input.
class Product {
 public:
  Product() = default;
  // `steps` are the bytes to a tap's next row, column and channel.
  Product(const Kernels& kernels, std::shared_ptr<const PackedWeights> weights, const std::array<int64_t, 3>& steps);

  const std::vector<Panel>& panels() const { return weights_->panels; }

  // `arguments` lacks what depends on the panel. Its output and addend, and for a depthwise convolution its input, are
  // those of channel `first_channel`.
  void multiply(MultiplyArguments arguments, Span panels, ptrdiff_t first_channel) const;

 private:
  void multiply_in_slices(const MultiplyArguments& arguments) const;
  void multiply_wide(const MultiplyArguments& arguments, const Panel& panel) const;

  const MultiplyKernel* kernel_ = nullptr;
  int lanes_ = 0;
  bool saturates_ = false;
  std::shared_ptr<const PackedWeights> weights_;
  std::vector<std::int32_t> taps_;
};

}  // namespace tercel::cpu
