#include "backends/cpu/convolution/staging.h"

#include <cstring>

namespace tercel::cpu {

StagedAxis::StagedAxis(const ir::WindowAxis& window, ptrdiff_t outputs, bool may_split)
    : axis(window), most_outputs(outputs) {
  by_tap = may_split && axis.kernel * outputs < span(outputs);
}

StagedAxis::Segment StagedAxis::segment(Span outputs, ptrdiff_t index) const {
  const ptrdiff_t count = by_tap ? outputs.count : span(outputs.count);
  const ptrdiff_t source = axis.source(outputs.first, index);
  const ptrdiff_t step = by_tap ? axis.stride : 1;
  const auto before = [&](ptrdiff_t limit) {
    const ptrdiff_t distance = std::max<ptrdiff_t>(limit - source, 0);
    return std::min(step == 1 ? distance : divide_up(distance, step), count);
  };
  return {index * most_outputs, count, source, step, {before(0), before(axis.input) - before(0)}};
}

Staging::Staging(const Kernels& kernels, const Layer& layer, StagedAxis y, StagedAxis x, ptrdiff_t channels,
                 ConvertKernel convert)
    : kernels_(kernels),
      y_(y),
      x_(x),
      convert_(convert),
      input_size_(layer.input_size()),
      size_(convert != nullptr ? 2 : input_size_),
      pitch_(channels * size_),
      zero_(layer.filter.input_zero_point) {
  check_memory(element_count(Shape{y_.length(), x_.length(), pitch_}), "a window of its input");
}

void Staging::fill(byte* target, ptrdiff_t pixels) const {
  if (pixels == 0) return;
  if (size_ == 2) {
    std::fill_n(reinterpret_cast<std::int16_t*>(target), pixels * pitch_ / 2, static_cast<std::int16_t>(zero_));
  } else {
    std::memset(target, zero_, pixels * pitch_);
  }
}

void Staging::fill_padding(const Rect& outputs, byte* copy) const {
  const Picture picture{copy, row_stride(), pitch_};
  for (ptrdiff_t i = 0; i < y_.segments(); ++i) {
    const StagedAxis::Segment down = y_.segment(outputs.rows, i);
    fill(picture.at(down.start, 0), down.inside.first * x_.length());
    fill(picture.at(down.start + down.inside.end(), 0), (down.count - down.inside.end()) * x_.length());
    for (ptrdiff_t j = 0; j < x_.segments(); ++j) {
      const StagedAxis::Segment across = x_.segment(outputs.columns, j);
      for (ptrdiff_t row = down.inside.first; row < down.inside.end() && across.inside.count < across.count; ++row) {
        fill(picture.at(down.start + row, across.start), across.inside.first);
        fill(picture.at(down.start + row, across.start + across.inside.end()), across.count - across.inside.end());
      }
    }
  }
}

void Staging::copy_inside(ConstPicture input, ptrdiff_t channels, const Rect& outputs, byte* copy) const {
  const auto move = [&](ConstBlock source, Block target, ptrdiff_t rows, ptrdiff_t columns) {
    if (convert_ != nullptr) {
      convert_(source, target, rows, columns);
    } else {
      kernels_.copy(source, target, rows, columns, size_);
    }
  };
  for (ptrdiff_t i = 0; i < y_.segments(); ++i) {
    const StagedAxis::Segment down = y_.segment(outputs.rows, i);
    for (ptrdiff_t j = 0; j < x_.segments() && down.inside.count > 0; ++j) {
      const StagedAxis::Segment across = x_.segment(outputs.columns, j);
      if (across.inside.count == 0) continue;
      const ConstPicture from{
          input.at(down.source + down.inside.first * down.step, across.source + across.inside.first * across.step),
          down.step * input.row_stride, across.step * input.pitch};
      const Picture to{
          copy + (down.start + down.inside.first) * row_stride() + (across.start + across.inside.first) * pitch_,
          row_stride(), pitch_};
      if (from.pitch == channels * input_size_ && pitch_ == channels * size_) {
        move({from.data, from.row_stride, input_size_}, {to.data, to.row_stride, size_}, down.inside.count,
             across.inside.count * channels);
        continue;
      }
      for (ptrdiff_t row = 0; row < down.inside.count; ++row) {
        move({from.at(row, 0), from.pitch, input_size_}, {to.at(row, 0), to.pitch, size_}, across.inside.count,
             channels);
      }
    }
  }
}

}  // namespace tercel::cpu
