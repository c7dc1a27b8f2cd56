#include "base/tensor.h"
#include "harness.h"

namespace tercel::fuzz {

void consume(std::string_view file) { cast(Tensor::open(scratch_file("array.npy", file)), DType::kFloat32); }

// Puts one more length in front of the shape, in place of the spaces that end the header.
void mutate(std::string& file, Random& random) {
  const std::size_t shape = file.find('(');
  const std::size_t end = file.find('\n');
  const std::string length = std::to_string(awkward_number(random)) + ",";
  if (end == std::string::npos || shape >= end || end - shape <= length.size()) return;
  file.erase(end - length.size(), length.size()).insert(shape + 1, length);
}

}  // namespace tercel::fuzz
