#include "image/canvas.h"

#include <stb/stb_easy_font.h>

#include <algorithm>
#include <cmath>

#include "image/pixels.h"

namespace tercel {
namespace {

// The nearest edge between pixels, from 0 to `length`. NaN gives 0.
int clipped_edge(float position, int length) {
  return position > 0 ? static_cast<int>(std::min<double>(std::round(position), length)) : 0;
}

// What the font has, and no more than fits any picture.
std::string drawable(std::string_view text) {
  constexpr std::size_t kMostCharacters = 100;
  std::string plain;
  for (const unsigned char byte : text) {
    const bool continues = (byte & 0xC0) == 0x80;  // a character of UTF-8
    if (!continues && plain.size() < kMostCharacters)
      plain += byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '?';
  }
  return plain;
}

}  // namespace

Image Canvas::picture() const { return own_picture(pixels_); }

void Canvas::fill(const Box& box, Rgb color) {
  const int left = clipped_edge(box.x0, size_.width);
  const int right = clipped_edge(box.x1, size_.width);
  for (int y = clipped_edge(box.y0, size_.height), bottom = clipped_edge(box.y1, size_.height); y < bottom; ++y) {
    for (int x = left; x < right; ++x) blend(x, y, color, 256);
  }
}

void Canvas::line(const Box& ends, float width, Rgb color) {
  const float dx = ends.x1 - ends.x0;
  const float dy = ends.y1 - ends.y0;
  const float reach = width / 2 + 1;
  const float squared = std::max(dx * dx + dy * dy, 1e-6F);
  if (!std::isfinite(squared)) return;
  const int bottom = clipped_edge(std::max(ends.y0, ends.y1) + reach, size_.height);
  for (int row = clipped_edge(std::min(ends.y0, ends.y1) - reach, size_.height); row < bottom; ++row) {
    const float y = static_cast<float>(row) + 0.5F - ends.y0;
    // Only the stretch of the line that is within reach of this row counts.
    const auto x_at = [&](float down, float flat) {
      return ends.x0 + dx * (dy == 0 ? flat : std::clamp(down / dy, 0.F, 1.F));
    };
    const auto [left, right] = std::minmax({x_at(y - reach, 0), x_at(y + reach, 1)});
    for (int column = clipped_edge(left - reach, size_.width), end = clipped_edge(right + reach, size_.width);
         column < end; ++column) {
      const float x = static_cast<float>(column) + 0.5F - ends.x0;
      const float along = std::clamp((x * dx + y * dy) / squared, 0.F, 1.F);
      const float covered = reach - 0.5F - std::hypot(x - along * dx, y - along * dy);
      if (covered > 0) blend(column, row, color, static_cast<int>(256 * std::min(covered, 1.F)));
    }
  }
}

float Canvas::text_width(std::string_view text) {
  return static_cast<float>(stb_easy_font_width(drawable(text).data()));
}

void Canvas::text(float x, float y, std::string_view text, float scale, Rgb color) {
  struct Corner {
    float x;
    float y;
    float depth;
    std::uint32_t color;
  };
  std::string plain = drawable(text);
  constexpr std::size_t kMostStrokes = 16;  // of a character
  std::vector<std::array<Corner, 4>> strokes(kMostStrokes * plain.size());
  strokes.resize(stb_easy_font_print(0, 0, plain.data(), nullptr, strokes.data(),
                                     static_cast<int>(std::span(strokes).size_bytes())));
  for (const auto& corners : strokes) {
    fill({x + corners[0].x * scale, y + corners[0].y * scale, x + corners[2].x * scale, y + corners[2].y * scale},
         color);
  }
}

}  // namespace tercel
