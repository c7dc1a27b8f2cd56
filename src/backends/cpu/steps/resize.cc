// Resize along one axis or two neighbouring ones: a tensor is seen as [images, rows, columns, channels].
#include "graph/operators/resize.h"

#include "backends/cpu/steps/chain.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

ir::ResizeTaps unchanged(int64_t length) {
  ir::ResizeTaps taps;
  for (int i = 0; i < length; ++i) taps.sources.push_back(i);
  return taps;
}

class ResizeStep final : public Step {
 public:
  // `axis` is that of the columns.
  ResizeStep(Planner& planner, const ir::Call& call, int axis, const Followers& followers)
      : kernels_(planner.kernels()),
        down_((axis > 0 ? ir::resize_taps(call, axis - 1) : std::nullopt)
                  .value_or(unchanged(axis > 0 ? call.shape()[axis - 1] : 1))),
        across_(ir::resize_taps(call, axis).value_or(unchanged(call.shape()[axis]))),
        input_(planner.use(call.node().inputs[0])),
        output_(planner.use(followers.output)),
        chain_(planner, followers.links),
        size_(static_cast<ptrdiff_t>(size_of(call.output().dtype))),
        input_rows_(axis > 0 ? call.shape()[axis - 1] : 1),
        input_columns_(call.shape()[axis]),
        output_columns_(call.output().shape[axis]),
        channels_(element_count(call.shape(), axis + 1, call.rank())),
        input_pitch_(input_.strides[axis]),
        output_pitch_(axis + 2 == call.rank() ? output_.pitch() : channels_ * size_) {
    const int64_t rows = element_count(call.output().shape, 0, axis);
    const double per_pixel = (1.0 * across_.count * static_cast<double>(size_) / 4 / kernels_.lanes + chain_.cycles()) *
                                 static_cast<double>(channels_) +
                             3;
    rows_ = Partition(rows, planner.machine().tiles_for(static_cast<double>(rows * output_columns_) * per_pixel, rows));
    tiles_ = rows_.parts();
    mixed_ = scratch_.reserve(input_columns_ * channels_ * size_);
    piece_ = std::max<ptrdiff_t>(planner.machine().level1_bytes / 4 / (channels_ * size_), 1);
    spread_ = scratch_.reserve(piece_ * channels_ * size_);
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span rows = rows_[tile];
    const ptrdiff_t bytes = channels_ * size_;
    for (ptrdiff_t row = rows.first; row < rows.end(); ++row) {
      const ConstBlock line = mix_rows(frame, row);
      // Blending writes whole vectors, which only the scratch memory has room for.
      const bool direct = chain_.empty() && (across_.count == 1 || channels_ % kernels_.lanes == 0);
      for (ptrdiff_t first = 0; first < output_columns_; first += piece_) {
        const Span pixels{row * output_columns_ + first, std::min(piece_, output_columns_ - first)};
        const Block output{frame[output_] + pixels.first * output_pitch_, output_pitch_,
                           static_cast<ptrdiff_t>(output_.strides.back())};
        const Block target = direct ? output : Block{spread_.in(frame), bytes, size_};
        const float* weights = across_.count == 1 ? nullptr : &across_.weights[first * across_.count];
        kernels_.resample(line, &across_.sources[first * across_.count], weights, across_.count, target, pixels.count,
                          bytes);
        if (!chain_.empty()) {
          chain_.run(frame, target, output, pixels, {0, channels_});
        } else if (!direct) {
          kernels_.copy(target, output, pixels.count, channels_, size_);
        }
      }
    }
  }

 private:
  // The input's pixels for one row of the output.
  ConstBlock mix_rows(const Frame& frame, ptrdiff_t row) const {
    const ptrdiff_t output_rows = std::ssize(down_.sources) / down_.count;
    const ptrdiff_t first_tap = row % output_rows * down_.count;
    std::array<const byte*, 4> sources{};
    for (int tap = 0; tap < down_.count; ++tap) {
      sources[tap] = frame[input_] +
                     (row / output_rows * input_rows_ + down_.sources[first_tap + tap]) * input_columns_ * input_pitch_;
    }
    const ConstBlock nearest{sources[0], input_pitch_, size_};
    if (down_.count == 1 && across_.count == 1) return nearest;
    const Block mixed{mixed_.in(frame), channels_ * size_, size_};
    if (down_.count == 1) {
      kernels_.copy(nearest, mixed, input_columns_, channels_, size_);
      return mixed;
    }
    const ptrdiff_t together = input_pitch_ == mixed.row_stride ? input_columns_ : 1;
    for (ptrdiff_t column = 0; column < input_columns_; column += together) {
      kernels_.mix(sources.data(), &down_.weights[first_tap], down_.count, mixed.data + column * mixed.row_stride,
                   together * channels_);
      for (int tap = 0; tap < down_.count; ++tap) sources[tap] += input_pitch_;
    }
    return mixed;
  }

  const Kernels& kernels_;
  ir::ResizeTaps down_;
  ir::ResizeTaps across_;
  Operand input_;
  Operand output_;
  PixelChain chain_;
  ptrdiff_t size_;
  ptrdiff_t input_rows_;
  ptrdiff_t input_columns_;
  ptrdiff_t output_columns_;
  ptrdiff_t channels_;
  ptrdiff_t input_pitch_;
  ptrdiff_t output_pitch_;
  Partition rows_;
  ptrdiff_t piece_ = 1;  // pixels of a row that are finished together
  Reserved<> mixed_;
  Reserved<> spread_;
};

}  // namespace

bool make_resize(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  if (!node.is("Resize") || call.rank() == 0 || !ir::parameters_known(call) || !ir::stored_alike(call)) return false;
  std::vector<int> axes;
  for (int axis = 0; axis < call.rank(); ++axis) {
    const std::optional<ir::ResizeTaps> taps = ir::resize_taps(call, axis);
    if (!taps) continue;
    if (taps->count > 4 || taps->count == 3 || (taps->count > 1 && call.output().dtype != DType::kFloat32))
      return false;
    axes.push_back(axis);
  }
  if (axes.empty() || axes.back() - axes.front() > 1) return false;
  const int axis = axes.size() == 1 && axes[0] + 3 == call.rank() ? axes[0] + 1 : axes.back();
  const bool by_pixel = axis + 2 == call.rank();
  if (!by_pixel && (!is_dense(planner.place(node.inputs[0]), call.value(0)) ||
                    !is_dense(planner.place(node.output()), call.output())))
    return false;
  Followers followers =
      by_pixel ? followers_of(planner, node.output(), Follow::kByPixel) : Followers{.output = node.output()};
  followers.nodes.insert(followers.nodes.begin(), &node);
  planner.add(std::make_unique<ResizeStep>(planner, call, axis, followers), "resize" + suffix_for(followers.links),
              followers.nodes);
  return true;
}

}  // namespace tercel::cpu
