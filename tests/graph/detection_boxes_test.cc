#include "graph/operators/detection_boxes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

namespace tercel::ir {
namespace {

TEST(DetectionBoxes, OffsetsMoveAndStretchTheAnchor) {
  const Corners box = decode_box({10, 20, 4, 8}, {0.5F, -0.25F, std::log(2.F), 0});
  EXPECT_FLOAT_EQ(box.x0, 8);
  EXPECT_FLOAT_EQ(box.y0, 14);
  EXPECT_FLOAT_EQ(box.x1, 16);
  EXPECT_FLOAT_EQ(box.y1, 22);
}

TEST(DetectionBoxes, OverlapIsIntersectionOverUnion) {
  EXPECT_FLOAT_EQ(overlap({0, 0, 2, 2}, {1, 1, 3, 3}), 1.F / 7);
  EXPECT_EQ(overlap({0, 0, 2, 2}, {2, 0, 4, 2}), 0);
  EXPECT_EQ(overlap({0, 0, 2, 2}, {2, 2, 0, 0}), 0);
  EXPECT_EQ(overlap({1, 1, 1, 1}, {1, 1, 1, 1}), 0);
}

// Sorts everything, and compares each candidate with every result.
std::vector<Candidate> suppress_plainly(std::vector<Candidate> candidates, const std::vector<Corners>& boxes,
                                        const Suppression& rules) {
  std::ranges::sort(candidates, ranks_before);
  std::vector<Candidate> kept;
  for (auto next = candidates.begin(); next != candidates.end(); ++next) {
    const auto alike = [&](const Candidate& other) { return other.label == next->label; };
    const auto hides = [&](const Candidate& other) {
      return alike(other) && overlap(boxes[other.index], boxes[next->index]) > rules.max_overlap;
    };
    if (std::cmp_less(std::count_if(candidates.begin(), next, alike), rules.max_candidates_per_label) &&
        std::cmp_less(std::ranges::count_if(kept, alike), rules.max_results_per_label) &&
        std::ranges::none_of(kept, hides)) {
      kept.push_back(*next);
    }
  }
  kept.resize(std::min(kept.size(), rules.max_results));
  return kept;
}

TEST(DetectionBoxes, SuppressionEqualsThePlainWayWithManyEqualScores) {
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  const auto below = [&](unsigned limit) { return static_cast<float>(random() % limit); };
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Corners> boxes;
    std::vector<Candidate> candidates;
    for (int index = 0; index < trial % 50; ++index) {
      boxes.push_back(corners_of({below(10), below(10), below(8), below(8)}));
      for (int label = 0; label < 3; ++label) candidates.push_back({below(6), index, label});
    }
    const Suppression rules{below(5) / 8, random() % 60, random() % 20, random() % 60};
    const auto expected = suppress_plainly(candidates, boxes, rules);
    const auto actual = suppress(candidates, rules, [&](const Candidate& next) { return boxes[next.index]; });
    ASSERT_TRUE(std::ranges::equal(actual, expected,
                                   [](const Candidate& a, const Candidate& b) {
                                     return a.index == b.index && a.label == b.label && a.score == b.score;
                                   }))
        << "trial " << trial;
  }
}

TEST(DetectionBoxes, OnlyTheBoxesThatAreNeededAreDecoded) {
  std::vector<Candidate> candidates(10'000);
  for (int i = 0; i < 10'000; ++i) candidates[i] = {static_cast<float>(i), i};
  int decoded = 0;
  const auto results = suppress(candidates, {.max_results = 10}, [&](const Candidate& next) {
    ++decoded;
    return Corners{next.score, 0, next.score + 1, 1};
  });
  EXPECT_EQ(results.size(), 10);
  EXPECT_EQ(decoded, 10);
}

}  // namespace
}  // namespace tercel::ir
