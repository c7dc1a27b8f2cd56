// A tile takes a batch of patches through the input transform, and then one group of output channels after another
// through a matrix product for each point and the output transform. The scratch memory holds
//
//   inputs:  [point][patch][input channel]      sums:  [point][patch][channel of the group]
#include "backends/cpu/convolution/winograd.h"

#include "backends/cpu/convolution/product.h"

namespace tercel::cpu {
namespace {

constexpr int kGroupChannels = kMaxPanelChannels;

// A dilated convolution is several plain ones, each on every n-th pixel.
struct PatchAxis {
  ir::WindowAxis axis;
  int size;

  int64_t per_phase() const { return divide_up<int64_t>(divide_up(axis.output, axis.dilation), size); }
  int64_t count() const { return per_phase() * std::min(axis.dilation, axis.output); }
  // The output positions of a patch, which are `dilation` apart. There may be none.
  Span outputs(int64_t patch) const {
    const int64_t first = patch % per_phase() * size * axis.dilation + patch / per_phase();
    return {static_cast<ptrdiff_t>(first),
            static_cast<ptrdiff_t>(
                std::min<int64_t>(divide_up(std::max<int64_t>(axis.output - first, 0), axis.dilation), size))};
  }
};

struct WinogradChoice {
  const WinogradKernel* kernel = nullptr;
  Partition batches;
  double cycles = 0;
};

WinogradChoice estimate(const Machine& machine, const Layer& layer, const WinogradKernel& kernel) {
  const MultiplyKernel& multiply = machine.kernels.multiply(Arithmetic::kFloat, false);
  const int64_t points = int64_t{kernel.size + 2} * (kernel.size + 2);
  const int64_t patches =
      layer.images * PatchAxis{layer.y, kernel.size}.count() * PatchAxis{layer.x, kernel.size}.count();
  const int64_t inputs = layer.input_channels();
  const int64_t outputs = round_up<int64_t>(layer.filter.outputs(), machine.kernels.lanes);
  const int64_t weight_bytes = 4 * points * inputs * outputs;

  // Each batch reads all the weights, so a batch grows past the cache if they do.
  const int64_t fitting =
      machine.level2_bytes / 2 / (4 * points * (inputs + std::min<int64_t>(outputs, kGroupChannels)));
  const int64_t least = weight_bytes > 2 * machine.level2_bytes   ? 64
                        : weight_bytes > machine.level2_bytes / 2 ? 24
                                                                  : 12;
  int64_t batches = divide_up(patches, std::clamp<int64_t>(fitting, least, 96));
  if (outputs < int64_t{2} * kGroupChannels || batches > 1)
    batches = std::min(round_up<int64_t>(batches, machine.threads), divide_up<int64_t>(patches, multiply.rows));
  const Partition partition(patches, batches, multiply.rows);

  constexpr double kCyclesPerWeightByte = 0.2;
  const double multiplying =
      static_cast<double>(std::max<int64_t>(patches, 4) * points * (inputs + 4) * outputs) / multiply.macs_per_cycle;
  const double streaming = kCyclesPerWeightByte * static_cast<double>(weight_bytes);
  const double transforming =
      static_cast<double>(patches * points * (round_up<int64_t>(inputs, machine.kernels.lanes) + outputs)) * 3.0 /
      machine.kernels.lanes;
  return {&kernel, partition, std::max(multiplying, streaming) + std::min(multiplying, streaming) / 2 + transforming};
}

class WinogradStep final : public Step {
 public:
  WinogradStep(Planner& planner, const Layer& layer, const WinogradChoice& choice)
      : kernel_(*choice.kernel),
        y_{layer.y, kernel_.size},
        x_{layer.x, kernel_.size},
        batches_(choice.batches),
        inputs_(layer.input_channels()),
        outputs_(layer.filter.outputs()),
        input_(planner.use(layer.input)),
        output_(planner.use(layer.followers.output)),
        output_pitch_(pitch_of(planner, layer.followers.output)),
        bias_(layer.filter.bias),
        zeros_(inputs_),
        epilogue_(planner, layer, true) {
    const Kernels& kernels = planner.kernels();
    const auto pack = [&] { return pack_winograd(kernels, layer.filter, kernel_.size, kGroupChannels); };
    product_ = Product(kernels, planner.use_weights({layer.filter, {-kernel_.size}}, pack), {0, 0, 4});
    panel_channels_ = ptrdiff_t{kernels.multiply(Arithmetic::kFloat, false).max_vectors} * kernels.lanes;
    bias_.resize(round_up<int64_t>(outputs_, kGroupChannels));

    const int64_t groups = divide_up<int64_t>(outputs_, kGroupChannels);
    groups_ = Partition(
        groups, divide_up(planner.machine().tiles_for(choice.cycles, groups * batches_.parts()), batches_.parts()));
    tiles_ = batches_.parts() * groups_.parts();

    // An odd number of cache lines between points keeps them out of each other's sets.
    const auto odd_lines = [](int64_t bytes) {
      return static_cast<ptrdiff_t>(round_up<int64_t>(bytes, 2 * kAlignment) + kAlignment);
    };
    const int64_t patches = batches_.longest();
    sum_pitch_ = 4 * std::min<ptrdiff_t>(round_up<ptrdiff_t>(outputs_, kernels.lanes), kGroupChannels);
    input_stride_ = odd_lines(patches * 4 * inputs_);
    sum_stride_ = odd_lines(patches * sum_pitch_);
    transformed_ = scratch_.reserve(points() * input_stride_);
    sums_ = scratch_.reserve(points() * sum_stride_);
    input_pixels_ = scratch_.reserve<ptrdiff_t>(patches + kPixelSlack);
    sum_pixels_ = scratch_.reserve<ptrdiff_t>(patches + kPixelSlack);
  }

  void run(int64_t tile, const Frame& frame) const override {
    const Span patches = batches_[tile / groups_.parts()];
    if (!frame.scratch.holds(this, patches.first)) {
      for (ptrdiff_t i = 0; i < patches.count; ++i)
        transform_input(frame, patches.first + i, transformed_.in(frame) + i * 4 * inputs_);
      list_pixels(input_pixels_.in(frame), 0, 1, patches.count, 0, 4 * inputs_);
      list_pixels(sum_pixels_.in(frame), 0, 1, patches.count, 0, sum_pitch_);
    }
    const Span groups = groups_[tile % groups_.parts()];
    for (ptrdiff_t group = groups.first; group < groups.end(); ++group) {
      const Span channels{group * kGroupChannels,
                          std::min<ptrdiff_t>(kGroupChannels, outputs_ - group * kGroupChannels)};
      Span panels{group * points() * divide_up<ptrdiff_t>(kGroupChannels, panel_channels_),
                  divide_up(channels.count, panel_channels_)};
      for (ptrdiff_t point = 0; point < points(); ++point, panels.first += panels.count) {
        product_.multiply({.input = transformed_.in(frame) + point * input_stride_,
                           .output = sums_.in(frame) + point * sum_stride_,
                           .input_pixels = input_pixels_.in(frame),
                           .output_pixels = sum_pixels_.in(frame),
                           .pixels = patches.count},
                          panels, channels.first);
      }
      for (ptrdiff_t i = 0; i < patches.count; ++i)
        transform_output(frame, patches.first + i, sums_.in(frame) + i * sum_pitch_, channels);
    }
  }

 private:
  ptrdiff_t points() const { return ptrdiff_t{kernel_.size + 2} * (kernel_.size + 2); }

  Target locate(int64_t patch) const {
    const int64_t row = patch / x_.count();
    return {.image = row / y_.count(), .rect = {y_.outputs(row % y_.count()), x_.outputs(patch % x_.count())}};
  }

  void transform_input(const Frame& frame, int64_t patch, byte* transformed) const {
    const Target place = locate(patch);
    const Picture picture = picture_of(frame, input_, place.image, y_.axis.input, x_.axis.input, input_.pitch());
    std::array<const byte*, 36> pixels;  // NOLINT(*-member-init)
    const byte** next = pixels.data();
    for (int i = 0; i < kernel_.size + 2; ++i) {
      const int64_t row = y_.axis.source(place.rect.rows.first, i);
      for (int j = 0; j < kernel_.size + 2; ++j) {
        const int64_t column = x_.axis.source(place.rect.columns.first, j);
        const bool inside = row >= 0 && row < y_.axis.input && column >= 0 && column < x_.axis.input;
        *next++ = inside ? picture.at(row, column) : reinterpret_cast<const byte*>(zeros_.data());
      }
    }
    kernel_.transform_input(pixels.data(), inputs_, transformed, input_stride_);
  }

  void transform_output(const Frame& frame, int64_t patch, const byte* sums, Span channels) const {
    Target target = locate(patch);
    const auto [rows, columns] = target.rect;
    if (target.rect.pixels() == 0) return;
    const Picture whole = picture_of(frame, output_, target.image, y_.axis.output, x_.axis.output, output_pitch_);
    target.picture = {whole.at(rows.first, columns.first) + 4 * channels.first, whole.row_stride, whole.pitch};
    target.channels = channels;
    const Block block{target.picture.data, static_cast<ptrdiff_t>(y_.axis.dilation * whole.row_stride),
                      static_cast<ptrdiff_t>(x_.axis.dilation * whole.pitch)};
    kernel_.transform_output(sums, sum_stride_, channels.count, block, static_cast<int>(rows.count),
                             static_cast<int>(columns.count), &bias_[channels.first], epilogue_.addend(frame, target),
                             epilogue_.finish());
    if (y_.axis.dilation * x_.axis.dilation == 1) {
      epilogue_.complete(frame, target);
      return;
    }
    for (ptrdiff_t i = 0; i < rows.count * columns.count && epilogue_.cycles() > 0; ++i) {
      target.rect = {{static_cast<ptrdiff_t>(rows.first + i / columns.count * y_.axis.dilation), 1},
                     {static_cast<ptrdiff_t>(columns.first + i % columns.count * x_.axis.dilation), 1}};
      target.picture.data = block.data + i / columns.count * block.row_stride + i % columns.count * block.column_stride;
      epilogue_.complete(frame, target);
    }
  }

  const WinogradKernel& kernel_;
  PatchAxis y_;
  PatchAxis x_;
  Partition batches_;
  Partition groups_;
  ptrdiff_t inputs_;
  ptrdiff_t outputs_;
  Operand input_;
  Operand output_;
  ptrdiff_t output_pitch_;
  std::vector<float> bias_;
  std::vector<float> zeros_;  // a pixel of padding
  Epilogue epilogue_;
  Product product_;
  ptrdiff_t panel_channels_ = 0;
  ptrdiff_t input_stride_ = 0;  // from one point to the next
  ptrdiff_t sum_stride_ = 0;
  ptrdiff_t sum_pitch_ = 0;
  Reserved<> transformed_;
  Reserved<> sums_;
  Reserved<ptrdiff_t> input_pixels_;
  Reserved<ptrdiff_t> sum_pixels_;
};

}  // namespace

bool add_winograd_step(Planner& planner, const Layer& layer) {
  const auto suits = [](const ir::WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  if (layer.arithmetic != Arithmetic::kFloat || layer.filter.groups > 1 || !suits(layer.y) || !suits(layer.x))
    return false;
  WinogradChoice best{.cycles = static_cast<double>(layer.pixels()) * layer.cycles_per_pixel(planner.kernels())};
  for (const WinogradKernel& kernel : planner.kernels().winograd) {
    const WinogradChoice choice = estimate(planner.machine(), layer, kernel);
    if (choice.cycles < best.cycles) best = choice;
  }
  if (best.kernel == nullptr) return false;
  const std::string kernel = fmt::format("winograd {}{}", best.kernel->size, suffix_for(layer.followers.links));
  planner.add(std::make_unique<WinogradStep>(planner, layer, best), kernel, layer.followers.nodes);
  return true;
}

}  // namespace tercel::cpu
