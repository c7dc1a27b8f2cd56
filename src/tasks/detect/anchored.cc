// SSD and RetinaNet: offsets from anchors, and a score for each class.
#include <cmath>

#include "tasks/detect/heads.h"

namespace tercel::tasks {
namespace {

using Anchors = std::vector<std::vector<float>>;  // as in TaskOptions

struct OffsetCoding {
  bool y_first;
  int64_t first_class;  // 1 after a background
  std::array<float, 2> scales;

  Head head(const Table& offsets, const Table& scores, const std::function<ir::CentredBox(int)>& anchor_of) const {
    return {.scores = scores.from(first_class), .box = [*this, offsets, anchor_of](int row) {
              const auto [x, y, width, height] = y_first ? y_after_x(offsets.four(row)) : offsets.four(row);
              return ir::decode_box(anchor_of(row),
                                    {x / scales[0], y / scales[0], width / scales[1], height / scales[1]});
            }};
  }
};

// Those of TensorFlow's SSD configurations: six grids, with scales from 0.2 to 0.95.
Anchors ssd_anchors(Size input) {
  const auto side = static_cast<float>(std::min(input.width, input.height));
  const auto scale = [](int level) { return level < 6 ? 0.2F + 0.15F * static_cast<float>(level) : 1; };
  Anchors levels(6);
  for (int level = 0; level < 6; ++level) {
    const auto add = [&](float size, float ratio) {
      levels[level].insert(levels[level].end(), {side * size * std::sqrt(ratio), side * size / std::sqrt(ratio)});
    };
    add(level == 0 ? 0.1F : scale(level), 1);
    for (const float ratio : {2.F, 0.5F}) add(scale(level), ratio);
    if (level == 0) continue;
    for (const float ratio : {3.F, 1.F / 3}) add(scale(level), ratio);
    add(std::sqrt(scale(level) * scale(level + 1)), 1);
  }
  return levels;
}

// Those of NVIDIA's RetinaNet, which is the one in the ONNX model zoo.
std::vector<float> retinanet_anchors(int stride) {
  std::vector<float> sizes;
  for (const float scale : {4.F, 5.039684F, 6.349604F}) {
    for (const float ratio : {1.F, 2.F, 0.5F}) {
      const float width = static_cast<float>(stride) * scale / std::sqrt(ratio);
      sizes.insert(sizes.end(), {width, width * ratio});
    }
  }
  return sizes;
}

// SSD's cells divide the input evenly, whatever the stride.
ir::CentredBox ssd_anchor(int cell, Size grid, Size input, const float* size) {
  const ir::CentredBox place = cell_of(cell, grid, 1, 0.5F);
  return {place.x * static_cast<float>(input.width) / static_cast<float>(grid.width),
          place.y * static_cast<float>(input.height) / static_cast<float>(grid.height), size[0], size[1]};
}

// A head for each anchor of each grid. `anchors_at` gives the sizes for a level, and `place` the anchor of a cell.
template <class AnchorsAt, class Place>
Heads read_anchored_grids(const Evidence& evidence, const OffsetCoding& coding, const AnchorsAt& anchors_at,
                          const Place& place) {
  Heads result{.every_class = true};
  const auto levels = evidence.grids();
  for (std::size_t level = 0; level < levels.size(); ++level) {
    if (levels[level].size() != 2) return {};
    const Size grid = levels[level][0].size;
    const std::vector<float> sizes = anchors_at(level, grid);
    const int64_t count = std::ssize(sizes) / 2;
    Table offsets = levels[level][0].table;
    Table scores = levels[level][1].table;
    // Where both have as many columns, the offsets are those that leave 0..1 but stay nearer to zero than logits do.
    const auto mean_size = [](const Table& table) {
      float sum = 0;
      for (const float number : table.sample()) sum += std::abs(number);
      return sum;
    };
    const bool alike = offsets.columns == scores.columns;
    if (alike ? !scores.holds_logits() || (offsets.holds_logits() && mean_size(offsets) > mean_size(scores))
              : scores.columns == 4 * count) {
      std::swap(offsets, scores);
    }
    if (count == 0 || offsets.columns != 4 * count || scores.columns % count != 0) return {};
    const int64_t classes = scores.columns / count;
    if (classes <= coding.first_class) return {};
    for (int64_t anchor = 0; anchor < count; ++anchor) {
      const std::array size = {sizes[2 * anchor], sizes[2 * anchor + 1]};
      result.heads.push_back(coding.head(offsets.part(4 * anchor, 4), scores.part(classes * anchor, classes),
                                         [=](int row) { return place(row, grid, size.data()); }));
    }
  }
  return result;
}

bool holds_corners(const Table& boxes) {
  const std::vector<float> sample = boxes.sample();
  std::size_t ordered = 0;
  for (std::size_t i = 0; i < sample.size(); i += 4) {
    if (sample[i + 2] < sample[i] || sample[i + 3] < sample[i + 1]) return false;
    if (sample[i + 2] > sample[i] && sample[i + 3] > sample[i + 1]) ++ordered;
  }
  return ordered >= 16;  // in fewer rows, offsets might be in order by chance
}

// The anchor of each of `rows` rows, in the input's pixels: from the options, an output, or the grids of an SSD.
std::function<ir::CentredBox(int)> flat_anchors(const Evidence& evidence, int64_t rows,
                                                const std::optional<Table>& given, const Anchors& levels) {
  const Size input = evidence.input;
  const auto in_pixels = [input](const ir::Corners& four) {
    const auto [width, height] = std::pair<float, float>(input.width, input.height);
    return ir::CentredBox{four.x0 * width, four.y0 * height, four.x1 * width, four.y1 * height};
  };
  if (const auto& priors = evidence.options.priors; !priors.empty()) {
    if (std::ssize(priors) != rows)
      invalid_argument("there are {} priors, but the model has {} boxes", priors.size(), rows);
    return [&priors, in_pixels](int row) {
      return in_pixels({priors[row][0], priors[row][1], priors[row][2], priors[row][3]});
    };
  }
  if (given) return [=](int row) { return in_pixels(y_after_x(given->four(row))); };
  int64_t count = 0;
  Size grid = grid_for(input, 16);
  for (const auto& sizes : levels) {
    count += int64_t{grid.width} * grid.height * std::ssize(sizes) / 2;
    grid = grid_for(grid, 2);
  }
  if (count != rows) return {};
  return [=](int row) {
    Size cells = grid_for(input, 16);
    for (std::size_t level = 0;; ++level, cells = grid_for(cells, 2)) {
      const int each = static_cast<int>(levels[level].size() / 2);
      if (row < cells.width * cells.height * each)
        return ssd_anchor(row / each, cells, input, &levels[level][2 * (row % each)]);
      row -= cells.width * cells.height * each;
    }
  };
}

// Offsets or corners [N, 4], scores [N, classes], and perhaps the anchors [N, 4].
Heads read_flat(const Evidence& evidence, const OffsetCoding& coding, const Anchors& levels) {
  std::vector<Table> boxes;
  std::vector<Table> scores;
  std::optional<Table> anchors;
  const std::vector<Table> tables = evidence.tables();
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (tables[i].rows != tables[0].rows) return {};
    const bool is_box = tables[i].columns == 4 && !evidence.outputs[i].info.probabilities;
    if (is_box && tables.size() == 3 && evidence.outputs[i].shape.size() == 2 && !anchors) {
      anchors = tables[i];
    } else {
      (is_box && boxes.empty() ? boxes : scores).push_back(tables[i]);
    }
  }
  if (boxes.size() != 1 || scores.size() != 1 || scores[0].columns <= coding.first_class) return {};
  const auto anchor_of = flat_anchors(evidence, boxes[0].rows, anchors, levels);
  const bool named = !evidence.options.decoder.empty();
  if (!named && !anchor_of) return {};
  Head head = coding.head(boxes[0], scores[0], anchor_of);
  if (holds_corners(boxes[0])) {
    head.box = corner_boxes(boxes[0], evidence.input, evidence.channels_last);
  } else if (!anchor_of) {
    invalid_argument(
        "the model's {} boxes are offsets from anchors that its file does not hold; give them as priors= (--priors)",
        boxes[0].rows);
  }
  return {.heads = {head}, .every_class = true};
}

}  // namespace

Heads read_ssd(const Evidence& evidence) {
  if (Heads lists = read_lists(evidence); !lists.heads.empty()) return lists;
  const TaskOptions& options = evidence.options;
  const OffsetCoding coding{true, 1, options.box_scales.value_or(std::array{10.F, 5.F})};
  const Anchors levels = options.anchors.empty() ? ssd_anchors(evidence.input) : options.anchors;
  if (evidence.outputs.size() != 2 * levels.size() || evidence.grids().empty())
    return read_flat(evidence, coding, levels);
  return read_anchored_grids(
      evidence, coding, [&](std::size_t level, Size) { return levels[level]; },
      [input = evidence.input](int row, Size grid, const float* size) { return ssd_anchor(row, grid, input, size); });
}

Heads read_retinanet(const Evidence& evidence) {
  const TaskOptions& options = evidence.options;
  const OffsetCoding coding{false, 0, options.box_scales.value_or(std::array{1.F, 1.F})};
  if (!options.decoder.empty() && evidence.grids().empty()) {
    const Heads lists = read_lists(evidence);
    return lists.heads.empty() ? read_flat(evidence, coding, {}) : lists;
  }
  if (!options.anchors.empty() && evidence.outputs.size() != 2 * options.anchors.size()) return {};
  const Size input = evidence.input;
  return read_anchored_grids(
      evidence, coding,
      [&](std::size_t level, Size grid) {
        return options.anchors.empty() ? retinanet_anchors(stride_of(input, grid)) : options.anchors[level];
      },
      // Its boxes count both end pixels, so that each anchor is one larger than its size.
      [input](int row, Size grid, const float* size) {
        const ir::CentredBox cell = cell_of(row, grid, stride_of(input, grid), 0.5F);
        return ir::CentredBox{cell.x + 0.5F, cell.y + 0.5F, size[0] + 1, size[1] + 1};
      });
}

}  // namespace tercel::tasks
