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
int64_t patches_per_phase(const ir::WindowAxis& axis, int size) {
  return divide_up<int64_t>(divide_up(axis.output, axis.dilation), size);
}
int64_t patch_count(const ir::WindowAxis& axis, int size) {
  return patches_per_phase(axis, size) * std::min(axis.dilation, axis.output);
}

struct PatchAxis {
  ir::WindowAxis axis;
  std::vector<Span> patches;  // the output positions of each, which are `dilation` apart. There may be none.

  PatchAxis(const ir::WindowAxis& window, int size) : axis(window) {
    const int64_t per_phase = patches_per_phase(axis, size);
    for (int64_t patch = 0; patch < patch_count(axis, size); ++patch) {
      const int64_t first = patch % per_phase * size * axis.dilation + patch / per_phase;
      patches.push_back({static_cast<ptrdiff_t>(first),
                         static_cast<ptrdiff_t>(std::min<int64_t>(
                             divide_up(std::max<int64_t>(axis.output - first, 0), axis.dilation), size))});
    }
  }
};

struct WinogradChoice {
  const WinogradKernel* kernel = nullptr;
  Partition batches;
  double cycles = 0;
};

// The bytes of one patch at one point.
ptrdiff_t input_pitch_for(const Kernels& kernels, const Layer& layer, const WinogradKernel& kernel) {
  return 4 * round_up<ptrdiff_t>(divide_up<int64_t>(layer.input_channels(), elements_per_lane(kernel.arithmetic)),
                                 kernels.lanes);
}

WinogradChoice estimate(const Machine& machine, const Layer& layer, const WinogradKernel& kernel) {
  const MultiplyKernel& multiply = machine.kernels.multiply(kernel.arithmetic);
  const int per_lane = elements_per_lane(kernel.arithmetic);
  const int64_t points = int64_t{kernel.size + 2} * (kernel.size + 2);
  const int64_t patches = layer.images * patch_count(layer.y, kernel.size) * patch_count(layer.x, kernel.size);
  const int64_t taps = divide_up<int64_t>(layer.input_channels(), per_lane);
  const int64_t input_lanes = input_pitch_for(machine.kernels, layer, kernel) / 4;
  const int64_t outputs = round_up<int64_t>(layer.filter.outputs(), machine.kernels.lanes);
  const int64_t weight_bytes = 4 * points * taps * outputs;

  // Each batch reads all the weights, so a batch grows past the cache if they do.
  const int64_t fitting =
      machine.level2_bytes / 2 / (4 * points * (input_lanes + std::min<int64_t>(outputs, kGroupChannels)));
  const int64_t least = weight_bytes > 2 * machine.level2_bytes   ? 64
                        : weight_bytes > machine.level2_bytes / 4 ? 24
                                                                  : 12;
  int64_t batches = divide_up(patches, std::clamp<int64_t>(fitting, least, 96));
  if (outputs < int64_t{2} * kGroupChannels || batches > 1)
    batches = std::min(round_up<int64_t>(batches, machine.threads), divide_up<int64_t>(patches, multiply.rows));
  const Partition partition(patches, batches, multiply.rows);

  constexpr double kCyclesPerWeightByte = 0.2;
  const double multiplying =
      static_cast<double>(std::max<int64_t>(patches, 4) * points) *
      choose_form(machine.kernels, kernel.arithmetic, layer.filter.outputs(), 1, (taps + 4) * per_lane).cycles;
  const double streaming = kCyclesPerWeightByte * static_cast<double>(weight_bytes);
  const double transforming =

      static_cast<double>(patches * points * (input_lanes + outputs)) * 3.5 / machine.kernels.lanes +
      200.0 * static_cast<double>(patches);
  return {&kernel, partition, std::max(multiplying, streaming) + std::min(multiplying, streaming) / 2 + transforming};
}

class WinogradStep final : public Step {
 public:
  WinogradStep(Planner& planner, const Layer& layer, const WinogradChoice& choice, const WinogradBias& bias)
      : kernel_(*choice.kernel),
        y_{layer.y, kernel_.size},
        x_{layer.x, kernel_.size},
        batches_(choice.batches),
        inputs_(layer.input_channels()),
        outputs_(layer.filter.outputs()),
        input_(planner.use(layer.input)),
        output_(planner.use(layer.followers.output)),
        output_pitch_(pitch_of(planner, layer.followers.output)),
        output_size_(layer.output_size),
        bias_(bias.bits),
        multipliers_(layer.filter.product.multiplier),
        padding_(inputs_ * layer.input_size(), static_cast<byte>(layer.filter.input_zero_point)),
        epilogue_(planner, layer, {kernel_.size, kernel_.size, kGroupChannels, true}, scratch_) {
    const Kernels& kernels = planner.kernels();
    planner.may_overwrite(epilogue_.addend_value(), layer.followers.output);
    const auto pack = [&](Shelf& shelf) {
      return pack_winograd(kernels, shelf, layer.filter, kernel_, kGroupChannels);
    };
    product_ = Product(kernels, planner.use_weights({layer.filter, {-kernel_.size}}, pack), {0, 0, 4});
    panel_channels_ = kernels.panel_lanes(kernel_.arithmetic);
    bias_.resize(round_up<int64_t>(outputs_, kGroupChannels));
    multipliers_.resize(bias_.size());
    for (int64_t i = 0, side = kernel_.size + 2; i < side * side; ++i)
      offsets_[i] = (i / side * layer.y.dilation * layer.x.input + i % side * layer.x.dilation) * input_.pitch();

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
    input_pitch_ = input_pitch_for(kernels, layer, kernel_);
    input_stride_ = odd_lines(patches * input_pitch_);
    sum_stride_ = odd_lines(patches * sum_pitch_);
    transformed_ = scratch_.reserve(points() * input_stride_);
    sums_ = scratch_.reserve(points() * sum_stride_);
    input_pixels_ = scratch_.reserve<ptrdiff_t>(patches + kPixelSlack);
    sum_pixels_ = scratch_.reserve<ptrdiff_t>(patches + kPixelSlack);
  }

  void run(int64_t tile, const Frame& frame) const override {
    const int64_t batch = tile / groups_.parts();
    const Span patches = batches_[batch];
    if (!frame.scratch.holds(this, batch)) {
      for_each_patch(patches, [&](ptrdiff_t i, const Target& place) {
        transform_input(frame, place, transformed_.in(frame) + i * input_pitch_);
      });
      list_pixels(input_pixels_.in(frame), 0, 1, patches.count, 0, input_pitch_);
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
                           .pixels = patches.count,

                           .finish = {.kind = Finish::Kind::kSums}},
                          panels, channels.first);
      }
      // Followers are run on a whole row of patches at once.
      Target pending;
      for_each_patch(patches, [&](ptrdiff_t i, const Target& place) {
        const Target target = locate_output(frame, place, channels);
        if (target.rect.pixels() == 0) return;
        transform_output(frame, sums_.in(frame) + i * sum_pitch_, target);
        const Span& columns = pending.rect.columns;
        if (epilogue_.is_apart()) {
          epilogue_.complete(frame, target);
        } else if (columns.count > 0 &&
                   target.rect.columns.first == columns.first + columns.count * target.column_step) {
          pending.rect.columns.count += target.rect.columns.count;
        } else {
          epilogue_.complete(frame, std::exchange(pending, target));
        }
      });
      epilogue_.complete(frame, pending);
    }
  }

 private:
  ptrdiff_t points() const { return ptrdiff_t{kernel_.size + 2} * (kernel_.size + 2); }

  // Calls `body(index, place)`.
  template <class Body>
  void for_each_patch(Span patches, const Body& body) const {
    const int64_t line = patches.first / std::ssize(x_.patches);
    int64_t image = line / std::ssize(y_.patches);
    auto row = y_.patches.begin() + line % std::ssize(y_.patches);
    auto column = x_.patches.begin() + patches.first % std::ssize(x_.patches);
    for (ptrdiff_t i = 0; i < patches.count; ++i) {
      body(i, Target{.image = image, .rect = {*row, *column}});
      if (++column != x_.patches.end()) continue;
      column = x_.patches.begin();
      if (++row != y_.patches.end()) continue;
      row = y_.patches.begin();
      ++image;
    }
  }

  void transform_input(const Frame& frame, const Target& place, byte* transformed) const {
    const Picture picture = picture_of(frame, input_, place.image, y_.axis.input, x_.axis.input, input_.pitch());
    std::array<const byte*, 36> pixels;  // NOLINT(*-member-init)
    const int side = kernel_.size + 2;
    const ir::WindowAxis& y = y_.axis;
    const ir::WindowAxis& x = x_.axis;
    const int64_t top = y.source(place.rect.rows.first, 0);
    const int64_t left = x.source(place.rect.columns.first, 0);
    const byte* corner = picture.at(top, left);
    std::ranges::transform(offsets_, pixels.begin(), [&](ptrdiff_t offset) { return corner + offset; });
    for (int i = 0; i < side && (top < 0 || top + (side - 1) * y.dilation >= y.input); ++i) {
      if (const int64_t row = top + i * y.dilation; row < 0 || row >= y.input)
        std::fill_n(&pixels[i * side], side, padding_.data());
    }
    for (int j = 0; j < side && (left < 0 || left + (side - 1) * x.dilation >= x.input); ++j) {
      const int64_t column = left + j * x.dilation;
      for (int i = 0; i < side && (column < 0 || column >= x.input); ++i) pixels[i * side + j] = padding_.data();
    }
    kernel_.transform_input(pixels.data(), inputs_, transformed, input_stride_);
  }

  Target locate_output(const Frame& frame, Target target, Span channels) const {
    target.picture = picture_of(frame, output_, target.image, y_.axis.output, x_.axis.output, output_pitch_);
    target.picture.data =
        target.picture.at(target.rect.rows.first, target.rect.columns.first) + channels.first * output_size_;
    target.row_step = y_.axis.dilation;
    target.column_step = x_.axis.dilation;
    target.picture.row_stride *= target.row_step;
    target.picture.pitch *= target.column_step;
    target.channels = channels;
    return target;
  }

  void transform_output(const Frame& frame, const byte* sums, const Target& target) const {
    const Picture picture = epilogue_.results_for(frame, target.picture);
    kernel_.transform_output(sums, sum_stride_,
                             {.output = {picture.data, picture.row_stride, picture.pitch},
                              .rows = static_cast<int>(target.rect.rows.count),
                              .columns = static_cast<int>(target.rect.columns.count),
                              .channels = target.channels.count,
                              .bias = reinterpret_cast<const byte*>(&bias_[target.channels.first]),
                              .multipliers = &multipliers_[target.channels.first],
                              .addend = epilogue_.addend(frame, target),
                              .finish = epilogue_.finish(target)});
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
  ptrdiff_t output_size_;
  std::vector<std::int32_t> bias_;
  std::vector<float> multipliers_;
  std::vector<byte> padding_;            // one pixel
  std::array<ptrdiff_t, 36> offsets_{};  // of a patch's pixels

  Epilogue epilogue_;
  Product product_;
  ptrdiff_t panel_channels_ = 0;
  ptrdiff_t input_pitch_ = 0;
  ptrdiff_t input_stride_ = 0;  // from one point to the next
  ptrdiff_t sum_stride_ = 0;
  ptrdiff_t sum_pitch_ = 0;
  Reserved<> transformed_;
  Reserved<> sums_;
  Reserved<ptrdiff_t> input_pixels_;
  Reserved<ptrdiff_t> sum_pixels_;
};

// The fastest first.
std::vector<WinogradChoice> winograd_choices(const Machine& machine, const Layer& layer) {
  const auto suits = [](const ir::WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1; };
  std::vector<WinogradChoice> choices;
  if (layer.filter.groups > 1 || layer.finish.kind == Finish::Kind::kSums || !suits(layer.y) || !suits(layer.x))
    return choices;
  for (const WinogradKernel& kernel : machine.kernels.winograd) {
    if (kernel.size > 0 && in_integers(kernel.arithmetic) == in_integers(layer.arithmetic))
      choices.push_back(estimate(machine, layer, kernel));
  }
  std::ranges::sort(choices, {}, &WinogradChoice::cycles);
  return choices;
}

}  // namespace

double winograd_cycles(const Machine& machine, const Layer& layer) {
  const std::vector<WinogradChoice> choices = winograd_choices(machine, layer);
  return choices.empty() ? std::numeric_limits<double>::infinity() : choices[0].cycles;
}

bool add_winograd_step(Planner& planner, const Layer& layer) {
  std::optional<WinogradBias> bias;
  for (const WinogradChoice& choice : winograd_choices(planner.machine(), layer)) {
    if (choice.cycles >= static_cast<double>(layer.pixels()) * layer.cycles_per_pixel(planner.kernels())) break;
    if (!bias) bias = winograd_bias(planner.kernels(), layer.filter);
    if (!bias || bias->largest_sum >= choice.kernel->sum_limit()) continue;
    const std::string kernel = fmt::format("winograd {}{}", choice.kernel->size, suffix_for(layer.followers.links));
    planner.add(std::make_unique<WinogradStep>(planner, layer, choice, *bias), kernel, layer.followers.nodes);
    return true;
  }
  return false;
}

}  // namespace tercel::cpu
