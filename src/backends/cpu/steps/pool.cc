// MaxPool and AveragePool in two dimensions.
#include "backends/cpu/steps/chain.h"
#include "backends/cpu/steps/steps.h"
#include "graph/operators/window.h"

namespace tercel::cpu {
namespace {

// Neighbouring output positions along one axis whose windows have the same taps inside the picture.
struct WindowRun {
  Span positions;
  Span taps;
  int64_t averaged = 1;
};

std::vector<WindowRun> window_runs(const ir::WindowAxis& axis, bool count_padding) {
  std::vector<WindowRun> runs;
  for (ptrdiff_t position = 0; position < axis.output; ++position) {
    const auto first =
        static_cast<ptrdiff_t>(divide_up(std::max<int64_t>(-axis.source(position, 0), 0), axis.dilation));
    const WindowRun run{{position, 1},
                        {first, static_cast<ptrdiff_t>(ir::averaged_taps(axis, position, false))},
                        ir::averaged_taps(axis, position, count_padding)};
    if (!runs.empty() && runs.back().taps.first == first && runs.back().taps.count == run.taps.count &&
        runs.back().averaged == run.averaged) {
      ++runs.back().positions.count;
    } else {
      runs.push_back(run);
    }
  }
  return runs;
}

class PoolStep final : public Step {
 public:
  PoolStep(Planner& planner, const ir::Call& call, void (*kernel)(const PoolArguments&), const Followers& followers)
      : kernel_(kernel),
        window_(ir::window_of(call)),
        down_(window_runs(window_[0], call.attributes().flag("count_include_pad"))),
        across_(window_runs(window_[1], call.attributes().flag("count_include_pad"))),
        input_(planner.use(call.node().inputs[0])),
        output_(planner.use(followers.output)),
        chain_(planner, followers.links),
        channels_(call.shape()[3]),
        size_(static_cast<ptrdiff_t>(size_of(call.output().dtype))) {
    const int64_t rows = call.shape()[0] * window_[0].output;
    const int64_t vectors = divide_up<int64_t>(channels_ * size_, int64_t{4} * planner.kernels().lanes);
    const double cycles = static_cast<double>(rows * window_[1].output * vectors) *
                              (static_cast<double>(window_[0].kernel * window_[1].kernel) * 0.7 + 2) +
                          kMemoryCycles * static_cast<double>(call.value(0).size_bytes());
    rows_ = Partition(rows, planner.machine().tiles_for(cycles, rows));
    tiles_ = rows_.parts();
    if (!chain_.empty()) row_ = scratch_.reserve(window_[1].output * channels_ * size_);
  }

  void run(int64_t tile, const Frame& frame) const override {
    const ir::WindowAxis& y = window_[0];
    const ir::WindowAxis& x = window_[1];
    const Span rows = rows_[tile];
    for (ptrdiff_t row = rows.first; row < rows.end(); ++row) {
      const int64_t position = row % y.output;
      const WindowRun& down =
          *std::ranges::upper_bound(down_, position, {}, [](const WindowRun& run) { return run.positions.end(); });
      const byte* source =
          frame[input_] + row / y.output * input_.strides[0] + y.source(position, down.taps.first) * input_.strides[1];
      const Block output{frame[output_] + row * x.output * output_.pitch(), output_.pitch(),
                         static_cast<ptrdiff_t>(output_.strides.back())};
      const Block target = chain_.empty() ? output : Block{row_.in(frame), channels_ * size_, size_};
      for (const WindowRun& across : across_) {
        kernel_({.taps = {source + x.source(across.positions.first, across.taps.first) * input_.pitch(),
                          static_cast<ptrdiff_t>(y.dilation * input_.strides[1]),
                          static_cast<ptrdiff_t>(x.dilation * input_.pitch())},
                 .rows = down.taps.count,
                 .columns = across.taps.count,
                 .count = across.positions.count,
                 .window_stride = static_cast<ptrdiff_t>(x.stride * input_.pitch()),
                 .bytes = channels_ * size_,
                 .output = target.data + across.positions.first * target.row_stride,
                 .output_stride = target.row_stride,
                 .factor = 1 / static_cast<float>(down.averaged * across.averaged)});
      }
      if (!chain_.empty())
        chain_.run(frame, target, output, {static_cast<ptrdiff_t>(row * x.output), static_cast<ptrdiff_t>(x.output)},
                   {0, channels_});
    }
  }

 private:
  void (*kernel_)(const PoolArguments&);
  ir::Window window_;
  std::vector<WindowRun> down_;
  std::vector<WindowRun> across_;
  Operand input_;
  Operand output_;
  PixelChain chain_;
  ptrdiff_t channels_;
  ptrdiff_t size_;
  Partition rows_;
  Reserved<> row_;
};

}  // namespace

bool make_pool(Planner& planner, const ir::Node& node) {
  const ir::Call call = planner.call(node);
  const bool maximum = node.is("MaxPool");
  if ((!maximum && !node.is("AveragePool")) || call.rank() != 4 || node.outputs.size() > 1 ||
      !ir::channels_last(node) || !ir::stored_alike(call))
    return false;
  const Kernels& kernels = planner.kernels();
  const DType dtype = call.output().dtype;
  if (dtype != DType::kFloat32 && (!maximum || dtype != kernels.activation)) return false;
  const auto kernel = !maximum                   ? kernels.average_pool
                      : dtype == DType::kFloat32 ? kernels.max_pool
                                                 : kernels.max_pool_activations;
  Followers followers = followers_of(planner, node.output(), Follow::kByPixel);
  followers.nodes.insert(followers.nodes.begin(), &node);
  planner.add(std::make_unique<PoolStep>(planner, call, kernel, followers),
              (maximum ? "max pool" : "average pool") + suffix_for(followers.links), followers.nodes);
  return true;
}

}  // namespace tercel::cpu
