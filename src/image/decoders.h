// From a picture file's bytes to its pixels, as they are stored.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "tercel/tensor.h"

namespace tercel {

using FileBytes = std::span<const std::uint8_t>;

struct DecodedPicture {
  Tensor pixels;     // uint8[height, width, channels]: gray, rgb or rgba
  std::string exif;  // from its TIFF header on; empty if there is none
};

// What precedes EXIF data in a JPEG file.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

DecodedPicture decode_jpeg(FileBytes file);
DecodedPicture decode_png(FileBytes file);
DecodedPicture decode_bmp(FileBytes file);

inline constexpr const char* kEndsEarly = "it ends before its picture does";

[[noreturn]] inline void damaged_picture(std::string_view format, std::string_view reason) {
  invalid_argument("this {} file is damaged or cut short ({}); get it again from its source", format, reason);
}

// Runs `calls` into a C library whose error handler jumps to `jump`, and says whether they ended. An exception could
// not pass through such a library everywhere. The jump skips destructors, so `calls` may own nothing.
template <class Calls>
bool ends_without_jump(std::jmp_buf& jump, const Calls& calls) {
  if (setjmp(jump) != 0) return false;
  calls();
  return true;
}

}  // namespace tercel
