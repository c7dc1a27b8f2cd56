// Results, drawn on their picture.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/tensor.h"
#include "image/canvas.h"
#include "tercel/results.h"

namespace tercel {
namespace {

// Light enough for black text.
constexpr auto kPalette = std::to_array<Rgb>({{0, 230, 118},
                                              {255, 138, 101},
                                              {64, 196, 255},
                                              {255, 215, 64},
                                              {234, 128, 252},
                                              {24, 255, 255},
                                              {255, 128, 171},
                                              {198, 255, 0},
                                              {159, 168, 255},
                                              {255, 171, 64},
                                              {220, 220, 220}});
Rgb color_of(std::size_t index) { return kPalette[index % kPalette.size()]; }

// Between COCO's points.
constexpr auto kBones = std::to_array<std::array<std::size_t, 2>>({{0, 1},
                                                                   {0, 2},
                                                                   {1, 3},
                                                                   {2, 4},
                                                                   {5, 6},
                                                                   {5, 7},
                                                                   {7, 9},
                                                                   {6, 8},
                                                                   {8, 10},
                                                                   {5, 11},
                                                                   {6, 12},
                                                                   {11, 12},
                                                                   {11, 13},
                                                                   {13, 15},
                                                                   {12, 14},
                                                                   {14, 16},
                                                                   {3, 5},
                                                                   {4, 6}});

std::string caption(int id, const std::string& label, float number) {
  return fmt::format("{} {:.0f}%", label.empty() ? std::to_string(id) : label, 100 * number);
}

class Annotator {
 public:
  explicit Annotator(const Image& image)
      : canvas_(image),
        scale_(std::max(std::round(static_cast<float>(std::max(image.width(), image.height())) / 640), 1.F)) {}

  Image picture() const { return canvas_.picture(); }

  void operator()(const std::vector<Class>& classes) {
    for (const Class& found : classes) list(caption(found.id, found.label, found.score), color_of(0));
  }

  // The best is drawn last, and so on top.
  void operator()(const std::vector<Detection>& detections) {
    for (auto found = detections.rbegin(); found != detections.rend(); ++found) {
      const auto [x0, y0, x1, y1] = found->box;
      const Rgb color = color_of(found->id);
      for (const Box& side : {Box{x0, y0, x1, y0}, Box{x0, y1, x1, y1}, Box{x0, y0, x0, y1}, Box{x1, y0, x1, y1}}) {
        canvas_.fill({side.x0 - scale_, side.y0 - scale_, side.x1 + scale_, side.y1 + scale_}, color);
      }
      for (const Keypoint& point : found->keypoints) dot(point, color);
      tag(x0 - scale_, y0 - tag_height(), caption(found->id, found->label, found->score), color);
    }
  }

  void operator()(const std::vector<Pose>& poses) {
    for (std::size_t index = poses.size(); index-- > 0;) {
      const std::vector<Keypoint>& points = poses[index].keypoints;
      for (const auto [from, to] : kBones) {
        if (points.size() != 17 || !is_seen(points[from]) || !is_seen(points[to])) continue;
        canvas_.line({points[from].x, points[from].y, points[to].x, points[to].y}, 2.5F * scale_, color_of(index));
      }
      for (const Keypoint& point : points) dot(point, {255, 255, 255});
    }
  }

  // Class 0 is taken for the background, and left as it is.
  void operator()(const Segmentation& found) {
    const Shape& shape = found.mask.shape();
    const Box& box = found.box;
    const Size size = canvas_.size();
    const bool inside = shape.size() == 2 && box.x0 >= 0 && box.y0 >= 0 &&
                        box.x0 + static_cast<double>(shape[1]) <= size.width &&
                        box.y0 + static_cast<double>(shape[0]) <= size.height;
    if (!inside)
      invalid_argument("a mask of {} at ({}, {}) is not of this {}x{} picture", describe(shape), box.x0, box.y0,
                       size.width, size.height);
    const Tensor ids = cast(found.mask, DType::kInt32);
    const std::int32_t* id = ids.values<std::int32_t>().data();
    for (int y = 0; y < shape[0]; ++y) {
      for (int x = 0; x < shape[1]; ++x, ++id) {
        if (*id != 0) canvas_.blend(static_cast<int>(box.x0) + x, static_cast<int>(box.y0) + y, color_of(*id), 128);
      }
    }
    for (const Segment& part : found.segments) {
      if (part.id != 0) list(caption(part.id, part.label, part.share), color_of(part.id));
    }
  }

  void operator()(const Embedding& /*nothing to see*/) {}

 private:
  static bool is_seen(const Keypoint& point) { return point.score >= 0.1F; }
  float tag_height() const { return (Canvas::kTextHeight + 2) * scale_; }

  void dot(const Keypoint& point, Rgb color) {
    if (is_seen(point)) canvas_.line({point.x, point.y, point.x, point.y}, 4 * scale_, color);
  }

  // Moved as far as it takes to be inside the picture.
  void tag(float x, float y, const std::string& text, Rgb color) {
    const float width = (Canvas::text_width(text) + 3) * scale_;
    x = std::round(std::max(std::min(x, static_cast<float>(canvas_.size().width) - width), 0.F));
    y = std::round(std::max(y, 0.F));
    canvas_.fill({x, y, x + width, y + tag_height()}, color);
    canvas_.text(x + 2 * scale_, y + 2 * scale_, text, scale_, {0, 0, 0});
  }

  // The next line in the top left corner.
  void list(const std::string& text, Rgb color) { tag(0, tag_height() * static_cast<float>(lines_++), text, color); }

  Canvas canvas_;
  float scale_;
  int lines_ = 0;
};

}  // namespace

Image draw(const Image& image, std::span<const Result> results) {
  Annotator annotator(image);
  // Masks go underneath.
  for (const bool masks : {true, false}) {
    for (const Result& result : results) {
      if (std::holds_alternative<Segmentation>(result) == masks) std::visit(annotator, result);
    }
  }
  return annotator.picture();
}

Image draw(const Image& image, const Result& result) { return draw(image, std::span(&result, 1)); }

}  // namespace tercel
