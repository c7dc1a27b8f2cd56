// Which family a detector's outputs are of, and the choice among their boxes.
#include <cmath>

#include "graph/task.h"
#include "tasks/detect/heads.h"

namespace tercel::tasks {
namespace {

struct DetectorFamily {
  std::string_view name;
  Heads (*read)(const Evidence&);
  std::string_view outputs;
};

constexpr auto kDetectorFamilies = std::to_array<DetectorFamily>({
    {"ssd", read_ssd,
     "lists of boxes, classes and scores, or offsets [1, N, 4] and scores [1, N, classes], or their grids"},
    {"detection_output", read_detection_output, "[1, 1, N, 7]"},
    {"retinanet", read_retinanet, "grids of offsets and of scores, or lists of boxes, classes and scores"},
    {"yolov5", read_yolov5, "[1, N, 5 + classes], or a grid for each stride"},
    {"yolov8", read_yolov8, "[1, 4 + classes, N] or [1, N, 6], or grids of boxes and of scores"},
    {"yolov10", read_yolov10, "[1, N, 6]"},
    {"yolox", read_yolox, "[1, N, 5 + classes] with a row for each cell, or grids of boxes, objectness and scores"},
    {"yunet", read_yunet, "12 outputs, or 3 of 14, 2 and 1 columns"},
    {"blazeface", read_blazeface, "[1, N, 16] and [1, N, 1]"},
});

const DetectorFamily& detector_family(std::string_view decoder) {
  return *std::ranges::find(kDetectorFamilies, ir::family_named(decoder).name, &DetectorFamily::name);
}

// The decoders that the outputs point to, when none is named.
std::vector<std::string_view> likely_decoders(const Evidence& evidence) {
  TaskOptions unnamed = evidence.options;
  unnamed.decoder.clear();
  const Evidence doubting(evidence, unnamed);
  std::vector<std::string_view> names;
  for (const DetectorFamily& family : kDetectorFamilies) {
    if (!family.read(doubting).heads.empty()) names.push_back(family.name);
  }
  return names;
}

[[noreturn]] void ask_for_decoder(const Evidence& evidence, std::vector<std::string_view> names) {
  const bool several = !names.empty();
  for (const DetectorFamily& family : kDetectorFamilies) {
    if (!several) names.push_back(family.name);
  }
  invalid_argument("the model gives {}, which {}; name its family with decoder= (--decoder), from {}",
                   describe_outputs(evidence.model),
                   several ? "could be read in several ways" : "does not show what kind of detector it is",
                   fmt::join(names, ", "));
}

Heads read_named(const Evidence& evidence) {
  const DetectorFamily& family = detector_family(evidence.options.decoder);
  Heads heads = family.read(evidence);
  if (!heads.heads.empty()) return heads;
  const std::vector<std::string_view> likely = likely_decoders(evidence);
  invalid_argument("the decoder {} reads {}, but for its {}x{} input the model gives {}; {}", family.name,
                   family.outputs, evidence.input.width, evidence.input.height, describe_outputs(evidence.model),
                   likely.empty() ? "check the model's family" : fmt::format("try {}", fmt::join(likely, " or ")));
}

// Adds the scores of one head that pass. `first` is the index of its first row among all heads'.
void add_candidates(const Head& head, const Heads& all, const Evidence& evidence, int first,
                    std::vector<ir::Candidate>& candidates) {
  const float threshold = evidence.options.threshold.value_or(0.25F);
  const bool logits = !all.final && !all.geometric_mean && head.scores.holds_logits();
  const bool object_logits = head.objectness && !all.geometric_mean && head.objectness->holds_logits();
  const auto probability = [](float number, bool is_logit) {
    return is_logit ? sigmoid(number) : std::clamp(number, 0.F, 1.F);
  };
  // Neither factor is above 1, so each must reach this by itself.
  const float least = 0.999F * (all.geometric_mean ? threshold * threshold : threshold);
  const bool sifts_logits = head.objectness ? object_logits : logits;
  for (const int row : head.objectness.value_or(head.scores).rows_reaching(sifts_logits ? logit_of(least) : least)) {
    const float objectness = head.objectness ? probability((*head.objectness)(row), object_logits) : 1;
    const int best = all.every_class ? 0 : head.scores.best_column(row);
    for (int column = best; column < (all.every_class ? head.scores.columns : best + 1); ++column) {
      const float product = objectness * probability(head.scores(row, column), logits);
      const float score = all.geometric_mean ? std::sqrt(product) : product;
      constexpr float kMostClasses = 1 << 20;
      const float id = head.classes ? std::round((*head.classes)(row)) : static_cast<float>(column);
      if (score >= threshold && score > 0 && id >= 0 && id < kMostClasses &&
          evidence.wants_class(static_cast<int>(id))) {
        candidates.push_back({score, first + row, static_cast<int>(id)});
      }
    }
  }
}

bool holds_a_pixel(const Box& box) {
  return std::round(box.x0) < std::round(box.x1) && std::round(box.y0) < std::round(box.y1);
}

}  // namespace

int stride_of(Size input, Size grid) {
  int stride = 1;
  while (input.width / stride > grid.width || input.height / stride > grid.height) stride *= 2;
  return stride;
}

BoxUnit::BoxUnit(const Table& boxes, Size input) {
  // A box may reach well outside the input, but no detector's boxes all lie within its first four pixels.
  if (boxes.reaches(4)) return;
  x = static_cast<float>(input.width);
  y = static_cast<float>(input.height);
}

std::function<ir::Corners(int)> corner_boxes(const Table& boxes, Size input, bool y_first) {
  return [=, unit = BoxUnit(boxes, input)](int row) {
    return unit(y_first ? y_after_x(boxes.four(row)) : boxes.four(row));
  };
}

std::vector<Detection> select_boxes(const Heads& heads, const Evidence& evidence) {
  std::vector<ir::Candidate> candidates;
  std::vector<int> firsts = {0};
  for (const Head& head : heads.heads) {
    add_candidates(head, heads, evidence, firsts.back(), candidates);
    firsts.push_back(firsts.back() + static_cast<int>(head.scores.rows));
  }
  const auto locate = [&](const ir::Candidate& candidate) {
    const auto index = std::ranges::upper_bound(firsts, candidate.index) - firsts.begin() - 1;
    return std::pair(&heads.heads[index], candidate.index - firsts[index]);
  };
  const TaskOptions& options = evidence.options;
  ir::Suppression rules{
      .max_overlap = options.iou.value_or(heads.final ? std::numeric_limits<float>::infinity() : 0.45F),
      .max_results = evidence.max_results(),
      .accepts = [&](const ir::Corners& box) { return holds_a_pixel(evidence.in_picture(box)); }};
  if (options.max_results_per_class) rules.max_results_per_label = *options.max_results_per_class;
  const auto box_of = [&](const ir::Candidate& candidate) {
    const auto [head, row] = locate(candidate);
    return head->box(row);
  };
  std::vector<Detection> detections;
  for (const ir::Selected& kept : ir::suppress(std::move(candidates), rules, box_of)) {
    detections.push_back({kept.label, evidence.label_of(kept.label), kept.score, evidence.in_picture(kept.box)});
    const auto [head, row] = locate(kept);
    if (!head->keypoints) continue;
    for (const Keypoint& point : head->keypoints(row))
      detections.back().keypoints.push_back(evidence.in_picture(point));
  }
  return detections;
}

Reading recognize_detections(const Evidence& evidence) {
  if (evidence.options.decoder.empty()) {
    const std::vector<std::string_view> likely = likely_decoders(evidence);
    if (likely.size() != 1) ask_for_decoder(evidence, likely);
    TaskOptions named = evidence.options;
    named.decoder = likely[0];
    return recognize_detections({evidence, named});
  }
  const Head head = read_named(evidence).heads[0];
  const int stated = evidence.model.task() ? evidence.model.task()->classes : 0;
  return {detector_family(evidence.options.decoder).name, head.classes ? stated : head.scores.columns};
}

std::vector<Detection> decode_detections(const Evidence& evidence) {
  return select_boxes(read_named(evidence), evidence);
}

}  // namespace tercel::tasks
