// A .npy file that is read a part at a time.
#pragma once

#include <filesystem>

#include "base/file.h"
#include "base/shape.h"

namespace tercel {

// Errors do not name the path.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);

  const Shape& shape() const { return shape_; }
  Tensor read() const;
  // The indices [first, first + count) of the first axis.
  Tensor read(int64_t first, int64_t count) const;

 private:
  Tensor elements(int64_t first, const Shape& shape) const;

  InputFile file_;
  std::uint64_t start_ = 0;
  DType dtype_ = DType::kFloat32;
  Shape shape_;
  bool big_endian_ = false;
  std::optional<Tensor> whole_;  // of a column-major file, whose parts lie all over it
};

}  // namespace tercel
