// NonMaxSuppression, and the list of the operators that turn a detector's raw numbers into boxes.
#include "graph/operators/detection.h"

#include "graph/inference.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

enum SuppressionInput : std::uint8_t { kBoxes, kBoxScores, kMaxPerClass, kMaxOverlap, kMinScore, kSigma };

int64_t max_per_class(const Call& call) {
  return call.has(kMaxPerClass) ? std::max<int64_t>(to_vector<int64_t>(call.tensor(kMaxPerClass))[0], 0) : 0;
}

Types infer_suppression(const Call& call) {
  for (const int input : {kBoxes, kBoxScores}) {
    call.expect_float(input);
    call.expect_rank(input, 3, 3);
  }
  const Shape& scores = call.shape(kBoxScores);
  check_candidate_count(scores);
  same_length(call.shape()[0], scores[0], "the batch sizes of boxes and scores");
  same_length(call.shape()[1], scores[2], "the numbers of boxes and of scores");
  same_length(call.shape()[2], 4, "the length of a box and that of its corners");
  for (int input = kMaxPerClass; input < call.input_count(); ++input) {
    if (call.has(input) && element_count(call.shape(input)) != 1) invalid_model("input {} must be one number", input);
  }
  int64_t rows = kFreeAxis;
  if (call.attributes().flag("padded") && fully_known(call.value(kMaxPerClass))) {
    rows = element_count(Shape{scores[0], scores[1], max_per_class(call)});
  }
  return {{DType::kInt64, {rows, 3}}, {DType::kFloat32, {rows}}, {DType::kInt64, {}}};
}

void evaluate_suppression(const Call& call, std::span<Tensor> outputs) {
  const RealNumbers boxes(call, kBoxes);
  const RealNumbers scores(call, kBoxScores);
  const Shape& shape = call.tensor(kBoxScores).shape();
  const bool centred = call.attributes().flag("center_point_box");
  Suppression rules{.max_overlap = call.scalar(kMaxOverlap, 0),
                    .max_results = static_cast<std::size_t>(std::min(max_per_class(call), shape[2])),
                    .sigma = call.scalar(kSigma, 0),
                    .min_score = call.scalar(kMinScore, -kInfinity)};
  if (call.attributes().flag("suppress_equal")) rules.max_overlap = std::nextafter(rules.max_overlap, -kInfinity);
  // Here a candidate's index is that of its row of scores, and its label that of its box: the order of equal scores.
  std::vector<Candidate> found;
  for (std::int32_t row = 0; shape[2] > 0 && row < shape[0] * shape[1]; ++row) {
    std::vector<Candidate> candidates;
    scores.with_stored([&](const auto* stored) {
      for (std::int32_t i = 0; i < shape[2]; ++i) {
        const float score = scores.real(stored[row * shape[2] + i]);
        if (score > rules.min_score) candidates.push_back({score, i});
      }
    });
    const auto box_of = [&](const Candidate& candidate) {
      const auto [a, b, c, d] = boxes.corners((row / shape[1] * shape[2] + candidate.index) * 4);
      return centred ? corners_of({a, b, c, d})
                     : Corners{std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
    };
    for (const Selected& best : suppress(std::move(candidates), rules, box_of)) {
      found.push_back({best.score, row, best.index});
    }
  }
  if (call.attributes().flag("sort_by_score")) std::ranges::sort(found, ranks_before);

  const int64_t rows = call.attributes().flag("padded") ? element_count(Shape{shape[0], shape[1], max_per_class(call)})
                                                        : std::ssize(found);
  std::array results = {zeros(DType::kInt64, {rows, 3}), zeros(DType::kFloat32, {rows}),
                        make_scalar<int64_t>(std::ssize(found))};
  for (std::size_t i = 0; i < found.size(); ++i) {
    std::ranges::copy(std::array<int64_t, 3>{found[i].index / shape[1], found[i].index % shape[1], found[i].label},
                      &results[0].values<int64_t>()[i * 3]);
    results[1].values<float>()[i] = found[i].score;
  }
  std::copy_n(results.begin(), outputs.size(), outputs.begin());
}

}  // namespace

void define_detection(OperatorTable& table) {
  // Beyond ONNX: a sixth input for soft suppression; outputs for the scores and their count; "sort_by_score", across
  // classes and pictures; "suppress_equal", for an overlap of exactly the threshold; and "padded", which fills the
  // outputs with zeros to their greatest length.
  table.push_back({.name = "NonMaxSuppression",
                   .kind = Kind::kStored,
                   .min_inputs = 2,
                   .max_inputs = 6,
                   .parameters = {kMaxPerClass, kMaxOverlap, kMinScore, kSigma},
                   .attributes = {"center_point_box", "padded", "sort_by_score", "suppress_equal"},
                   .infer = infer_suppression,
                   .evaluate = evaluate_suppression});
  table.insert(table.end(), {detection_output_operator(), detection_post_process_operator(), prior_box_operator()});
}

}  // namespace tercel::ir
