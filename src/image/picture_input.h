// A model's input, seen as a place for a picture.
#pragma once

#include "graph/preprocess.h"
#include "tercel/tensor.h"

namespace tercel {

struct PictureInput {
  // Refuses an input that cannot take one picture.
  explicit PictureInput(const TensorInfo& input);

  int channels = 0;
  int channel_axis = 0;
  int height_axis = 0;  // the width's follows it
  // Of one picture.
  Shape shape_for(Size size) const;
  bool channels_last() const { return channel_axis > height_axis; }
};

// What `input` stores in `channel` for a pixel value, before an integer type saturates it.
float stored_level(const TensorInfo& input, const Preprocess& preprocess, int channel, float pixel);

}  // namespace tercel
