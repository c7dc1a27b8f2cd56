// Sums over embeddings.
#pragma once

#include <span>

#include "tercel/learning.h"

namespace tercel::tasks {

float dot(std::span<const float> a, std::span<const float> b);
// A vector of zeros stays as it is, and one that is not finite is refused.
Embedding with_unit_length(Embedding vector);

}  // namespace tercel::tasks
