#include "graph/operators/detection_boxes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/math.h"

namespace tercel::ir {

Corners corners_of(const CentredBox& box) {
  return {box.x - box.width / 2, box.y - box.height / 2, box.x + box.width / 2, box.y + box.height / 2};
}

CentredBox centre_of(const Corners& box) {
  return {(box.x0 + box.x1) / 2, (box.y0 + box.y1) / 2, box.x1 - box.x0, box.y1 - box.y0};
}

Corners decode_box(const CentredBox& anchor, const CentredBox& offsets) {
  return corners_of({offsets.x * anchor.width + anchor.x, offsets.y * anchor.height + anchor.y,
                     ScalarMath::exp(offsets.width) * anchor.width, ScalarMath::exp(offsets.height) * anchor.height});
}

float overlap(const Corners& a, const Corners& b) {
  const float width = std::min(a.x1, b.x1) - std::max(a.x0, b.x0);
  const float height = std::min(a.y1, b.y1) - std::max(a.y0, b.y0);
  if (width <= 0 || height <= 0) return 0;
  const auto area = [](const Corners& box) { return (box.x1 - box.x0) * (box.y1 - box.y0); };
  return width * height / (area(a) + area(b) - width * height);
}

std::vector<Selected> suppress(std::vector<Candidate> candidates, const Suppression& rules,
                               const std::function<Corners(const Candidate&)>& box_of) {
  struct Label {
    std::vector<Corners> boxes;
    std::size_t candidates = 0;
  };
  std::vector<Label> labels;
  // For a candidate that went back into the heap with a lower score: how many boxes that score accounts for.
  std::map<std::pair<std::int32_t, std::int32_t>, std::size_t> compared;
  std::vector<Selected> results;
  const auto worse = [](const Candidate& a, const Candidate& b) { return ranks_before(b, a); };
  std::make_heap(candidates.begin(), candidates.end(), worse);
  while (!candidates.empty() && results.size() < rules.max_results) {
    std::pop_heap(candidates.begin(), candidates.end(), worse);
    const Candidate next = candidates.back();
    candidates.pop_back();
    labels.resize(std::max(labels.size(), static_cast<std::size_t>(next.label) + 1));
    Label& label = labels[next.label];
    if (label.boxes.size() >= rules.max_results_per_label || label.candidates++ >= rules.max_candidates_per_label) {
      continue;
    }
    const Corners box = box_of(next);
    if (rules.accepts && !rules.accepts(box)) continue;
    const bool soft = rules.sigma > 0;
    const std::size_t first = soft ? std::exchange(compared[{next.index, next.label}], label.boxes.size()) : 0;
    float score = next.score;
    bool hidden = false;
    for (std::size_t i = label.boxes.size(); i > first && !hidden; --i) {
      const float shared = overlap(box, label.boxes[i - 1]);
      hidden = shared > rules.max_overlap;
      if (soft) score *= ScalarMath::exp(-0.5F / rules.sigma * shared * shared);
    }
    if (hidden) continue;
    if (score == next.score) {
      label.boxes.push_back(box);
      results.push_back({next, box});
    } else if (score > rules.min_score) {
      candidates.push_back({score, next.index, next.label});
      std::push_heap(candidates.begin(), candidates.end(), worse);
    }
  }
  return results;
}

}  // namespace tercel::ir
