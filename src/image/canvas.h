// Drawing on a copy of a picture. Whatever lies outside it is clipped.
#pragma once

#include <array>
#include <string_view>

#include "tercel/image.h"

namespace tercel {

using Rgb = std::array<std::uint8_t, 3>;

class Canvas {
 public:
  explicit Canvas(const Image& image) : pixels_(image.to_array()), size_(image.size()) {}

  Size size() const { return size_; }
  Image picture() const;

  // `strength` is from 0 to 256. The pixel must be inside.
  void blend(int x, int y, Rgb color, int strength) {
    std::uint8_t* pixel = static_cast<std::uint8_t*>(pixels_.data()) + 3 * (std::ptrdiff_t{y} * size_.width + x);
    for (int c = 0; c < 3; ++c) pixel[c] = (pixel[c] * (256 - strength) + color[c] * strength) >> 8;
  }
  void fill(const Box& box, Rgb color);
  // From (x0, y0) to (x1, y1), with round ends and smooth edges.
  void line(const Box& ends, float width, Rgb color);

  // Text is drawn in squares of `scale` pixels. Characters that are not ASCII become "?".
  static constexpr float kTextHeight = 10;
  static float text_width(std::string_view text);
  void text(float x, float y, std::string_view text, float scale, Rgb color);

 private:
  Tensor pixels_;
  Size size_;
};

}  // namespace tercel
