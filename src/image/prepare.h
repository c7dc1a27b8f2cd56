// `prepare`, with the choices that only the library makes.
#pragma once

#include "simd/isa.h"
#include "tercel/image.h"

namespace tercel {

struct PrepareOptions {
  int threads = 1;
  // Free axes are padded at their ends to a multiple of this.
  int multiple = 1;
  Isa isa = chosen_isa();
};

PreparedImage prepare_with(const Image& image, const TensorInfo& input, const Preprocess& preprocess,
                           const PrepareOptions& options);

}  // namespace tercel
