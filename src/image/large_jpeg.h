// A large JPEG picture, which is decoded only as finely as it is needed.
#pragma once

#include <array>
#include <mutex>
#include <optional>

#include "base/memory.h"
#include "image/pixels.h"

namespace tercel {

class LargeJpeg {
 public:
  // What to reduce a picture by when it is opened: 1, 2, 4 or 8. Opening must decode it, to refuse a damaged file, and
  // this is a forecast from the last picture that was used. It changes how soon a result comes, and never the result.
  static int likely_reduction(Size size);
  static bool is_large(Size size);

  // `first` is the upright picture, reduced by `reduction`.
  LargeJpeg(SharedBytes file, int orientation, int reduction, const Image& first);

  // The upright picture at 1 / `reduction` of its size, rounded up.
  Image reduced(int reduction);
  int orientation() const { return orientation_; }

 private:
  SharedBytes file_;
  int orientation_;
  std::mutex mutex_;
  std::array<std::optional<Image>, 4> levels_;
};

struct DecodedPart {
  Image image;
  // Position (x, y) of what was asked for is (x0 + x / reduction, y0 + y / reduction) in `image`.
  int reduction = 1;
  double x0 = 0;
  double y0 = 0;
};

// The pixels of a part of a LargeJpeg, for a use that shrinks it by at least `shrinking`.
DecodedPart decoded_part(const Image& image, double shrinking);

}  // namespace tercel
