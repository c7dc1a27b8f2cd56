// The class of each of a picture's pixels.
//
// Scores are resized bilinearly before the best class is taken, so that edges are smooth. That is worked out only
// between cells whose classes differ; everywhere else, a row of the mask is filled in runs.
#include <cmath>
#include <numeric>

#include "base/tensor.h"
#include "tasks/decoding.h"

namespace tercel::tasks {
namespace {

// One output: a class for each cell, a score for each class, or one score for "not the background".
class ClassMap {
 public:
  explicit ClassMap(const Evidence& evidence) {
    const Output& output = evidence.outputs[0];
    const Shape& shape = output.shape;
    std::optional<Grid> grid = output.grid(evidence.input, evidence.channels_last);
    if (const auto plane = output.table(); plane && shape.size() >= 2 && element_count(shape) > 0) {
      grid = {{&output.numbers, 0, plane->rows * plane->columns, 1, 1},
              {static_cast<int>(plane->columns), static_cast<int>(plane->rows)}};
    }
    has_ids_ = !is_float(output.info.dtype) && !output.info.quantization;
    if (!grid || std::min(grid->size.width, grid->size.height) < 2 || (has_ids_ && grid->table.columns > 1)) {
      invalid_argument(
          "a segmenter's first output has a class, or a score for each class, at each place, but this model gives {}",
          describe_outputs(evidence.model));
    }
    grid_ = *grid;
    if (grid_.table.columns > 1 || has_ids_) return;
    threshold_ = evidence.options.threshold.value_or(0.5F);
    if (!output.info.probabilities && grid_.table.holds_logits()) threshold_ = logit_of(threshold_);
  }

  Size size() const { return grid_.size; }
  int64_t classes() const { return has_ids_ ? 0 : std::max<int64_t>(grid_.table.columns, 2); }

  std::vector<int> best_classes() const {
    if (grid_.table.columns > 1) return grid_.table.best_columns();
    std::vector<int> ids(grid_.table.rows);
    const ir::RealNumbers& numbers = *grid_.table.numbers;
    numbers.with_stored([&](const auto* stored) {
      static constexpr float kMostClasses = 1 << 16;
      if (has_ids_) {
        std::transform(stored, stored + ids.size(), ids.begin(),
                       [](float id) { return static_cast<int>(std::clamp(id, 0.F, kMostClasses)); });
      } else {
        std::transform(stored, stored + ids.size(), ids.begin(),
                       [&](float score) { return numbers.real(score) > threshold_ ? 1 : 0; });
      }
    });
    return ids;
  }

  // `best` is the cell's own class.
  float score(int cell, int id, int best) const {
    if (has_ids_) return id == best ? 1 : 0;
    return grid_.table.columns > 1 ? grid_.table(cell, id) : id == 0 ? threshold_ : grid_.table(cell);
  }

 private:
  Grid grid_;
  bool has_ids_ = false;
  float threshold_ = 0;
};

// A pixel of the mask lies `share` of the way from the centre of cell `cell` to that of the next.
struct Between {
  int cell;
  float share;
};

std::vector<Between> between_cells(int pixels, float from, float to, int input, int cells) {
  std::vector<Between> places;
  for (int pixel = 0; pixel < pixels; ++pixel) {
    const double in_input = from + (pixel + 0.5) * (to - from) / pixels;
    const double place = std::clamp(in_input * cells / input - 0.5, 0.0, cells - 1.0);
    const int cell = std::min(static_cast<int>(place), cells - 2);
    places.push_back({cell, static_cast<float>(place - cell)});
  }
  return places;
}

class MaskPainter {
 public:
  MaskPainter(const ClassMap& map, const Evidence& evidence, Size size) : map_(map), ids_(map.best_classes()) {
    const Box& part = evidence.placement.input;
    columns_ = between_cells(size.width, part.x0, part.x1, evidence.input.width, map.size().width);
    rows_ = between_cells(size.height, part.y0, part.y1, evidence.input.height, map.size().height);
    for (int x = 0; x < size.width; ++x) extend(stretches_, {x, x + 1, columns_[x].cell});
    tallies_.resize(std::reduce(ids_.begin(), ids_.end(), 0, [](int a, int b) { return std::max(a, b); }) + 1);
    for (int id = 0; id < std::ssize(tallies_); ++id) tallies_[id].shown = evidence.wants_class(id) ? id : 0;
  }

  bool fits_bytes() const { return tallies_.size() <= 256; }

  template <class T>
  void paint(T* row) {
    for (int y = 0; y < std::ssize(rows_); ++y, row += columns_.size()) {
      if (y == 0 || rows_[y].cell != rows_[y - 1].cell) find_runs(rows_[y].cell);
      for (const auto& [left, right, id] : runs_) {
        if (id != kMixed) std::fill(row + left, row + right, static_cast<T>(count(id, left, right, y)));
        for (int x = left; id == kMixed && x < right; ++x) row[x] = static_cast<T>(count(best_at(x, y), x, x + 1, y));
      }
    }
  }

  struct Tally {
    int shown = 0;  // the id that stands for this class in the mask
    int64_t pixels = 0;
    int left = std::numeric_limits<int>::max();
    int top = 0;
    int right = 0;
    int bottom = 0;
  };
  const std::vector<Tally>& tallies() const { return tallies_; }

 private:
  static constexpr int kMixed = -1;
  struct Run {
    int left;
    int right;
    int id;
  };

  void find_runs(int cell_row) {
    const int* upper = &ids_[static_cast<std::size_t>(cell_row) * map_.size().width];
    const int* lower = upper + map_.size().width;
    runs_.clear();
    for (const auto& [left, right, i] : stretches_) {
      const int differences = (upper[i] ^ upper[i + 1]) | (upper[i] ^ lower[i]) | (upper[i] ^ lower[i + 1]);
      extend(runs_, {left, right, differences == 0 ? upper[i] : kMixed});
    }
  }

  static void extend(std::vector<Run>& runs, const Run& next) {
    if (runs.empty() || runs.back().id != next.id) runs.push_back(next);
    runs.back().right = next.right;
  }

  // Of the classes of the four cells around a pixel.
  int best_at(int x, int y) const {
    const auto [column, right] = columns_[x];
    const auto [row, down] = rows_[y];
    const int first = row * map_.size().width + column;
    const std::array cells = {first, first + 1, first + map_.size().width, first + map_.size().width + 1};
    const std::array weights = {(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down};
    int best = ids_[first];
    float highest = -std::numeric_limits<float>::infinity();
    const std::array ids = {ids_[cells[0]], ids_[cells[1]], ids_[cells[2]], ids_[cells[3]]};
    for (const int& id : ids) {
      if (std::find(ids.data(), &id, id) != &id) continue;  // it has had its turn
      float score = 0;
      for (int i = 0; i < 4; ++i) score += weights[i] * map_.score(cells[i], id, ids[i]);
      if (score > highest || (score == highest && id < best)) std::tie(highest, best) = std::pair(score, id);
    }
    return best;
  }

  // Notes a run of pixels, and gives what stands for their class.
  int count(int id, int left, int right, int y) {
    const int shown = tallies_[id].shown;
    Tally& tally = tallies_[shown];
    if (tally.pixels == 0) tally.top = y;
    tally.pixels += right - left;
    tally.left = std::min(tally.left, left);
    tally.right = std::max(tally.right, right);
    tally.bottom = y + 1;
    return shown;
  }

  const ClassMap& map_;
  std::vector<int> ids_;  // of the cells
  std::vector<Between> columns_;
  std::vector<Between> rows_;
  std::vector<Run> stretches_;  // of columns that lie after the same cell, which is their id
  std::vector<Run> runs_;
  std::vector<Tally> tallies_;
};

}  // namespace

Reading recognize_mask(const Evidence& evidence) { return {"", ClassMap(evidence).classes()}; }

Segmentation decode_mask(const Evidence& evidence) {
  const ClassMap map(evidence);
  const Box& seen = evidence.placement.picture;
  const Box box{std::floor(seen.x0), std::floor(seen.y0), std::ceil(seen.x1), std::ceil(seen.y1)};
  const Size size{static_cast<int>(box.x1 - box.x0), static_cast<int>(box.y1 - box.y0)};
  MaskPainter painter(map, evidence, size);
  const bool bytes = map.classes() <= 256 && painter.fits_bytes();
  Segmentation result{Tensor(bytes ? DType::kUint8 : DType::kInt32, {size.height, size.width}), box};
  if (bytes) {
    painter.paint(result.mask.values<std::uint8_t>().data());
  } else {
    painter.paint(result.mask.values<std::int32_t>().data());
  }
  for (int id = 0; id < std::ssize(painter.tallies()); ++id) {
    const MaskPainter::Tally& tally = painter.tallies()[id];
    if (tally.pixels == 0 || !evidence.wants_class(id)) continue;
    const auto at = [](float origin, int position) { return origin + static_cast<float>(position); };
    result.segments.push_back(
        {id,
         evidence.label_of(id),
         static_cast<float>(tally.pixels) / static_cast<float>(result.mask.size()),
         {at(box.x0, tally.left), at(box.y0, tally.top), at(box.x0, tally.right), at(box.y0, tally.bottom)}});
  }
  keep_highest(result.segments, &Segment::share, evidence.max_results());
  return result;
}

}  // namespace tercel::tasks
