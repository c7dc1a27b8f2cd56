#include "quantize/noise.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tercel::quantizer {

int axis_of_meaning(const TensorInfo& tensor, const Shape& actual) {
  constexpr int64_t kFewest = 8;  // numbers in a channel, for its variance to mean something
  if (tensor.shape.size() != actual.size()) return kNoAxis;
  int axis = tensor.layout == "NCHW" ? 1 : tensor.layout == "NHWC" ? 3 : kNoAxis;
  for (int i = 0; i < rank_of(actual) && tensor.layout.empty(); ++i) {
    if (tensor.shape[i] > 1 && (axis == kNoAxis || actual[i] <= actual[axis])) axis = i;
  }
  return axis != kNoAxis && tensor.shape[axis] > 1 && element_count(actual) >= kFewest * actual[axis] ? axis : kNoAxis;
}

double decibels(double noise_ratio) { return -10 * std::log10(noise_ratio); }

void Noise::add(const Tensor& exact, const Tensor& noisy) {
  const int64_t run =
      axis_ == kNoAxis ? element_count(exact.shape()) : element_count(exact.shape(), axis_ + 1, rank_of(exact.shape()));
  channels_.resize(axis_ == kNoAxis ? 1 : exact.shape()[axis_]);
  const float* a = exact.values<float>().data();
  const float* b = noisy.values<float>().data();
  for (const float* const end = a + exact.size(); a != end;) {
    for (Channel& total : channels_) {
      Channel channel = total;
      for (const float* const stop = a + run; a != stop; ++a, ++b) {
        const bool finite = std::isfinite(*a);
        const double signal = finite ? *a : 0;
        double error = std::abs(static_cast<double>(*a) - *b);
        if (std::isnan(error)) {
          const bool same = *a == *b || (std::isnan(*a) && std::isnan(*b));
          error = same ? 0 : std::numeric_limits<double>::infinity();
        }
        channel.sum += signal;
        channel.power += signal * signal;
        channel.noise += error * error;
        max_error_ = std::max(max_error_, error);
      }
      channel.count += static_cast<double>(run);
      total = channel;
    }
  }
}

void Noise::add(const Noise& other) {
  channels_.resize(std::max(channels_.size(), other.channels_.size()));
  for (std::size_t c = 0; c < other.channels_.size(); ++c) {
    channels_[c].count += other.channels_[c].count;
    channels_[c].sum += other.channels_[c].sum;
    channels_[c].power += other.channels_[c].power;
    channels_[c].noise += other.channels_[c].noise;
  }
  max_error_ = std::max(max_error_, other.max_error_);
}

double Noise::ratio() const {
  if (channels_.empty()) return std::numeric_limits<double>::quiet_NaN();
  Channel all;
  for (const Channel& channel : channels_) {
    all.power += channel.power;
    all.noise += channel.noise;
  }
  return all.noise == 0 ? 0 : all.noise / all.power;
}

double Noise::channel_ratio(const Noise& signal) const {
  if (channels_.empty() || channels_.size() != signal.channels_.size()) return ratio();
  // A channel that hardly varies is judged by its size, and by its neighbours.
  constexpr double kLeastOfPower = 1e-3;
  constexpr double kLeastOfMedian = 1e-2;
  std::vector<double> variances;
  for (const Channel& channel : signal.channels_) {
    const double power = channel.power / std::max(channel.count, 1.0);
    const double mean = channel.sum / std::max(channel.count, 1.0);
    variances.push_back(std::max(power - mean * mean, kLeastOfPower * power));
  }
  std::vector<double> sorted = variances;
  std::ranges::sort(sorted);
  double total = 0;
  for (std::size_t c = 0; c < channels_.size(); ++c) {
    if (channels_[c].noise == 0) continue;
    const double variance = std::max(variances[c], kLeastOfMedian * sorted[(sorted.size() - 1) / 2]);
    total += std::min(channels_[c].noise / channels_[c].count / variance, 1.0);  // a lost channel is lost once
  }
  return total / static_cast<double>(channels_.size());
}

}  // namespace tercel::quantizer
