// The difference between two versions of a tensor, summed over samples.
#pragma once

#include <vector>

#include "base/shape.h"
#include "tercel/tensor.h"

namespace tercel::quantizer {

inline constexpr int kNoAxis = -1;

// The axis whose entries may mean different things, such as boxes and scores: the channels where the layout shows
// them, or else the shortest. `actual` is the shape in a run. A plain list of numbers has none.
int axis_of_meaning(const TensorInfo& tensor, const Shape& actual);

double decibels(double noise_ratio);

class Noise {
 public:
  explicit Noise(int axis = kNoAxis) : axis_(axis) {}

  // Both are float32 and of one size.
  void add(const Tensor& exact, const Tensor& noisy);
  void add(const Noise& other);

  // The noise over the power.
  double ratio() const;
  // The mean, over channels, of the noise over the channel's variance in `signal`.
  double channel_ratio(const Noise& signal) const;
  double max_error() const { return max_error_; }

 private:
  struct Channel {
    double count = 0;
    double sum = 0;
    double power = 0;
    double noise = 0;
  };

  int axis_;
  std::vector<Channel> channels_;
  double max_error_ = 0;
};

}  // namespace tercel::quantizer
