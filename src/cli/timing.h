// What the commands that time a model share.
#pragma once

#include <chrono>
#include <vector>

#include "tercel/model.h"

namespace tercel::cli {

// The same noise every time. A free batch axis is 1, and other free axes are refused.
std::vector<Tensor> noise_inputs(const Model& model);

template <class Body>
double milliseconds_of(const Body& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace tercel::cli
