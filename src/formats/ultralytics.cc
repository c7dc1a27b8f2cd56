#include "formats/ultralytics.h"

#include <algorithm>

#include "graph/task.h"

namespace tercel {
namespace {

// The strings in Python's text for a list or a dict, such as {0: 'person', 1: "potter's wheel"}.
std::vector<std::string> quoted_strings(std::string_view text) {
  std::vector<std::string> strings;
  char quote = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (quote == 0 && (text[i] == '\'' || text[i] == '"')) {
      quote = text[i];
      strings.emplace_back();
    } else if (text[i] == quote) {
      quote = 0;
    } else if (quote != 0) {
      strings.back() += text[i] == '\\' && i + 1 < text.size() ? text[++i] : text[i];
    }
  }
  return strings;
}

}  // namespace

void read_ultralytics_metadata(const std::map<std::string_view, std::string_view>& metadata, ir::Graph& graph) {
  const auto entry = [&](std::string_view key) { return metadata.contains(key) ? metadata.at(key) : ""; };
  // YOLOv5 writes only these two.
  if (entry("stride").empty() || entry("names").empty() || graph.inputs.size() != 1) return;
  graph.labels = quoted_strings(entry("names"));
  // RT-DETR comes from the same exporter, and has outputs of its own.
  const bool is_yolo = std::ranges::none_of(std::array{entry("head"), entry("description")}, [](std::string_view text) {
    return text.find("DETR") != std::string_view::npos || text.find("detr") != std::string_view::npos;
  });
  if (entry("author") != "Ultralytics" || !is_yolo) return;
  if (entry("task") == "detect") ir::set_task(graph, TaskKind::kDetect, {.decoder = "yolov8"});
  if (entry("task") == "pose") ir::set_task(graph, TaskKind::kPose, {.decoder = "yolov8_pose"});
}

}  // namespace tercel
