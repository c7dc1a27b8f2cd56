#include "base/error.h"
#include "tercel/stream.h"

namespace tercel {

Cascade::Cascade(Task detector, std::vector<Task> tasks) : detector_(std::move(detector)), tasks_(std::move(tasks)) {
  if (detector_.kind() != TaskKind::kDetect) {
    invalid_argument("a cascade starts with a detector, and this model's task is {}", name_of(detector_.kind()));
  }
  if (tasks_.empty()) invalid_argument("a cascade needs a task to run on each crop");
}

std::vector<Crop> Cascade::operator()(const Image& image) const {
  std::vector<Crop> crops;
  Result found = detector_(image);
  for (Detection& detection : std::get<std::vector<Detection>>(found)) crops.push_back({std::move(detection)});
  for (const Task& task : tasks_) {
    const auto region = [](const Crop& crop) { return Region{crop.detection.box, crop.detection.keypoints}; };
    if (task.model().options().max_batch <= 1) {
      for (Crop& crop : crops) crop.results.push_back(task(image, region(crop)));
      continue;
    }
    std::vector<std::pair<Job, Placement>> jobs;
    for (const Crop& crop : crops) {
      const PreparedImage input = task.prepare(image, region(crop));
      jobs.emplace_back(task.model().submit(input.tensor, {.share_inputs = true}), input.placement);
    }
    for (std::size_t i = 0; i < crops.size(); ++i) {
      crops[i].results.push_back(task.decode(jobs[i].first.result(), jobs[i].second));
    }
  }
  return crops;
}

void Cascade::warmup() const {
  detector_.model().warmup();
  for (const Task& task : tasks_) task.model().warmup();
}

std::vector<Result> results_of(std::span<const Crop> crops) {
  std::vector<Result> results;
  std::vector<Detection> boxes;
  for (const Crop& crop : crops) {
    Detection& box = boxes.emplace_back(crop.detection);
    for (const Result& result : crop.results) {
      const auto* classes = std::get_if<std::vector<Class>>(&result);
      if (classes != nullptr && !classes->empty()) {
        const Class& best = classes->front();
        box.label = best.label.empty() ? std::to_string(best.id) : best.label;
        box.score = best.score;
      } else if (classes == nullptr && !std::holds_alternative<Embedding>(result)) {
        results.push_back(result);
      }
    }
  }
  results.emplace_back(std::move(boxes));
  return results;
}

}  // namespace tercel
