// The YOLO families, as they are exported whole, and as they are cut at their last convolutions.
#include "base/math.h"
#include "tasks/detect/heads.h"

namespace tercel::tasks {
namespace {

// The strides of the grids that have `cells` cells in all; none if no usual ones do.
std::vector<int> strides_for(Size input, int64_t cells) {
  for (const std::vector<int>& strides : {std::vector{8, 16, 32}, {8, 16, 32, 64}, {4, 8, 16, 32}, {16, 32}}) {
    int64_t count = 0;
    for (const int stride : strides) count += int64_t{grid_for(input, stride).width} * grid_for(input, stride).height;
    if (count == cells) return strides;
  }
  return {};
}

bool counts_cells(Size input, int64_t rows, int anchors = 1) {
  return rows % anchors == 0 && !strides_for(input, rows / anchors).empty();
}

// The model's one table of boxes. A model that also makes masks has their coefficients in its last columns, and
// these are counted in `mask_columns`.
struct WholeExport {
  explicit WholeExport(const Evidence& evidence) {
    int tables = 0;
    for (const Output& output : evidence.outputs) {
      if (output.shape.size() == 4 && evidence.outputs.size() == 2) {
        const std::optional<Grid> prototypes = output.grid(evidence.input, evidence.channels_last);
        mask_columns = prototypes ? prototypes->table.columns : 0;
      } else if (output.shape.size() <= 3 && ++tables == 1) {
        table = output.table();
      }
    }
    if (tables != 1) table.reset();
  }

  // With a row for each box. That is how `usual` has it, unless only the other way has one for each anchor.
  Table oriented(const Table& usual, Size input, int anchors) const {
    const bool turned = !counts_cells(input, usual.rows, anchors) && counts_cells(input, usual.columns, anchors);
    const Table boxes = turned ? usual.transposed() : usual;
    return boxes.part(0, boxes.columns - mask_columns);
  }

  std::optional<Table> table;
  int64_t mask_columns = 0;
};

// YOLOX's usual export leaves its boxes as offsets, of which many are negative and none is far from zero.
bool holds_offsets(const Table& boxes) { return !boxes.reaches(16); }

// For a table whose first columns are each box's centre and size.
std::function<ir::Corners(int)> centred_boxes(const Table& table, const Evidence& evidence) {
  const std::vector<float> sample = table.part(0, 4).sample();
  const auto negative = std::ranges::count_if(sample, [](float number) { return number < -0.01F; });
  if (table.rows > 64 && negative > std::ssize(sample) / 25 && holds_offsets(table.part(0, 4))) {
    invalid_argument(
        "the model's boxes are offsets from their cells, which those of {} never are; try the decoder yolox",
        evidence.options.decoder);
  }
  return [table, unit = BoxUnit(table.part(0, 4), evidence.input)](int row) {
    return unit(ir::corners_of(as_centred(table.four(row))));
  };
}

// Rows of (x0, y0, x1, y1, score, class).
Heads end_to_end(const Table& table, Size input) {
  return {.heads = {{.scores = table.part(4, 1),
                     .box = corner_boxes(table.part(0, 4), input),
                     .classes = table.part(5, 1)}},
          .final = true};
}

bool is_end_to_end(const Table& table, Size input, int64_t columns) {
  return table.columns == columns && !counts_cells(input, table.rows) && !counts_cells(input, table.rows, 3);
}

Head yolov5_head(const Table& table, Size grid, Size input, const float* anchor) {
  const int stride = stride_of(input, grid);
  const bool logits = table.from(4).holds_logits();
  const auto box = [=, width = anchor[0], height = anchor[1]](int row) {
    const auto doubled = [&](int column) { return 2 * (logits ? sigmoid(table(row, column)) : table(row, column)); };
    const ir::CentredBox cell = cell_of(row, grid, stride, -0.5F);
    return ir::corners_of({cell.x + doubled(0) * cell.width, cell.y + doubled(1) * cell.height,
                           doubled(2) * doubled(2) * width, doubled(3) * doubled(3) * height});
  };
  return {.scores = table.from(5), .box = box, .objectness = table.part(4, 1)};
}

// Each output is [1, anchors * columns, height, width] in either layout, or [1, anchors, height, width, columns].
Heads read_yolov5_grids(const Evidence& evidence) {
  std::vector<std::vector<float>> anchors = evidence.options.anchors;
  if (anchors.empty()) anchors = {{10, 13, 16, 30, 33, 23}, {30, 61, 62, 45, 59, 119}, {116, 90, 156, 198, 373, 326}};
  std::vector<std::pair<Grid, int64_t>> levels;  // with the anchors that have an axis of their own
  for (const Output& output : evidence.outputs) {
    const Shape& shape = output.shape;
    if (const std::optional<Grid> grid = output.grid(evidence.input, evidence.channels_last)) {
      levels.emplace_back(*grid, 1);
    } else if (shape.size() == 5 && shape[0] == 1 && element_count(shape) > 0) {
      const Size size{static_cast<int>(shape[3]), static_cast<int>(shape[2])};
      levels.emplace_back(Grid{{&output.numbers, 0, shape[2] * shape[3], shape[4], shape[4]}, size}, shape[1]);
    }
  }
  if (levels.size() != evidence.outputs.size() || evidence.options.decoder.empty()) return {};
  if (evidence.options.anchors.empty() && (levels.size() != 3 || evidence.options.decoder != "yolov5")) {
    invalid_argument(
        "the model ends in {} grids, whose anchors its file does not hold; give them as anchors= (--anchors)",
        levels.size());
  }
  if (levels.size() != anchors.size()) return {};
  std::ranges::sort(levels, std::greater(), [](const auto& level) { return level.first.table.rows; });
  Heads result;
  for (std::size_t level = 0; level < levels.size(); ++level) {
    const auto& [grid, apart] = levels[level];
    const int64_t count = std::ssize(anchors[level]) / 2;
    const int64_t columns = grid.table.columns * apart / count;
    if ((apart > 1 ? apart != count : grid.table.columns % count != 0) || columns < 6) return {};
    for (int64_t anchor = 0; anchor < count; ++anchor) {
      Table table = grid.table.part(apart > 1 ? 0 : anchor * columns, columns);
      if (apart > 1) table.first = anchor * table.rows * columns;
      result.heads.push_back(yolov5_head(table, grid.size, evidence.input, &anchors[level][2 * anchor]));
    }
  }
  return result;
}

// The distance from a cell's centre to one side of its box, in strides: a number, or the mean of a distribution.
float side_distance(const Table& sides, int row, int side) {
  const int64_t bins = sides.columns / 4;
  const Table logits = sides.part(side * bins, bins);
  if (bins == 1) return logits(row);
  const float highest = logits(row, logits.best_column(row));
  float total = 0;
  float weighted = 0;
  for (int bin = 0; bin < bins; ++bin) {
    const float weight = ScalarMath::exp(logits(row, bin) - highest);
    total += weight;
    weighted += weight * static_cast<float>(bin);
  }
  return weighted / total;
}

// Each level has the sides and then the scores, in one grid or in two. A third is a sum of the scores.
Heads read_yolov8_grids(const Evidence& evidence) {
  constexpr int64_t kUsualColumns = 4 * 16;
  Heads result;
  for (const std::vector<Grid>& level : evidence.grids()) {
    Table sides = level[0].table;
    Table scores = level.size() > 1 ? level[1].table : sides.from(sides.columns > kUsualColumns ? kUsualColumns : 4);
    if (level.size() == 1) sides.columns -= scores.columns;
    const auto likeness = [](const Table& table) {
      return table.columns == kUsualColumns ? 3 : table.columns == 4 ? 2 : table.columns % 4 == 0 ? 1 : 0;
    };
    if (level.size() > 1 && likeness(scores) > likeness(sides)) std::swap(sides, scores);
    const bool evident = level.size() == 2 && sides.columns == kUsualColumns;
    if (sides.columns % 4 != 0 || scores.columns < 1 || (evidence.options.decoder.empty() && !evident)) return {};
    const auto box = [sides, grid = level[0].size, stride = stride_of(evidence.input, level[0].size)](int row) {
      const ir::CentredBox cell = cell_of(row, grid, stride, 0.5F);
      const auto reach = [&](int side) { return side_distance(sides, row, side) * cell.width; };
      return ir::Corners{cell.x - reach(0), cell.y - reach(1), cell.x + reach(2), cell.y + reach(3)};
    };
    result.heads.push_back({.scores = scores, .box = box});
  }
  return result;
}

Head yolox_head(const Table& offsets, const Table& objectness, const Table& scores, Size grid, int stride) {
  return {.scores = scores,
          .box = [=](int row) { return ir::decode_box(cell_of(row, grid, stride, 0), as_centred(offsets.four(row))); },
          .objectness = objectness};
}

// Each level has offsets, objectness and scores, in one grid or in three.
Heads read_yolox_grids(const Evidence& evidence) {
  Heads result;
  for (const std::vector<Grid>& level : evidence.grids()) {
    std::vector<Table> parts;
    for (const Grid& grid : level) parts.push_back(grid.table);
    if (parts.size() == 1 && parts[0].columns > 5 && !evidence.options.decoder.empty()) {
      parts = {parts[0].part(0, 4), parts[0].part(4, 1), parts[0].from(5)};
    }
    if (parts.size() != 3) return {};
    keep_highest(parts, [](const Table& part) { return part.columns == 4; });
    if (parts[1].columns != 1) std::swap(parts[1], parts[2]);
    if (parts[0].columns != 4 || parts[1].columns != 1) return {};
    result.heads.push_back(
        yolox_head(parts[0], parts[1], parts[2], level[0].size, stride_of(evidence.input, level[0].size)));
  }
  return result;
}

}  // namespace

Heads read_yolov5(const Evidence& evidence) {
  const WholeExport whole(evidence);
  if (!whole.table) return read_yolov5_grids(evidence);
  const bool named = !evidence.options.decoder.empty();
  const Table& given = *whole.table;
  if (named && evidence.outputs[0].shape.size() == 2 && is_end_to_end(given, evidence.input, 7)) {
    // YOLOv7 with its suppression: rows of (picture, x0, y0, x1, y1, class, score).
    return {.heads = {{.scores = given.from(6),
                       .box = corner_boxes(given.part(1, 4), evidence.input),
                       .classes = given.part(5, 1)}},
            .final = true};
  }
  const Table table = whole.oriented(given, evidence.input, 3);
  const bool evident = counts_cells(evidence.input, table.rows, 3);
  if (table.columns < 6 || (!evident && (!named || counts_cells(evidence.input, given.columns)))) return {};
  return {{{.scores = table.from(5), .box = centred_boxes(table, evidence), .objectness = table.part(4, 1)}}};
}

Heads read_yolov8(const Evidence& evidence) {
  const bool named = !evidence.options.decoder.empty();
  const WholeExport whole(evidence);
  if (const std::vector<Table> two = evidence.tables(); named && two.size() == 2 && evidence.grids().empty()) {
    // Cut before the last Concat, so that boxes and scores have a scale each.
    Table boxes = whole.oriented(two[0].transposed(), evidence.input, 1);
    Table scores = whole.oriented(two[1].transposed(), evidence.input, 1);
    if (boxes.columns != 4 || evidence.outputs[0].info.probabilities) std::swap(boxes, scores);
    if (boxes.columns != 4 || boxes.rows != scores.rows || scores.columns < 1) return {};
    return {{{.scores = scores, .box = centred_boxes(boxes, evidence)}}};
  }
  if (!whole.table) return read_yolov8_grids(evidence);
  if (named && is_end_to_end(*whole.table, evidence.input, 6 + whole.mask_columns))
    return end_to_end(*whole.table, evidence.input);
  const Table table = whole.oriented(whole.table->transposed(), evidence.input, 1);
  const bool evident = counts_cells(evidence.input, table.rows);
  if (table.columns < 5 || (!evident && (!named || counts_cells(evidence.input, whole.table->rows, 3)))) return {};
  return {{{.scores = table.from(4), .box = centred_boxes(table, evidence)}}};
}

Heads read_yolov10(const Evidence& evidence) {
  const WholeExport whole(evidence);
  if (whole.table && is_end_to_end(*whole.table, evidence.input, 6)) return end_to_end(*whole.table, evidence.input);
  return evidence.options.decoder.empty() ? Heads() : read_yolov8(evidence);
}

Heads read_yolox(const Evidence& evidence) {
  const WholeExport whole(evidence);
  if (!whole.table) return read_yolox_grids(evidence);
  Table table = whole.oriented(*whole.table, evidence.input, 1);
  const std::vector<int> strides = strides_for(evidence.input, table.rows);
  const bool turned = table.rows != whole.table->rows;
  if (table.columns < 6 || strides.empty() || (turned && evidence.options.decoder.empty())) return {};
  if (!holds_offsets(table.part(0, 4))) {
    return {{{.scores = table.from(5), .box = centred_boxes(table, evidence), .objectness = table.part(4, 1)}}};
  }
  Heads result;
  for (const int stride : strides) {
    const Size grid = grid_for(evidence.input, stride);
    table.rows = int64_t{grid.width} * grid.height;
    result.heads.push_back(yolox_head(table, table.part(4, 1), table.from(5), grid, stride));
    table.first += table.rows * table.row_stride;
  }
  return result;
}

// After the box and the score, and the class if it is end to end, come x, y and a score for each point.
Heads read_yolov8_pose(const Evidence& evidence) {
  const WholeExport whole(evidence);
  if (!whole.table) return {};
  const Size input = evidence.input;
  Table table = whole.oriented(whole.table->transposed(), input, 1);
  const bool final = !counts_cells(input, table.rows) && whole.table->columns % 3 == 0;
  if (final) table = *whole.table;
  const Table points = table.from(final ? 6 : 5);
  const bool evident = points.columns == 3 * 17 && (final || counts_cells(input, table.rows));
  if (points.columns < 3 || points.columns % 3 != 0 || (evidence.options.decoder.empty() && !evident)) return {};
  Heads result =
      final ? end_to_end(table, input) : Heads{{{.scores = table.part(4, 1), .box = centred_boxes(table, evidence)}}};
  result.heads[0].keypoints = [points, unit = BoxUnit(table.part(0, 4), input)](int row) {
    std::vector<Keypoint> found;
    for (int i = 0; i < points.columns; i += 3) {
      found.push_back({points(row, i) * unit.x, points(row, i + 1) * unit.y, points(row, i + 2)});
    }
    return found;
  };
  return result;
}

}  // namespace tercel::tasks
