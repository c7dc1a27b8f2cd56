#include "image/picture_input.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shape.h"
#include "graph/quantization.h"

namespace tercel {

PictureInput::PictureInput(const TensorInfo& input) {
  const auto refuse = [&](std::string_view reason) {
    invalid_argument("input '{}' is {}, which {}", input.name, describe(input.dtype, input.shape), reason);
  };
  const Shape& shape = input.shape;
  const int rank = rank_of(shape);
  const auto holds_channels = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  const bool plausible = (rank == 3 || rank == 4) && input.dtype != DType::kBool;
  const bool first = plausible && input.layout != "NHWC" && holds_channels(rank - 3);
  const bool last = plausible && input.layout != "NCHW" && holds_channels(rank - 1);
  if (!first && !last) refuse("is not a picture of 1 or 3 channels; give it an array");
  if (first && last) refuse("could have its channels first or last; give it an array");
  if (rank == 4 && shape[0] != 1 && shape[0] != kFreeAxis) {
    refuse("is not one picture; load the model with a shape whose batch is 1");
  }
  channel_axis = last ? rank - 1 : rank - 3;
  height_axis = last ? rank - 3 : rank - 2;
  channels = static_cast<int>(shape[channel_axis]);
  if (const auto& quantization = input.quantization) {
    const std::size_t scales = quantization->per_axis() && quantization->axis == channel_axis ? channels : 1;
    if (quantization->scale.size() != scales || quantization->zero_point.size() != scales) {
      refuse("needs one scale and zero point, or one for each channel, to take a picture");
    }
  }
}

Shape PictureInput::shape_for(Size size) const {
  Shape shape(std::max(channel_axis, height_axis + 1) + 1, 1);
  shape[channel_axis] = channels;
  shape[height_axis] = size.height;
  shape[height_axis + 1] = size.width;
  return shape;
}

float stored_level(const TensorInfo& input, const Preprocess& preprocess, int channel, float pixel) {
  const float real = (pixel - preprocess.mean[channel]) / preprocess.std[channel];
  const bool plain = preprocess.mean == Preprocess().mean && preprocess.std == Preprocess().std;
  if (is_float(input.dtype)) return real;
  if (!input.quantization || (plain && input.dtype == DType::kUint8)) return std::nearbyint(real);
  return std::nearbyint(real * (1 / ir::scale_at(*input.quantization, channel))) +
         static_cast<float>(ir::zero_point_at(*input.quantization, channel));
}

}  // namespace tercel
