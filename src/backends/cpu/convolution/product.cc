#include "backends/cpu/convolution/product.h"

#include <cstring>

namespace tercel::cpu {

ptrdiff_t* list_pixels(ptrdiff_t* list, ptrdiff_t start, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
                       ptrdiff_t pitch) {
  for (ptrdiff_t row = 0; row < rows; ++row, start += row_stride) {
    for (ptrdiff_t column = 0, offset = start; column < columns; ++column, offset += pitch) *list++ = offset;
  }
  std::fill_n(list, kPixelSlack, list[-1]);
  return list;
}

Epilogue::Epilogue(Planner& planner, const Layer& layer, bool in_output)
    : finish_(layer.finish), rows_(layer.y.output), columns_(layer.x.output), size_(layer.output_size()) {
  const Kernels& kernels = planner.kernels();
  const ir::Graph& graph = planner.graph();
  std::span<const Link> links = layer.followers.links;
  const auto take = [&](PointwiseKernel kernel) {
    return !links.empty() && links[0].kernel == kernel ? std::exchange(links, links.subspan(1)).data() : nullptr;
  };
  if (finish_.kind == Finish::Kind::kFloats) {
    const ir::ValueId other = links.empty() ? ir::kAbsent : links[0].other;
    const ir::ValueId output = layer.followers.output;
    if (in_output && other != ir::kAbsent && graph[other].size_bytes() == graph[output].size_bytes() &&
        pitch_of(planner, other) == pitch_of(planner, output) &&
        take(kernels.binary[static_cast<std::size_t>(Binary::kAdd)]) != nullptr) {
      addend_ = planner.use(other);
    }
    if (const Link* clip = take(kernels.unary[static_cast<std::size_t>(Unary::kClip)])) {
      finish_.low = clip->parameters.function.alpha;
      finish_.high = clip->parameters.function.beta;
    }
  } else if (const auto clamp = links.empty() || finish_.kind == Finish::Kind::kSums
                                    ? std::nullopt
                                    : byte_clamp_of(kernels, links[0])) {
    finish_.lowest = static_cast<int>(clamp->lowest);
    finish_.highest = static_cast<int>(clamp->highest);
    links = links.subspan(1);
  }
  chain_ = PixelChain(planner, links);
}

const byte* Epilogue::addend(const Frame& frame, const Target& target) const {
  return addend_ ? frame[*addend_] + first_pixel(target) * target.picture.pitch + target.channels.first * size_
                 : nullptr;
}

void Epilogue::complete(const Frame& frame, const Target& target) const {
  if (chain_.empty()) return;
  const Rect& rect = target.rect;
  const bool runs_on = rect.columns.count == columns_ && target.picture.row_stride == columns_ * target.picture.pitch;
  const ptrdiff_t together = runs_on ? rect.rows.count : 1;
  for (ptrdiff_t row = 0; row < rect.rows.count; row += together) {
    const Block block{target.picture.at(row, 0), target.picture.pitch, size_};
    chain_.run(frame, block, block, {first_pixel(target) + row * columns_, together * rect.columns.count},
               target.channels);
  }
}

Product::Product(const Kernels& kernels, std::shared_ptr<const PackedWeights> weights,
                 const std::array<int64_t, 3>& steps)
    : kernel_(&kernels.multiply(weights->arithmetic, weights->depthwise)), weights_(std::move(weights)) {
  taps_.reserve(weights_->taps.size() + 1);
  for (const Tap& tap : weights_->taps) {
    const int64_t offset = tap.row * steps[0] + tap.column * steps[1] + tap.channel * steps[2];
    if (offset != static_cast<std::int32_t>(offset))
      fail(ErrorKind::kLimit, "one window of its input spans more than 2 GB; use a smaller input");
    taps_.push_back(static_cast<std::int32_t>(tap.starts_run ? ~offset : offset));
  }
  taps_.push_back(-1);
}

void Product::multiply(MultiplyArguments arguments, Span panels, ptrdiff_t first_channel) const {
  const ptrdiff_t size = arguments.finish.kind == Finish::Kind::kActivations ? 1 : 4;
  for (const Panel& panel : std::span(weights_->panels).subspan(panels.first, panels.count)) {
    const ptrdiff_t step = panel.first_channel - std::exchange(first_channel, panel.first_channel);
    arguments.output += step * size;
    if (arguments.addend != nullptr) arguments.addend += step * size;
    if (weights_->depthwise) arguments.input += step * 4;
    arguments.weights = weights_->at(panel);
    arguments.taps = &taps_[panel.first_tap];
    arguments.tap_count = panel.tap_count;
    arguments.vectors = panel.vectors;
    arguments.channels = panel.channels;
    if (panel.wide) {
      multiply_wide(arguments, panel);
    } else {
      kernel_->run(arguments);
    }
  }
}

void Product::multiply_wide(const MultiplyArguments& arguments, const Panel& panel) const {
  constexpr ptrdiff_t kBatch = 24;
  std::array<std::array<std::int32_t, kMaxPanelChannels>, kBatch + kPixelSlack> sums;  // NOLINT(*-member-init)
  std::array<ptrdiff_t, kBatch + 2 * kPixelSlack> places{};
  list_pixels(places.data(), 0, 1, kBatch + kPixelSlack, 0, sizeof(sums[0]));
  MultiplyArguments bare = arguments;
  bare.output = reinterpret_cast<byte*>(sums.data());
  bare.output_pixels = places.data();
  bare.addend = nullptr;
  bare.finish = {.kind = Finish::Kind::kSums};
  const Finish& finish = arguments.finish;
  const int64_t* bias = &weights_->exact.bias[panel.first_channel];
  const float* multiplier = &weights_->exact.multiplier[panel.first_channel];
  for (ptrdiff_t first = 0; first < arguments.pixels; first += kBatch, bare.input_pixels += kBatch) {
    bare.pixels = std::min(kBatch, arguments.pixels - first);
    kernel_->run(bare);
    for (ptrdiff_t pixel = 0; pixel < bare.pixels; ++pixel) {
      const ptrdiff_t place = arguments.output_pixels[first + pixel];
      for (int c = 0; c < panel.channels; ++c) {
        float result = static_cast<float>(sums[pixel][c] + bias[c]) * multiplier[c];
        if (finish.kind == Finish::Kind::kActivations) {
          arguments.output[place + c] =
              static_cast<byte>(ir::round_and_saturate(result, finish.zero_point, {finish.lowest, finish.highest}));
          continue;
        }
        if (arguments.addend != nullptr) result += reinterpret_cast<const float*>(arguments.addend + place)[c];
        reinterpret_cast<float*>(arguments.output + place)[c] = ScalarMath::clip(result, finish.low, finish.high);
      }
    }
  }
}

}  // namespace tercel::cpu
