// DetectionOutput: the end of a detector in OpenVINO IR, whose attributes keep their names.
//
//   inputs:  offsets [batch, priors * (1 or classes) * 4]; scores [batch, priors * classes];
//            priors [1 or batch, 1 or 2, priors * (4 or 5)], as corners and then, if there are two rows, variances;
//            optionally a first stage's scores [batch, priors * 2] and offsets, which move the priors
//   output:  [1, 1, rows, 7] as (picture, class, score, x0, y0, x1, y1), by picture and class; picture -1 ends the list
#include "graph/operators/detection.h"
#include "graph/operators/families.h"

namespace tercel::ir {
namespace {

enum OutputInput : std::uint8_t { kOffsets, kClassScores, kPriors, kFirstScores, kFirstOffsets };
constexpr int kRowLength = 7;

struct OutputLayout {
  int64_t prior_length;  // priors in pixels have a picture's number in front
  int64_t priors = kFreeAxis;
  int64_t classes = kFreeAxis;
  int64_t boxes_per_prior = kFreeAxis;
};

OutputLayout output_layout(const Call& call) {
  OutputLayout layout{call.attributes().flag("normalized") ? 4 : 5};
  const int64_t numbers = call.shape(kPriors)[2];
  const int64_t scores = call.shape(kClassScores)[1];
  if (numbers == kFreeAxis || scores == kFreeAxis) return layout;
  layout.priors = numbers / layout.prior_length;
  if (layout.priors == 0 || numbers % layout.prior_length != 0 || scores % layout.priors != 0 || scores == 0) {
    invalid_model("{} scores do not fit {} numbers of priors", scores, numbers);
  }
  layout.classes = scores / layout.priors;
  layout.boxes_per_prior = call.attributes().flag("share_location", true) ? 1 : layout.classes;
  return layout;
}

bool offsets_move_corners(const Call& call) {
  return call.attributes().choice("code_type", {"corner", "center_size"}) == 0;
}

Types infer_detection_output(const Call& call) {
  for (int input = 0; input < call.input_count(); ++input) {
    call.expect_float(input);
    call.expect_rank(input, input == kPriors ? 3 : 2, input == kPriors ? 3 : 2);
    if (input != kPriors || call.shape(input)[0] != 1) {
      same_length(call.shape(input)[0], call.shape()[0], "the batch sizes of its inputs");
    }
  }
  offsets_move_corners(call);
  check_candidate_count(call.shape(kClassScores));
  const auto [prior_length, priors, classes, boxes_per_prior] = output_layout(call);
  same_length(call.shape()[1], element_count(Shape{priors, boxes_per_prior, 4}), "the numbers of offsets and corners");
  if (!call.attributes().flag("variance_encoded_in_target") || call.shape(kPriors)[1] != 1) {
    same_length(call.shape(kPriors)[1], 2, "the rows of priors given and needed");
  }
  if (call.has(kFirstScores)) {
    same_length(call.shape(kFirstScores)[1], element_count(Shape{priors, 2}), "the first stage's scores and priors");
    same_length(call.shape(kFirstOffsets)[1], call.shape()[1], "the two stages' numbers of offsets");
  }
  const int64_t keep = call.attributes().get<int64_t>("keep_top_k");
  const int64_t top = call.attributes().integer("top_k", -1);
  const int64_t each = keep > 0 ? keep : element_count(Shape{keep == -1 && top > 0 ? top : priors, classes});
  return {{call.dtype(), {1, 1, element_count(Shape{call.shape()[0], each}), kRowLength}}};
}

Corners clip_to_picture(const Corners& box) {
  const auto clip = [](float number) { return std::clamp(number, 0.F, 1.F); };
  return {clip(box.x0), clip(box.y0), clip(box.x1), clip(box.y1)};
}

// Turns priors and offsets into boxes, in which the picture is 1 by 1.
class PriorDecoder {
 public:
  explicit PriorDecoder(const Call& call)
      : layout_(output_layout(call)),
        priors_(call, kPriors),
        picture_stride_(call.shape(kPriors)[0] == 1 ? 0 : element_count(call.shape(kPriors), 1, 3)),
        has_variances_(!call.attributes().flag("variance_encoded_in_target")),
        moves_corners_(offsets_move_corners(call)),
        clips_(call.attributes().flag("clip_before_nms")) {
    if (call.has(kFirstOffsets)) stages_.emplace_back(call, kFirstOffsets);
    stages_.emplace_back(call, kOffsets);
    if (call.attributes().flag("normalized")) return;
    width_ = static_cast<float>(call.attributes().integer("input_width", 1));
    height_ = static_cast<float>(call.attributes().integer("input_height", 1));
  }

  Corners decode(int64_t picture, const Candidate& candidate) const {
    const int64_t prior = candidate.index;
    const int64_t first = picture * picture_stride_;
    const Corners scale = has_variances_ ? priors_.corners(first + layout_.priors * layout_.prior_length + prior * 4)
                                         : Corners{1, 1, 1, 1};
    const int64_t row = (picture * layout_.priors + prior) * layout_.boxes_per_prior;
    Corners box = priors_.corners(first + (prior + 1) * layout_.prior_length - 4);
    box = {box.x0 / width_, box.y0 / height_, box.x1 / width_, box.y1 / height_};
    for (const RealNumbers& offsets : stages_) {
      const Corners raw = offsets.corners((row + candidate.label % layout_.boxes_per_prior) * 4);
      const auto [a, b, c, d] = Corners{raw.x0 * scale.x0, raw.y0 * scale.y0, raw.x1 * scale.x1, raw.y1 * scale.y1};
      box = moves_corners_ ? Corners{box.x0 + a, box.y0 + b, box.x1 + c, box.y1 + d}
                           : decode_box(centre_of(box), {a, b, c, d});
      if (clips_) box = clip_to_picture(box);
    }
    return box;
  }

 private:
  OutputLayout layout_;
  RealNumbers priors_;
  std::vector<RealNumbers> stages_;
  int64_t picture_stride_;
  bool has_variances_;
  bool moves_corners_;
  bool clips_;
  float width_ = 1;
  float height_ = 1;
};

// With "decrease_label_id", class 0 is dropped, each prior competes only with its best class, and "top_k" counts all
// classes together.
std::vector<Candidate> output_candidates(const Call& call, const RealNumbers& scores, int64_t picture) {
  const Attributes& attributes = call.attributes();
  const OutputLayout layout = output_layout(call);
  const bool best_only = attributes.flag("decrease_label_id");
  const int64_t background = attributes.integer("background_label_id", 0);
  const float given = attributes.get("confidence_threshold", 0.F);
  const float threshold = best_only ? std::nextafter(given, -kInfinity) : given;
  const float min_objectness = attributes.get("objectness_score", 0.F);
  const auto objectness = call.has(kFirstScores) ? std::optional(RealNumbers(call, kFirstScores)) : std::nullopt;
  std::vector<Candidate> candidates;
  scores.with_stored([&](const auto* stored) {
    for (std::int32_t prior = 0; prior < layout.priors; ++prior) {
      const int64_t row = picture * layout.priors + prior;
      if (objectness && (*objectness)[row * 2 + 1] < min_objectness) continue;
      for (std::int32_t label = best_only ? 1 : 0; label < layout.classes; ++label) {
        const float score = scores.real(stored[row * layout.classes + label]);
        if (!(score > threshold) || label == background) continue;
        if (!best_only || candidates.empty() || candidates.back().index != prior) {
          candidates.push_back({score, prior, label});
        } else if (score > candidates.back().score) {
          candidates.back() = {score, prior, label};
        }
      }
    }
  });
  if (const int64_t top = attributes.integer("top_k", -1); best_only && top >= 0 && top < std::ssize(candidates)) {
    std::nth_element(candidates.begin(), candidates.begin() + top, candidates.end(), ranks_before);
    candidates.resize(top);
  }
  return candidates;
}

void evaluate_detection_output(const Call& call, std::span<Tensor> outputs) {
  const Attributes& attributes = call.attributes();
  const auto limit = [&](std::string_view name) {
    const int64_t count = attributes.integer(name, -1);
    return count < 0 ? Suppression::kAll : static_cast<std::size_t>(std::min<int64_t>(count, INT32_MAX));
  };
  const Suppression rules{.max_overlap = attributes.get<float>("nms_threshold"),
                          .max_results = limit("keep_top_k"),
                          .max_candidates_per_label = limit("top_k")};
  const PriorDecoder decoder(call);
  const RealNumbers scores(call, kClassScores);
  const int first_label = attributes.flag("decrease_label_id") ? 1 : 0;
  const bool clips = attributes.flag("clip_after_nms");
  std::vector<float> rows;
  for (int64_t picture = 0; picture < call.shape()[0]; ++picture) {
    std::vector<Selected> results =
        suppress(output_candidates(call, scores, picture), rules,
                 [&](const Candidate& candidate) { return decoder.decode(picture, candidate); });
    std::ranges::sort(results, [](const Selected& a, const Selected& b) {
      return a.label != b.label ? a.label < b.label : ranks_before(a, b);
    });
    for (const Selected& result : results) {
      const Corners box = clips ? clip_to_picture(result.box) : result.box;
      rows.insert(rows.end(), {static_cast<float>(picture), static_cast<float>(result.label - first_label),
                               result.score, box.x0, box.y0, box.x1, box.y1});
    }
  }
  rows.push_back(-1);
  rows.resize(outputs[0].size());
  assign(outputs[0], rows);
}

}  // namespace

Operator detection_output_operator() {
  return {
      .name = "DetectionOutput",
      .kind = Kind::kStored,
      .min_inputs = 3,
      .max_inputs = 5,
      .attributes = {"background_label_id", "clip_after_nms", "clip_before_nms", "code_type", "confidence_threshold",
                     "decrease_label_id", "input_height", "input_width", "keep_top_k", "nms_threshold", "normalized",
                     "objectness_score", "share_location", "top_k", "variance_encoded_in_target"},
      .infer = infer_detection_output,
      .evaluate = evaluate_detection_output};
}

}  // namespace tercel::ir
