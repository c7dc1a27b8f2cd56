// BMP, by stb.
#include <algorithm>
#include <cstdlib>
#include <memory>

#include "base/memory.h"
#include "image/decoders.h"
#include "image/pixels.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_NO_FAILURE_STRINGS
#define STBI_ASSERT(condition) static_cast<void>(0)
#include <stb/stb_image.h>

namespace tercel {
namespace {

// stb takes zeros for whatever lies past the end. Reading through callbacks shows when it asks for that.
struct BmpSource {
  FileBytes unread;
  bool overrun = false;

  static int read(void* self, char* target, int count) {
    auto& source = *static_cast<BmpSource*>(self);
    const std::size_t available = std::min<std::size_t>(count, source.unread.size());
    source.overrun = source.overrun || available == 0;
    std::copy_n(source.unread.begin(), available, target);
    source.unread = source.unread.subspan(available);
    return static_cast<int>(available);
  }
  static void skip(void* self, int count) {
    FileBytes& unread = static_cast<BmpSource*>(self)->unread;
    unread = unread.subspan(std::min<std::size_t>(count, unread.size()));
  }
  static int at_end(void* self) { return static_cast<BmpSource*>(self)->unread.empty() ? 1 : 0; }
};
constexpr stbi_io_callbacks kBmpCallbacks = {BmpSource::read, BmpSource::skip, BmpSource::at_end};

[[noreturn]] void unreadable_bmp() {
  invalid_argument("this BMP file is damaged, or compressed; save it uncompressed, or as a PNG");
}

}  // namespace

DecodedPicture decode_bmp(FileBytes file) {
  int width = 0;
  int height = 0;  // negative if the top row comes first
  int channels = 0;
  BmpSource source{file};
  const bool known = stbi_info_from_callbacks(&kBmpCallbacks, &source, &width, &height, &channels) != 0;
  if (source.overrun) damaged_picture("BMP", kEndsEarly);
  if (!known) unreadable_bmp();
  const std::int64_t rows = std::abs(std::int64_t{height});
  check_picture_size(width, rows);
  const std::uint64_t count = width * rows;
  if (count / 8 > file.size()) damaged_picture("BMP", kEndsEarly);
  check_memory(count * channels, "the picture");

  source = {file};
  const std::shared_ptr<void> pixels(
      stbi_load_from_callbacks(&kBmpCallbacks, &source, &width, &height, nullptr, channels), stbi_image_free);
  if (source.overrun) damaged_picture("BMP", kEndsEarly);
  if (!pixels) unreadable_bmp();
  return {Tensor(DType::kUint8, {height, width, channels}, pixels), {}};
}

}  // namespace tercel
