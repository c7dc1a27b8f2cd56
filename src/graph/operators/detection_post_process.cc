// DetectionPostProcess: the end of a detector in TFLite, whose attributes keep their names.
//
//   inputs:   offsets [batch, anchors, 4 or more] and anchors [anchors, 4], both as (y, x, height, width);
//             scores [batch, anchors, classes], perhaps with a background class in front
//   outputs:  boxes [batch, rows, 4] as (y0, x0, y1, x1); classes and scores [batch, rows]; counts [batch]
#include "graph/operators/detection.h"

namespace tercel::ir {
namespace {

struct PostProcess {
  int64_t classes;
  int64_t detections;
  int64_t classes_per_detection;
  int64_t detections_per_class;
  bool by_class;  // else each anchor competes once, with its best score
  float min_score;
  float max_overlap;
  CentredBox divisors;

  explicit PostProcess(const Attributes& attributes)
      : classes(attributes.get<int64_t>("num_classes")),
        detections(attributes.get<int64_t>("max_detections")),
        classes_per_detection(attributes.integer("max_classes_per_detection", 1)),
        detections_per_class(attributes.integer("detections_per_class", 100)),
        by_class(attributes.flag("use_regular_nms")),
        min_score(attributes.get<float>("nms_score_threshold")),
        max_overlap(attributes.get<float>("nms_iou_threshold")),
        divisors{attributes.get<float>("x_scale"), attributes.get<float>("y_scale"), attributes.get<float>("w_scale"),
                 attributes.get<float>("h_scale")} {}
};

Types infer_post_process(const Call& call) {
  const PostProcess settings(call.attributes());
  const auto [fewest, most] = std::minmax(
      {settings.classes, settings.detections, settings.classes_per_detection, settings.detections_per_class});
  if (fewest < 1 || most > std::numeric_limits<std::int32_t>::max()) {
    invalid_model("its numbers of classes and detections must be positive 32-bit integers");
  }
  for (int input = 0; input < 3; ++input) {
    call.expect_float(input);
    call.expect_rank(input, input == 2 ? 2 : 3, input == 2 ? 2 : 3);
  }
  const Shape& scores = call.shape(1);
  check_candidate_count(scores);
  const int64_t batch = same_length(call.shape()[0], scores[0], "the batch sizes of boxes and scores");
  same_length(same_length(call.shape()[1], scores[1], "the numbers of boxes and of scores"), call.shape(2)[0],
              "the numbers of boxes and of anchors");
  same_length(call.shape(2)[1], 4, "the length of an anchor and that of a box");
  same_length(std::min<int64_t>(call.shape()[2], 4), 4, "the length of the offsets and that of a box");
  if (scores[2] != settings.classes + 1) same_length(scores[2], settings.classes, "the numbers of scores and classes");
  if (call.node().outputs.size() != 4) invalid_model("it must have 4 outputs");
  const Type column{DType::kFloat32, {batch, settings.detections * settings.classes_per_detection}};
  return {{DType::kFloat32, {batch, column.shape[1], 4}}, column, column, {DType::kFloat32, {batch}}};
}

// `first` is the position of the first anchor's first class, and `stride` the distance to the next anchor's.
std::vector<Candidate> find_candidates(const PostProcess& settings, const RealNumbers& scores, int64_t first,
                                       int64_t anchors, int64_t stride) {
  std::vector<Candidate> candidates;
  candidates.reserve(anchors);
  scores.with_stored([&, classes = settings.classes](const auto* stored) {
    for (std::int32_t anchor = 0; anchor < anchors; ++anchor) {
      const auto* row = stored + first + anchor * stride;
      auto best = row[0];
      for (int64_t label = 1; label < classes; ++label) best = std::max(best, row[label]);
      if (!(scores.real(best) >= settings.min_score)) continue;
      if (!settings.by_class) candidates.push_back({scores.real(best), anchor});
      for (std::int32_t label = 0; settings.by_class && label < classes; ++label) {
        const float score = scores.real(row[label]);
        if (score >= settings.min_score) candidates.push_back({score, anchor, label});
      }
    }
  });
  return candidates;
}

// The best classes of one anchor, whose scores start at `first`.
std::vector<Candidate> best_classes(const PostProcess& settings, const RealNumbers& scores, int64_t first) {
  std::vector<Candidate> classes;
  for (std::int32_t label = 0; label < settings.classes; ++label) {
    if (const float score = scores[first + label]; !std::isnan(score)) classes.push_back({score, 0, label});
  }
  const int64_t count = std::min(settings.classes_per_detection, int64_t{std::ssize(classes)});
  std::partial_sort(classes.begin(), classes.begin() + count, classes.end(), ranks_before);
  classes.resize(count);
  return classes;
}

void evaluate_post_process(const Call& call, std::span<Tensor> outputs) {
  const PostProcess settings(call.attributes());
  const RealNumbers offsets(call, 0);
  const RealNumbers scores(call, 1);
  const RealNumbers anchors(call, 2);
  const int64_t anchor_count = call.shape(1)[1];
  const int64_t stride = call.shape(1)[2];
  Suppression rules{.max_overlap = settings.max_overlap, .max_results = static_cast<std::size_t>(settings.detections)};
  if (settings.by_class) rules.max_results_per_label = settings.detections_per_class;
  for (Tensor& output : outputs) std::ranges::fill(output.values<float>(), 0.F);
  for (int64_t image = 0; image < call.shape()[0]; ++image) {
    const auto box_of = [&](const Candidate& candidate) {
      const auto [y, x, height, width] = anchors.corners(int64_t{candidate.index} * 4);
      const auto [dy, dx, dh, dw] = offsets.corners((image * anchor_count + candidate.index) * call.shape()[2]);
      const CentredBox& by = settings.divisors;
      return decode_box({x, y, width, height}, {dx / by.x, dy / by.y, dw / by.width, dh / by.height});
    };
    const int64_t first = image * anchor_count * stride + stride - settings.classes;
    const std::vector<Selected> results =
        suppress(find_candidates(settings, scores, first, anchor_count, stride), rules, box_of);
    outputs[3].values<float>()[image] = static_cast<float>(results.size());
    for (int64_t i = 0; i < std::ssize(results); ++i) {
      const Selected& result = results[i];
      int64_t row = image * outputs[1].shape()[1] + i * (settings.by_class ? 1 : settings.classes_per_detection);
      for (const Candidate& guess : settings.by_class
                                        ? std::vector<Candidate>{{result.score, result.index, result.label}}
                                        : best_classes(settings, scores, first + result.index * stride)) {
        std::ranges::copy(std::array{result.box.y0, result.box.x0, result.box.y1, result.box.x1},
                          &outputs[0].values<float>()[row * 4]);
        outputs[1].values<float>()[row] = static_cast<float>(guess.label);
        outputs[2].values<float>()[row++] = guess.score;
      }
    }
  }
}

}  // namespace

Operator detection_post_process_operator() {
  return {.name = "DetectionPostProcess",
          .kind = Kind::kStored,
          .min_inputs = 3,
          .max_inputs = 3,
          .attributes = {"detections_per_class", "h_scale", "max_classes_per_detection", "max_detections",
                         "nms_iou_threshold", "nms_score_threshold", "num_classes", "use_regular_nms", "w_scale",
                         "x_scale", "y_scale"},
          .infer = infer_post_process,
          .evaluate = evaluate_post_process};
}

}  // namespace tercel::ir
