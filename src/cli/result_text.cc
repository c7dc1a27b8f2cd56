#include "cli/result_text.h"

#include <algorithm>

#include "cli/printing.h"

namespace tercel::cli {
namespace {

std::string text_of(const Class& found) {
  return fmt::format("{:.4f}  {:4}{}{}", found.score, found.id, found.label.empty() ? "" : "  ",
                     printable(found.label));
}
std::string text_of(const Box& box) {
  return fmt::format("  ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})", box.x0, box.y0, box.x1, box.y1);
}
std::string text_of(const Detection& found) {
  return text_of(Class{found.id, found.label, found.score}) + text_of(found.box);
}
std::string text_of(const Segment& found) {
  return text_of(Class{found.id, found.label, found.share}) + text_of(found.box);
}
std::string text_of(const Pose& pose) {
  const auto found = std::ranges::count_if(pose.keypoints, [](const Keypoint& point) { return point.score > 0; });
  return fmt::format("{:.4f}  {:2} points{}", pose.score, found, text_of(pose.box));
}

template <class Item>
std::string lines_of(const std::vector<Item>& items) {
  if (items.empty()) tell("nothing was found");
  std::string lines;
  for (const Item& item : items) lines += text_of(item) + "\n";
  return lines;
}
std::string lines_of(const Segmentation& found) { return lines_of(found.segments); }
std::string lines_of(const Embedding& embedding) { return fmt::format("{:.6g}\n", fmt::join(embedding, " ")); }

}  // namespace

std::string result_text(const Result& result) {
  return std::visit([](const auto& found) { return lines_of(found); }, result);
}

}  // namespace tercel::cli
