// A copy of the input that some output pixels read, with its padding, in the form that the kernel multiplies.
#pragma once

#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

// Along one axis, the copy is either the stretch of input that the windows span, or, where stride or dilation would
// leave most of that unread, one segment for each tap with just the pixels that it reads.
struct StagedAxis {
  ir::WindowAxis axis;
  bool by_tap = false;
  ptrdiff_t most_outputs = 1;

  StagedAxis(const ir::WindowAxis& window, ptrdiff_t outputs, bool may_split);

  ptrdiff_t span(ptrdiff_t outputs) const { return (outputs - 1) * axis.stride + axis.extent(); }
  ptrdiff_t length() const { return by_tap ? axis.kernel * most_outputs : span(most_outputs); }
  // In pixels of the copy.
  ptrdiff_t output_step() const { return by_tap ? 1 : axis.stride; }
  ptrdiff_t tap_step() const { return by_tap ? most_outputs : axis.dilation; }

  // `count` pixels from `start` in the copy, which come from `source` on, `step` apart. Only `inside` are no padding.
  struct Segment {
    ptrdiff_t start;
    ptrdiff_t count;
    ptrdiff_t source;
    ptrdiff_t step;
    Span inside;
  };
  ptrdiff_t segments() const { return by_tap ? axis.kernel : 1; }
  Segment segment(Span outputs, ptrdiff_t index) const;
};

class Staging {
 public:
  // For up to `rows` by `columns` output pixels, and `channels` channels. `convert`, if any, makes 16 bits of each.
  Staging(const Kernels& kernels, const Layer& layer, StagedAxis y, StagedAxis x, ptrdiff_t channels,
          ConvertKernel convert);

  const StagedAxis& y() const { return y_; }
  const StagedAxis& x() const { return x_; }
  ptrdiff_t element_size() const { return size_; }
  ptrdiff_t pitch() const { return pitch_; }
  ptrdiff_t row_stride() const { return x_.length() * pitch_; }
  int64_t bytes() const { return int64_t{y_.length()} * row_stride(); }

  void fill_padding(const Rect& outputs, byte* copy) const;
  // `input` starts at the first of `channels` channels.
  void copy_inside(ConstPicture input, ptrdiff_t channels, const Rect& outputs, byte* copy) const;

 private:
  void fill(byte* target, ptrdiff_t pixels) const;

  const Kernels& kernels_;
  StagedAxis y_;
  StagedAxis x_;
  ConvertKernel convert_;
  ptrdiff_t input_size_;
  ptrdiff_t size_;
  ptrdiff_t pitch_;
  int zero_;
};

}  // namespace tercel::cpu
