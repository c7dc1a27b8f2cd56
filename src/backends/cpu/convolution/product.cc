#include "backends/cpu/convolution/product.h"

#include <cstring>

#include "base/tensor.h"

namespace tercel::cpu {

namespace {

// Of a long panel. One slice stays in the cache while it is used, beside the next, which the kernel fetches.
constexpr ptrdiff_t kSliceBytes = 64 << 10;

}  // namespace

ptrdiff_t* list_pixels(ptrdiff_t* list, ptrdiff_t start, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t row_stride,
                       ptrdiff_t pitch) {
  for (ptrdiff_t row = 0; row < rows; ++row, start += row_stride) {
    for (ptrdiff_t column = 0, offset = start; column < columns; ++column, offset += pitch) *list++ = offset;
  }
  std::fill_n(list, kPixelSlack, list[-1]);
  return list;
}

Epilogue::Epilogue(Planner& planner, const Layer& layer, const Shapes& shapes, ScratchLayout& scratch)
    : finish_(layer.finish),
      rows_(layer.y.output),
      columns_(layer.x.output),
      size_(layer.result_size()),
      output_size_(layer.output_size),
      apart_pitch_(std::min<ptrdiff_t>(shapes.channels, layer.filter.outputs()) * size_),
      apart_row_stride_(shapes.columns * apart_pitch_) {
  if (is_apart()) apart_ = scratch.reserve(shapes.rows * apart_row_stride_);
  const Kernels& kernels = planner.kernels();
  const ir::Graph& graph = planner.graph();
  std::span<const Link> links = layer.followers.links;
  const auto take = [&](PointwiseKernel kernel) {
    return !links.empty() && links[0].kernel == kernel ? std::exchange(links, links.subspan(1)).data() : nullptr;
  };
  if (finish_.kind == Finish::Kind::kFloats) {
    const ir::ValueId other = links.empty() ? ir::kAbsent : links[0].other;
    const ir::ValueId output = layer.followers.output;
    if (shapes.in_output && !is_apart() && other != ir::kAbsent &&
        graph[other].size_bytes() == graph[output].size_bytes() &&
        pitch_of(planner, other) == pitch_of(planner, output) &&
        take(kernels.binary[static_cast<std::size_t>(Binary::kAdd)]) != nullptr) {
      addend_value_ = other;
      addend_ = planner.use(other);
    }
    if (const Link* clip = take(kernels.unary[static_cast<std::size_t>(Unary::kClip)])) {
      finish_.low = clip->parameters.function.alpha;
      finish_.high = clip->parameters.function.beta;
    } else if (!in_integers(layer.arithmetic)) {
      const int64_t channels = layer.filter.outputs();
      const ir::Value* slopes =
          links.empty() || links[0].other == ir::kAbsent || links[0].other_first ? nullptr : &graph[links[0].other];
      if (const Link* leaky = take(kernels.unary[static_cast<std::size_t>(Unary::kLeakyRelu)])) {
        slopes_.assign(channels, leaky->parameters.function.alpha);
      } else if (slopes != nullptr && slopes->constant && slopes->rank() > 0 &&
                 element_count(slopes->shape) == channels && slopes->shape.back() == channels &&
                 take(kernels.binary[static_cast<std::size_t>(Binary::kPRelu)]) != nullptr) {
        slopes_ = to_vector<float>(*slopes->constant);
      } else {
        finish_.hard_swish = take(kernels.unary[static_cast<std::size_t>(Unary::kHardSwish)]) != nullptr;
      }
      if (!slopes_.empty()) slopes_.resize(channels + kMaxPanelChannels);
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
  return addend_ ? frame[*addend_] + first_pixel(target) * (target.picture.pitch / target.column_step) +
                       target.channels.first * size_
                 : nullptr;
}

void Epilogue::complete(const Frame& frame, const Target& target) const {
  if (chain_.empty()) return;
  const Rect& rect = target.rect;
  const Picture results = results_for(frame, target.picture);
  const auto runs_on = [&](Picture picture) { return picture.row_stride == rect.columns.count * picture.pitch; };
  const bool whole = target.row_step * target.column_step == 1 && runs_on(target.picture) && runs_on(results) &&
                     (rect.columns.count == columns_ || !chain_.counts_pixels());
  const ptrdiff_t together = whole ? rect.rows.count : 1;
  for (ptrdiff_t row = 0; row < rect.rows.count; row += together) {
    chain_.run(frame, {results.at(row, 0), results.pitch, size_},
               {target.picture.at(row, 0), target.picture.pitch, output_size_},
               {first_pixel(target) + row * target.row_step * columns_, together * rect.columns.count}, target.channels,
               target.column_step);
  }
}

Product::Product(const Kernels& kernels, std::shared_ptr<const PackedWeights> weights,
                 const std::array<int64_t, 3>& steps)
    : kernel_(&kernels.multiply(weights->arithmetic, weights->form)),
      lanes_(kernels.lanes),
      saturates_(kernels.quads_saturate && weights->arithmetic == Arithmetic::kQuads),
      weights_(std::move(weights)) {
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
    if (arguments.finish.slopes != nullptr) arguments.finish.slopes += step;
    if (weights_->form == Form::kDepthwise) arguments.input += step * 4;
    arguments.weights = weights_->at(panel);
    arguments.taps = &taps_[panel.first_tap];
    arguments.tap_count = panel.tap_count;
    arguments.vectors = panel.vectors;
    arguments.channels = panel.channels;
    arguments.finish.shifted = panel.shifted;
    if (panel.wide) {
      multiply_wide(arguments, panel);
    } else if (weights_->form == Form::kDense && arguments.pixels > kernel_->rows &&
               ptrdiff_t{4} * lanes_ * panel.vectors * panel.tap_count > 2 * kSliceBytes) {
      multiply_in_slices(arguments);
    } else {
      kernel_->run(arguments);
    }
  }
}

void Product::multiply_in_slices(const MultiplyArguments& arguments) const {
  constexpr ptrdiff_t kBatch = 240;
  alignas(kAlignment) std::array<byte, 4 * kMaxPanelChannels * kBatch> sums;  // NOLINT(*-member-init)
  std::array<ptrdiff_t, kBatch + kPixelSlack> places;                         // NOLINT(*-member-init)
  const ptrdiff_t row_bytes = ptrdiff_t{4} * lanes_ * arguments.vectors;
  const Partition batches(arguments.pixels, divide_up(arguments.pixels, kBatch - kPixelSlack), kernel_->rows);
  const Partition slices(arguments.tap_count, divide_up(arguments.tap_count * row_bytes, kSliceBytes));
  for (int64_t batch = 0; batch < batches.parts(); ++batch) {
    // The kernel looks past the end of its lists only for a few pixels, and of several batches each has over a hundred.
    const Span pixels = batches[batch];
    list_pixels(places.data(), 0, 1, pixels.count, 0, row_bytes);
    for (ptrdiff_t slice = 0, first = 0; first < arguments.tap_count; ++slice) {
      ptrdiff_t end = std::max(slices[slice].end(), first + 1);
      while (saturates_ && arguments.taps[end] >= 0) ++end;  // to the end of a run
      MultiplyArguments part = arguments;
      part.input_pixels += pixels.first;
      part.output_pixels += pixels.first;
      part.pixels = pixels.count;
      part.weights += first * row_bytes;
      part.partial = first == 0 ? nullptr : sums.data();
      part.taps += first;
      part.tap_count = end - std::exchange(first, end);
      if (end < arguments.tap_count) {
        part.output = sums.data();
        part.output_pixels = places.data();
        part.addend = nullptr;
        part.channels = arguments.vectors * lanes_;
        part.finish = {.kind = Finish::Kind::kSums};
      }
      kernel_->run(part);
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
  const std::vector<int64_t>& exact_bias = weights_->exact.bias;
  std::array<double, kMaxPanelChannels> bias{};  // which hold the sums exactly, and which compilers vectorize
  std::copy_n(&exact_bias[panel.first_channel], panel.channels, bias.begin());
  const float* multiplier = &weights_->exact.multiplier[panel.first_channel];
  const bool rounds = finish.kind == Finish::Kind::kActivations;
  const float low = rounds ? static_cast<float>(finish.lowest - finish.zero_point) : finish.low;
  const float high = rounds ? static_cast<float>(finish.highest - finish.zero_point) : finish.high;
  const int channels = panel.channels;
  for (ptrdiff_t first = 0; first < arguments.pixels; first += kBatch, bare.input_pixels += kBatch) {
    bare.pixels = std::min(kBatch, arguments.pixels - first);
    kernel_->run(bare);
    for (ptrdiff_t pixel = 0; pixel < bare.pixels; ++pixel) {
      const ptrdiff_t place = arguments.output_pixels[first + pixel];
      std::array<float, kMaxPanelChannels> results{};
      if (arguments.addend != nullptr) std::memcpy(results.data(), arguments.addend + place, sizeof(float) * channels);
      for (int c = 0; c < channels; ++c)
        results[c] =
            ScalarMath::clip(static_cast<float>(sums[pixel][c] + bias[c]) * multiplier[c] + results[c], low, high);
      if (!rounds) {
        std::memcpy(arguments.output + place, results.data(), sizeof(float) * channels);
        continue;
      }
      // Adding 1.5 * 2^23 leaves the nearest whole number in the low bits.
      std::transform(results.begin(), results.begin() + channels, arguments.output + place,
                     [zero_point = finish.zero_point](float result) {
                       return static_cast<byte>(std::bit_cast<std::int32_t>(result + 0x1.8p23F) + zero_point);
                     });
    }
  }
}

}  // namespace tercel::cpu
