// YuNet and BlazeFace, which give each face some points too.
#include "tasks/detect/heads.h"

namespace tercel::tasks {
namespace {

// The anchors of a grid's cells, which are squares. Rows go by cell, and within it by side.
struct SquareAnchors {
  int stride;
  Size grid;
  std::vector<float> sides;
  float offset = 0.5F;

  int64_t count() const { return int64_t{grid.width} * grid.height * std::ssize(sides); }
  ir::CentredBox operator()(int row) const {
    const ir::CentredBox cell = cell_of(row / static_cast<int>(sides.size()), grid, stride, offset);
    return {cell.x, cell.y, sides[row % sides.size()], sides[row % sides.size()]};
  }
};

// For columns of x and y, from the centre of each row's anchor and in units of `factor` times its size.
std::function<std::vector<Keypoint>(int)> points_around(const SquareAnchors& anchors, const Table& offsets,
                                                        float factor) {
  return [=](int row) {
    const ir::CentredBox anchor = anchors(row);
    std::vector<Keypoint> points;
    for (int i = 0; i < offsets.columns; i += 2) {
      points.push_back({anchor.x + offsets(row, i) * factor * anchor.width,
                        anchor.y + offsets(row, i + 1) * factor * anchor.height});
    }
    return points;
  };
}

// Calls `add` with each level's anchors and its rows of `tables`, if the levels have just so many rows.
template <class Add>
void for_each_level(const std::vector<SquareAnchors>& levels, std::vector<Table> tables, const Add& add) {
  int64_t rows = 0;
  for (const SquareAnchors& level : levels) rows += level.count();
  if (std::ranges::any_of(tables, [&](const Table& table) { return table.rows != rows; })) return;
  for (const SquareAnchors& level : levels) {
    for (Table& table : tables) table.rows = level.count();
    add(level, tables);
    for (Table& table : tables) table.first += table.rows * table.row_stride;
  }
}

// Until 2022 it had anchors, and three outputs for all levels: offsets, two class scores, and an estimate of overlap.
Heads read_anchored_yunet(const std::vector<Table>& tables, Size input) {
  const auto offsets = with_columns(tables, 14);
  const auto scores = with_columns(tables, 2);
  const auto overlap = with_columns(tables, 1);
  if (!offsets || !scores || !overlap) return {};
  std::vector<SquareAnchors> levels = {
      {8, {}, {10, 16, 24}}, {16, {}, {32, 48}}, {32, {}, {64, 96}}, {64, {}, {128, 192, 256}}};
  for (SquareAnchors& level : levels)
    level.grid = {(input.width + 1) / level.stride, (input.height + 1) / level.stride};
  Heads result{.geometric_mean = true};
  for_each_level(levels, {*offsets, *scores, *overlap},
                 [&](const SquareAnchors& anchors, const std::vector<Table>& part) {
                   const auto box = [anchors, table = part[0]](int row) {
                     const auto [x, y, width, height] = table.four(row);
                     return ir::decode_box(anchors(row), {0.1F * x, 0.1F * y, 0.1F * width, 0.2F * height});
                   };
                   result.heads.push_back({.scores = part[2],
                                           .box = box,
                                           .objectness = part[1].from(1),
                                           .keypoints = points_around(anchors, part[0].from(4), 0.1F)});
                 });
  return result;
}

}  // namespace

// Each of three strides has a score, an objectness, a box and five points. The first two count alike.
Heads read_yunet(const Evidence& evidence) {
  const std::vector<Table> tables = evidence.tables();
  if (tables.size() == 3) return read_anchored_yunet(tables, evidence.input);
  Heads result{.geometric_mean = true};
  for (const int stride : {8, 16, 32}) {
    const SquareAnchors cells{stride, grid_for(evidence.input, stride), {static_cast<float>(stride)}, 0};
    std::vector<Table> level;
    std::ranges::copy_if(tables, std::back_inserter(level),
                         [&](const Table& table) { return table.rows == cells.count(); });
    std::ranges::sort(level, {}, &Table::columns);
    if (!std::ranges::equal(level, std::array{1, 1, 4, 10}, {}, &Table::columns)) return {};
    result.heads.push_back(
        {.scores = level[0],
         .box = [cells, boxes = level[2]](int row) { return ir::decode_box(cells(row), as_centred(boxes.four(row))); },
         .objectness = level[1],
         .keypoints = points_around(cells, level[3], 1)});
  }
  return result;
}

// A box and six points, in pixels from the centre of a cell.
Heads read_blazeface(const Evidence& evidence) {
  const std::vector<Table> tables = evidence.tables();
  const auto offsets = with_columns(tables, 16);
  const auto logits = with_columns(tables, 1);
  if (tables.size() != 2 || !offsets || !logits) return {};
  const auto level = [&](int stride, std::size_t anchors) {
    return SquareAnchors{stride, grid_for(evidence.input, stride), std::vector<float>(anchors, 1)};
  };
  Heads result;
  // For short range, the back camera and full range.
  for (const auto& levels : {std::vector{level(8, 2), level(16, 6)}, {level(16, 2), level(32, 6)}, {level(4, 1)}}) {
    for_each_level(levels, {*offsets, *logits}, [&](const SquareAnchors& anchors, const std::vector<Table>& part) {
      const auto box = [anchors, table = part[0]](int row) {
        const auto [x, y, width, height] = table.four(row);
        return ir::corners_of({anchors(row).x + x, anchors(row).y + y, width, height});
      };
      result.heads.push_back({.scores = part[1], .box = box, .keypoints = points_around(anchors, part[0].from(4), 1)});
    });
    if (!result.heads.empty()) break;
  }
  return result;
}

}  // namespace tercel::tasks
