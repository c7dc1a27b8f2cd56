// Resize along one axis or two neighbouring ones: a tensor is seen as [images, rows, columns, channels].
#include "graph/operators/resize.h"

#include "backends/cpu/steps/chain.h"
#include "backends/cpu/steps/steps.h"

namespace tercel::cpu {
namespace {

constexpr int kMostTaps = 4;

ir::ResizeTaps unchanged(int64_t length) {
  ir::ResizeTaps taps;
  for (int i = 0; i < length; ++i) taps.sources.push_back(i);
  return taps;
}

bool has_neighbouring_taps(const ir::ResizeTaps& taps) {
  for (std::size_t first = 0; first < taps.sources.size(); first += taps.count) {
    const auto [least, most] = std::ranges::minmax(std::span(taps.sources).subspan(first, taps.count));
    if (most - least >= taps.count) return false;
  }
  return true;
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
    const ptrdiff_t bytes = channels_ * size_;
    const double per_pixel = static_cast<double>(bytes * down_.count) / 4 / kernels_.lanes +
                             kMemoryCycles * static_cast<double>(bytes) +
                             chain_.cycles() * static_cast<double>(channels_) + 1;
    rows_ = Partition(rows, planner.machine().tiles_for(static_cast<double>(rows * output_columns_) * per_pixel, rows));
    tiles_ = rows_.parts();
    piece_ = round_up<ptrdiff_t>(divide_up<ptrdiff_t>(planner.machine().level1_bytes / 2 / (down_.count + 2), bytes),
                                 bytes % kAlignment == 0 ? 1 : kernels_.lanes);
    piece_ = std::min(piece_, output_columns_);
    copy_ = scratch_.reserve(input_columns_ * bytes);
    for (int tap = 0; tap < down_.count; ++tap) lines_[tap] = scratch_.reserve(piece_ * bytes);
    mixed_ = scratch_.reserve(piece_ * bytes);
  }

  void run(int64_t tile, const Frame& frame) const override {
    for (ptrdiff_t first = 0; first < output_columns_; first += piece_)
      run_strip(frame, rows_[tile], {first, std::min(piece_, output_columns_ - first)});
  }

 private:
  // Rows of the input are first given the output's width, and kept for as long as rows of the output need them.
  void run_strip(const Frame& frame, Span rows, Span columns) const {
    const ptrdiff_t bytes = channels_ * size_;
    const ptrdiff_t output_rows = std::ssize(down_.sources) / down_.count;
    std::array<ptrdiff_t, kMostTaps> kept{-1, -1, -1, -1};
    for (ptrdiff_t row = rows.first; row < rows.end(); ++row) {
      const ptrdiff_t first_tap = row % output_rows * down_.count;
      const ptrdiff_t top = row / output_rows * input_rows_;
      std::array<const byte*, kMostTaps> lines{};
      for (int tap = 0; tap < down_.count; ++tap) {
        const ptrdiff_t source = top + down_.sources[first_tap + tap];
        const ptrdiff_t place = source & (down_.count - 1);  // the taps of a row are neighbours
        if (std::exchange(kept[place], source) != source) widen_row(frame, source, columns, lines_[place].in(frame));
        lines[tap] = lines_[place].in(frame);
      }
      const Span pixels{row * output_columns_ + columns.first, columns.count};
      const Block output{frame[output_] + pixels.first * output_pitch_, output_pitch_,
                         static_cast<ptrdiff_t>(output_.strides.back())};
      ConstBlock result{lines[0], bytes, size_};
      if (down_.count > 1) {
        byte* const target = chain_.empty() && output_pitch_ == bytes ? output.data : mixed_.in(frame);
        kernels_.mix(lines.data(), &down_.weights[first_tap], down_.count, target, pixels.count * channels_);
        result.data = target;
      }
      if (!chain_.empty()) {
        chain_.run(frame, result, output, pixels, {0, channels_});
      } else if (result.data != output.data && output_pitch_ == bytes) {
        std::copy_n(result.data, pixels.count * bytes, output.data);
      } else if (result.data != output.data) {
        kernels_.copy(result, output, pixels.count, channels_, size_);
      }
    }
  }

  void widen_row(const Frame& frame, ptrdiff_t row, Span columns, byte* target) const {
    const ptrdiff_t bytes = channels_ * size_;
    const auto sources =
        std::span(across_.sources).subspan(columns.first * across_.count, columns.count * across_.count);
    ConstBlock line{frame[input_] + row * input_columns_ * input_pitch_, input_pitch_, size_};
    if (across_.count > 1 && channels_ % kernels_.lanes != 0) {  // blending reads whole vectors
      const auto [least, most] = std::ranges::minmax(sources);
      kernels_.copy({line.data + least * input_pitch_, input_pitch_, size_},
                    {copy_.in(frame) + least * bytes, bytes, size_}, most + 1 - least, channels_, size_);
      line = {copy_.in(frame), bytes, size_};
    }
    kernels_.resample(line, sources.data(),
                      across_.count == 1 ? nullptr : &across_.weights[columns.first * across_.count], across_.count,
                      {target, bytes, size_}, columns.count, bytes);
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
  Reserved<> copy_;
  std::array<Reserved<>, kMostTaps> lines_;
  Reserved<> mixed_;
};

}  // namespace

bool make_resize(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  if (!node.is("Resize") || call.rank() == 0 || !ir::parameters_known(call) || !ir::stored_alike(call)) return false;
  std::vector<int> axes;
  for (int axis = 0; axis < call.rank(); ++axis) {
    const std::optional<ir::ResizeTaps> taps = ir::resize_taps(call, axis);
    if (!taps) continue;
    if (taps->count > kMostTaps || taps->count == 3 || !has_neighbouring_taps(*taps) ||
        (taps->count > 1 && call.output().dtype != DType::kFloat32))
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
