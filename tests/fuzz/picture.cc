#include <cstring>

#include "harness.h"
#include "tercel/image.h"

namespace tercel::fuzz {

void consume(std::string_view file) {
  const Image image = Image::decode(as_bytes(file));
  if (std::int64_t{image.width()} * image.height() > 100'000) return;
  const auto length = static_cast<std::int64_t>(file.size());
  const TensorInfo input{
      "picture", {1, 1 + length % 7, 1 + length % 11, length % 2 == 0 ? 1 : 3}, DType::kUint8, "NHWC"};
  prepare(image, input, {.resize = static_cast<Fit>(length % 3)});
}

// Headers have numbers at any offset.
void mutate(std::string& file, Random& random) {
  const std::size_t size = std::size_t{1} << (random() % 3);
  const std::int64_t number = awkward_number(random);
  if (file.size() > size) std::memcpy(&file[random() % std::min<std::size_t>(file.size() - size, 256)], &number, size);
}

}  // namespace tercel::fuzz
