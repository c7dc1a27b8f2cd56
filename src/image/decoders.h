// From a picture file's bytes to its pixels, as they are stored.
#pragma once

#include <csetjmp>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "tercel/preprocess.h"
#include "tercel/tensor.h"

namespace tercel {

using FileBytes = std::span<const std::uint8_t>;

struct DecodedPicture {
  Tensor pixels;     // uint8[height, width, channels]: gray, rgb or rgba
  std::string exif;  // from its TIFF header on; empty if there is none
  Size size;         // of a JPEG picture, before it was reduced
  int reduction = 1;
};

// What precedes EXIF data in a JPEG file.
inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

// `reduction_for` says what to divide the size by: 1, 2, 4 or 8.
DecodedPicture decode_jpeg(FileBytes file, const std::function<int(Size)>& reduction_for);
DecodedPicture decode_png(FileBytes file);
DecodedPicture decode_bmp(FileBytes file);

// For an EXIF orientation: whether the upright picture's x and y run against the order in which they are stored.
inline std::pair<bool, bool> reversed_axes(int orientation) {
  const int turn = (orientation - 1) % 4;
  return {turn == 1 || turn == 2, turn >= 2};
}
Tensor turned_upright(const Tensor& stored, int orientation);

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
