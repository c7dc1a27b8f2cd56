// Normalize, on a tensor seen as [outer, length, inner].
//
// Dense lines (layer normalization) are done one by one. Otherwise (instance normalization) there are three steps, each
// cut along the lines into runs of kSumRun rows: sums, squared deviations, and the result. The first two leave a
// partial sum for each run, [outer][run][inner], and whoever needs a total adds them up.
#include "backends/cpu/steps/chain.h"
#include "backends/cpu/steps/steps.h"
#include "graph/operators/reduction.h"

namespace tercel::cpu {
namespace {

class NormalizeStep final : public Step {
 public:
  enum class Stage : std::uint8_t { kSums, kDeviations, kResult, kDenseLines };

  // `partials` are those of the first two stages.
  NormalizeStep(Planner& planner, const ir::Call& call, ir::AxisSplit split, Stage stage,
                std::span<const Operand> partials, const Followers& followers)
      : kernels_(planner.kernels()),
        dense_(planner.is_inexact(call.node().output()) ? kernels_.normalize_fused : kernels_.normalize_dense),
        stage_(stage),
        length_(split.length),
        width_(stage == Stage::kDenseLines ? split.length : split.inner),
        runs_(divide_up<int64_t>(split.length, kSumRun)),
        epsilon_(call.attributes().get("epsilon", 1e-5F)),
        input_(planner.use(call.node().inputs[0])),
        size_(static_cast<ptrdiff_t>(size_of(call.value(0).dtype))) {
    if (const auto& quantization = call.value(0).quantization)
      reading_.a = {quantization->scale[0], quantization->zero_point[0]};
    for (const Operand& operand : partials) partials_.push_back(planner.use(operand, 0));
    if (stage >= Stage::kResult) {
      output_ = planner.use(followers.output);
      planner.may_overwrite(call.node().inputs[0], followers.output);
      chain_ = PixelChain(planner, followers.links);
      output_size_ = static_cast<ptrdiff_t>(size_of(planner.graph()[followers.output].dtype));
      // Followers count pixels along the last axis, which may be only a part of a row here.
      channels_ = followers.links.empty() ? width_ : call.shape().back();
      output_pitch_ = followers.links.empty() || call.rank() < 2 ? channels_ * output_size_ : output_.pitch();
      piece_rows_ = std::max<ptrdiff_t>(planner.machine().level1_bytes / 16 / width_, 1);
      piece_ = scratch_.reserve(4 * piece_rows_ * width_);
    }
    const ptrdiff_t repeats = stage == Stage::kResult ? piece_rows_ : 1;
    means_ = scratch_.reserve<float>(repeats * width_);
    factors_ = scratch_.reserve<float>(repeats * width_);
    const int64_t units = stage == Stage::kDenseLines ? split.outer : split.outer * runs_;
    const double cycles = static_cast<double>(split.outer * split.length * split.inner) *
                          (chain_.cycles() + (stage >= Stage::kResult ? 4.0 : 2.0) / kernels_.lanes);
    units_ = Partition(units, planner.machine().tiles_for(cycles, units));
    tiles_ = units_.parts();
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span units = units_[tile];
    if (stage_ == Stage::kDenseLines) {
      write_results(frame, units);
      return;
    }
    for (ptrdiff_t unit = units.first; unit < units.end(); ++unit) {
      const ptrdiff_t outer = unit / runs_;
      const ptrdiff_t first = unit % runs_ * kSumRun;
      const Span rows{outer * length_ + first, std::min<ptrdiff_t>(kSumRun, length_ - first)};
      if (stage_ != Stage::kSums && !frame.scratch.holds(this, outer)) find_statistics(frame, outer);
      if (stage_ == Stage::kResult) {
        write_results(frame, rows);
        continue;
      }
      const ReduceKernel kernel = stage_ == Stage::kSums
                                      ? kernels_.reduce_across[static_cast<std::size_t>(Reduction::kSum)]
                                      : kernels_.deviations_across;
      kernel({.input = {frame[input_] + size_ * rows.first * width_, size_ * width_},
              .lines = width_,
              .length = rows.count,
              .output = frame[partials_.back()] + 4 * unit * width_,
              .scale = size_ == 1 ? &reading_.a : nullptr,
              .means = means_.in(frame)});
    }
  }

 private:
  void average(const Frame& frame, const Operand& partials, ptrdiff_t outer, float* averages) const {
    const float* partial = reinterpret_cast<const float*>(frame[partials]) + outer * runs_ * width_;
    std::fill_n(averages, width_, 0.F);
    for (ptrdiff_t run = 0; run < runs_; ++run, partial += width_)
      std::transform(averages, averages + width_, partial, averages, std::plus<>());
    for (float& number : std::span(averages, width_)) number *= 1 / static_cast<float>(length_);
  }

  // For the result, they are repeated for each row of a piece, which can then be taken as one long row.
  void find_statistics(const Frame& frame, ptrdiff_t outer) const {
    average(frame, partials_[0], outer, means_.in(frame));
    if (stage_ != Stage::kResult) return;
    average(frame, partials_[1], outer, factors_.in(frame));
    for (float& number : std::span(factors_.in(frame), width_)) number = 1 / std::sqrt(number + epsilon_);
    for (float* numbers : {means_.in(frame), factors_.in(frame)}) {
      for (ptrdiff_t row = 1; row < piece_rows_; ++row) std::copy_n(numbers, width_, numbers + row * width_);
    }
  }

  void write_results(const Frame& frame, Span rows) const {
    static constexpr PointwiseParameters kNone;
    for (ptrdiff_t row = rows.first; row < rows.end(); row += piece_rows_) {
      const ptrdiff_t count = std::min(piece_rows_, rows.end() - row);
      const byte* source = frame[input_] + size_ * row * width_;
      const Span pixels{row * width_ / channels_, count * width_ / channels_};
      const Block output{frame[output_] + pixels.first * output_pitch_, output_pitch_, output_size_};
      const Block piece{chain_.empty() ? output.data : piece_.in(frame), 4 * channels_, 4};
      if (size_ == 1)
        kernels_.dequantize({std::exchange(source, piece.data), 0, 1}, {}, piece, 1, count * width_, reading_);
      if (stage_ == Stage::kDenseLines) {
        dense_({.input = {source, 4 * width_},
                .lines = count,
                .length = width_,
                .output = piece.data,
                .factor = 1 / static_cast<float>(length_),
                .epsilon = epsilon_});
      } else {
        const auto apply = [&](Binary kind, const byte* first, const float* second) {
          kernels_.binary[static_cast<std::size_t>(kind)]({first, 0, 4}, {reinterpret_cast<const byte*>(second), 0, 4},
                                                          piece, 1, count * width_, kNone);
        };
        apply(Binary::kSub, source, means_.in(frame));
        apply(Binary::kMul, piece.data, factors_.in(frame));
      }
      if (!chain_.empty()) chain_.run(frame, piece, output, pixels, {0, channels_});
    }
  }

  const Kernels& kernels_;
  ReduceKernel dense_;
  Stage stage_;
  ptrdiff_t length_;
  ptrdiff_t width_;  // of a row in memory
  ptrdiff_t runs_;
  float epsilon_;
  Operand input_;
  ptrdiff_t size_;
  PointwiseParameters reading_;  // for an input of bytes
  std::vector<Operand> partials_;
  Operand output_;
  PixelChain chain_;
  ptrdiff_t output_size_ = 4;
  ptrdiff_t channels_ = 1;
  ptrdiff_t output_pitch_ = 0;
  ptrdiff_t piece_rows_ = 1;
  Partition units_;  // lines, or runs
  Reserved<> piece_;
  Reserved<float> means_;
  Reserved<float> factors_;
};

}  // namespace

bool make_normalization(Planner& planner, const ir::Node& node) {
  using Stage = NormalizeStep::Stage;
  const ir::Call call = planner.call(node);
  if (!node.is("Normalize") || (call.value(0).dtype != DType::kFloat32 && !ir::is_8_bit_activation(call.value(0))) ||
      call.output().dtype != DType::kFloat32 || call.rank() == 0)
    return false;
  const std::optional<ir::AxisSplit> split = ir::split_at(call.shape(), ir::reduced_axes(call));
  if (!split) return false;
  const bool whole_pixels = (split->inner == 1 ? split->length : split->inner) % call.shape().back() == 0;
  Followers followers = whole_pixels ? followers_of(planner, node.output(), Follow::kByPixel) : Followers{};
  if (followers.links.empty()) followers = {.output = node.output()};
  followers.nodes.insert(followers.nodes.begin(), &node);
  std::vector<Operand> partials;
  const auto add = [&](Stage stage, std::string kernel) {
    planner.add(std::make_unique<NormalizeStep>(planner, call, *split, stage, partials, followers), std::move(kernel),
                followers.nodes);
  };
  for (const Stage stage : {Stage::kSums, Stage::kDeviations}) {
    if (split->inner == 1) break;
    partials.push_back(
        planner.add_temporary({.shape = {split->outer, divide_up<int64_t>(split->length, kSumRun), split->inner}}));
    add(stage, stage == Stage::kSums ? "means" : "variances");
  }
  add(split->inner == 1 ? Stage::kDenseLines : Stage::kResult, "normalize" + suffix_for(followers.links));
  return true;
}

}  // namespace tercel::cpu
