// Weights that a model keeps in other files.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "base/tensor.h"

namespace tercel::onnx {

class ExternalData {
 public:
  // `model` is empty for a model that came as bytes.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  // `entries` are the tensor's "location", "offset" and "length".
  Tensor read(const std::map<std::string_view, std::string_view>& entries, DType dtype, const Shape& shape);

 private:
  std::filesystem::path resolve(std::string_view location) const;

  std::filesystem::path model_;
  std::map<std::filesystem::path, SharedBytes> files_;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace tercel::onnx
