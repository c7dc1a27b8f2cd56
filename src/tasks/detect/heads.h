// A detector's outputs in the one form that every family's are brought to.
#pragma once

#include <functional>

#include "tasks/decoding.h"

namespace tercel::tasks {

// Each row is one box. Positions are in the input's pixels, and are worked out only for rows that may be results.
struct Head {
  Table scores;  // a column for each class; or one column, if `classes` says which
  std::function<ir::Corners(int row)> box;
  std::optional<Table> objectness;  // multiplies the scores
  std::optional<Table> classes;
  std::function<std::vector<Keypoint>(int row)> keypoints;
};

struct Heads {
  std::vector<Head> heads;      // empty if the outputs are not this family's
  bool every_class = false;     // a box may be a result for several classes, and not only for its best
  bool geometric_mean = false;  // of score and objectness, in place of their product
  bool final = false;           // the model has suppressed overlapping boxes itself
};

// If no decoder is named, each of these takes only outputs that no other family would have.
Heads read_ssd(const Evidence& evidence);
Heads read_detection_output(const Evidence& evidence);
Heads read_retinanet(const Evidence& evidence);
Heads read_yolov5(const Evidence& evidence);
Heads read_yolov8(const Evidence& evidence);
Heads read_yolov10(const Evidence& evidence);
Heads read_yolox(const Evidence& evidence);
Heads read_yolov8_pose(const Evidence& evidence);
Heads read_yunet(const Evidence& evidence);
Heads read_blazeface(const Evidence& evidence);

// Outputs that list the final boxes, their classes and their scores.
Heads read_lists(const Evidence& evidence);

// Thresholds, suppresses, and takes the boxes to the picture.
std::vector<Detection> select_boxes(const Heads& heads, const Evidence& evidence);

// The power of two that makes a grid of this size from the input.
int stride_of(Size input, Size grid);
inline Size grid_for(Size input, int stride) {
  return {divide_up(input.width, stride), divide_up(input.height, stride)};
}

// What takes the numbers of `boxes` to the input's pixels: its size if they are fractions of it, and else 1.
struct BoxUnit {
  BoxUnit(const Table& boxes, Size input);
  ir::Corners operator()(const ir::Corners& box) const { return {box.x0 * x, box.y0 * y, box.x1 * x, box.y1 * y}; }

  float x = 1;
  float y = 1;
};

// For a table of finished corners.
std::function<ir::Corners(int)> corner_boxes(const Table& boxes, Size input, bool y_first = false);

// The cell of a row of a grid, as a box of the size of one stride whose centre is `offset` strides into the cell.
inline ir::CentredBox cell_of(int row, Size grid, int stride, float offset) {
  const auto step = static_cast<float>(stride);
  const int down = row / grid.width;
  return {(static_cast<float>(row % grid.width) + offset) * step, (static_cast<float>(down) + offset) * step, step,
          step};
}

inline ir::CentredBox as_centred(const ir::Corners& four) { return {four.x0, four.y0, four.x1, four.y1}; }
inline ir::Corners y_after_x(const ir::Corners& four) { return {four.y0, four.x0, four.y1, four.x1}; }

// The first of `tables` that has so many columns.
inline std::optional<Table> with_columns(const std::vector<Table>& tables, int64_t columns) {
  const auto found = std::ranges::find(tables, columns, &Table::columns);
  return found == tables.end() ? std::nullopt : std::optional(*found);
}

}  // namespace tercel::tasks
