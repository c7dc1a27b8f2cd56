// The box decoder and the non-maximum suppression that every detection operator and task uses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

namespace tercel::ir {

struct Corners {
  float x0 = 0;
  float y0 = 0;
  float x1 = 0;
  float y1 = 0;
};

struct CentredBox {
  float x = 0;
  float y = 0;
  float width = 0;
  float height = 0;
};

Corners corners_of(const CentredBox& box);
CentredBox centre_of(const Corners& box);

// `offsets` moves the anchor's centre in units of its size, and holds the logarithms of the factors for that size.
Corners decode_box(const CentredBox& anchor, const CentredBox& offsets);

// Intersection over union. A box that is empty or inside out overlaps nothing.
float overlap(const Corners& a, const Corners& b);

// A score that has passed its threshold, and so is not NaN.
struct Candidate {
  float score = 0;
  std::int32_t index = 0;  // of its box
  std::int32_t label = 0;  // from 0. Only candidates with the same label suppress each other.
};

// The order of results: by falling score, then by index, then by label.
inline bool ranks_before(const Candidate& a, const Candidate& b) {
  if (a.score != b.score) return a.score > b.score;
  return a.index != b.index ? a.index < b.index : a.label < b.label;
}

struct Selected : Candidate {
  Corners box;
};

struct Suppression {
  static constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

  float max_overlap = 0.5F;  // with a better box
  std::size_t max_results = kAll;
  std::size_t max_results_per_label = kAll;
  std::size_t max_candidates_per_label = kAll;
  // Soft suppression: if `sigma` is positive, each better box multiplies the score by exp(-overlap^2 / (2 sigma)), and
  // the score must stay above `min_score`.
  float sigma = 0;
  float min_score = 0;
  // If it is set, a box that it refuses is no result and hides none.
  std::function<bool(const Corners&)> accepts;
};

// Greedy non-maximum suppression, best first. Candidates are sorted and given to `box_of` only until there are enough
// results, so decoding belongs in there.
std::vector<Selected> suppress(std::vector<Candidate> candidates, const Suppression& rules,
                               const std::function<Corners(const Candidate&)>& box_of);

}  // namespace tercel::ir
