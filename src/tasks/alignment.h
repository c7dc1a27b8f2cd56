// Turning and scaling a face, so that its five landmarks lie where an embedder saw them in training.
#pragma once

#include <span>
#include <string_view>

#include "tercel/results.h"

namespace tercel::tasks {

// An RGB picture of `size`, black where `image` does not reach. `decoder` is "arcface" or "sphereface".
Image aligned_face(const Image& image, std::span<const Keypoint> landmarks, Size size, std::string_view decoder);

}  // namespace tercel::tasks
