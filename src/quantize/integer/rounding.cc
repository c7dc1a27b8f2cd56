#include "quantize/integer/rounding.h"

#include <cmath>

#include "graph/quantization.h"

namespace tercel::quantizer {
namespace {

constexpr int kLargestByte = 127;

// Rounds to even, as nearbyint does, in a form that is inlined for any CPU.
float nearest_whole(float number, float largest) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (std::min(largest, std::max(-largest, number)) + kNoFraction) - kNoFraction;
}

class Rounder {
 public:
  Rounder(const Network& network, std::size_t node, int bits, const Grid& input)
      : product_(network.nodes[node].product), input_(input), units_(bits == 8 ? 1 : 256) {
    const ir::Call call = network.call(node);
    weights_ = transpose(cast(ir::real_numbers(call.tensor(1), call.value(1)), DType::kFloat32), product_.order);

    bias_ = ir::real_bias(call, product_.outputs);
    const auto is_finite = [](float number) { return std::isfinite(number); };
    if (!std::ranges::all_of(weights_.values<float>(), is_finite) || !std::ranges::all_of(bias_, is_finite))
      invalid_model("{} has weights that are NaN or infinite, and cannot be quantized", describe(call.node()));
    integers_.resize(weights_.size());
    shifts_.resize(product_.outputs);
    for (int64_t output = 0; output < product_.outputs; ++output) scales_.push_back(scale_of(output));
  }

  void round_each(const Spread* spread) {
    for (int64_t output = 0, i = 0; output < product_.outputs; ++output) {
      for (int64_t c = product_.first_channel_of(output), end = c + product_.depth; c < end; ++c) {
        const float step = scales_[output] / units_ / input_.factor(c);
        float error = 0;
        for (const int64_t stop = i + product_.taps; i < stop; ++i) {
          const float whole = nearest_whole(weight(i) / step, kLargestByte * units_);
          integers_[i] = static_cast<std::int16_t>(whole);
          error += weight(i) - whole * step;
        }
        if (spread != nullptr) shifts_[output] += error * spread->mean(static_cast<int>(c));
      }
    }
  }

  void round_in_turn(const Moments& moments) {
    const int64_t width = product_.outputs / product_.groups;
    for (const Moments::Block& block : moments.blocks()) {
      for (int64_t first = 0; first < width; first += kTogether)
        round_block(moments, block, block.group * width + first, std::min(kTogether, width - first));
    }
  }

  RoundedWeights finish(bool correct_bias) {
    for (int64_t output = 0; output < product_.outputs && correct_bias; ++output)
      bias_[output] += static_cast<float>(shifts_[output]);
    RoundedWeights rounded{{}, scales_, bias_};
    const auto add_bytes = [&](const auto& part_of) {
      Tensor& bytes = rounded.bytes.emplace_back(DType::kInt8, weights_.shape());
      std::ranges::transform(integers_, bytes.values<std::int8_t>().begin(),
                             [&](int whole) { return static_cast<std::int8_t>(part_of(whole)); });
    };
    if (units_ > 1) add_bytes([](int whole) { return (whole + 128) >> 8; });
    add_bytes([](int whole) { return whole; });
    return rounded;
  }

 private:
  static constexpr int64_t kTogether = 32;  // outputs, whose sums fit in registers
  using Tile = std::array<float, kTogether>;

  float weight(int64_t index) const { return static_cast<const float*>(weights_.data())[index]; }

  float scale_of(int64_t output) const {
    constexpr float kLargestBias = 1 << 24;  // in units of the sum
    float largest = 0;
    for (int64_t c = 0, i = output * product_.columns(); c < product_.depth; ++c) {
      const float factor = input_.factor(product_.first_channel_of(output) + c);
      for (const int64_t stop = i + product_.taps; i < stop; ++i)
        largest = std::max(largest, std::abs(weight(i)) * factor);
    }
    return std::max({largest / kLargestByte, std::abs(bias_[output]) / input_.scale / kLargestBias, 1e-18F});
  }

  void round_block(const Moments& moments, const Moments::Block& block, int64_t first, int64_t count) {
    std::vector<Tile> errors(block.width);
    for (int64_t k = 0; k < block.width; ++k) {
      Tile owed{};
      const float* shares = block.row(k);
      for (int64_t j = 0; j < k; ++j) {
#pragma GCC unroll 32
        for (int64_t i = 0; i < kTogether; ++i) owed[i] += shares[j] * errors[j][i];
      }
      const float factor = input_.factor(product_.first_channel_of(first) + (block.first + k) / product_.taps);
      const double mean = moments.mean(block, k);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = (first + i) * product_.columns() + block.first + k;
        const float step = scales_[first + i] / factor;
        const float whole = nearest_whole((weight(index) + owed[i]) / step, kLargestByte);
        integers_[index] = static_cast<std::int16_t>(whole);
        errors[k][i] = weight(index) - whole * step;
        shifts_[first + i] += errors[k][i] * mean;
      }
    }
  }

  const Product& product_;
  const Grid& input_;
  float units_;  // in a step of the first byte
  Tensor weights_;
  std::vector<float> bias_;
  std::vector<float> scales_;
  std::vector<std::int16_t> integers_;
  std::vector<double> shifts_;  // of each output's mean
};

}  // namespace

void clip_weights(Network& network, const Demands& demands) {
  for (std::size_t n = 0; n < network.nodes.size(); ++n) {
    const std::optional<Clipping>& clipping = demands.nodes[n].weights;
    if (!clipping || network.nodes[n].role != Role::kProduct) continue;
    const ir::ValueId id = network.graph.nodes[n].inputs[1];
    Tensor weights = copy_of(ir::real_numbers(network.call(n).tensor(1), network.graph[id]));
    Range range = clipping->range;
    if (clipping->percentiles) {
      std::vector<float> sorted = to_vector<float>(weights);
      for (float* bound : {&range.low, &range.high}) {
        const auto nth = sorted.begin() + std::llround(*bound / 100.0 * static_cast<double>(sorted.size() - 1));
        std::ranges::nth_element(sorted, nth);
        *bound = *nth;
      }
    }
    for (float& weight : weights.values<float>()) weight = std::min(std::max(weight, range.low), range.high);
    for (ir::Graph* graph : {&network.graph, &network.sized})
      (*graph)[id] = {.name = (*graph)[id].name, .typed = true, .shape = weights.shape(), .constant = weights};
  }
}

RoundedWeights round_weights(const Network& network, std::size_t node, const LayerOptions& options, int bits,
                             const Grid& input, const Calibration& calibration) {
  Rounder rounder(network, node, bits, input);
  const auto moments = calibration.moments.find(node);
  if (bits == 8 && moments != calibration.moments.end()) {
    rounder.round_in_turn(moments->second);
  } else {
    // Each output of a ConvTranspose sees only some of the taps.
    const ir::ValueId data = network.nodes[node].operands[0];
    const bool has_means = network.values[data].axis == network.nodes[node].product.input_axis &&
                           !network.graph.nodes[node].is("ConvTranspose");
    rounder.round_each(has_means ? &calibration.spreads.at(data) : nullptr);
  }
  return rounder.finish(options.correct_bias);
}

}  // namespace tercel::quantizer
