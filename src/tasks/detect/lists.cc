// Detectors that give their final boxes.
#include "base/text.h"
#include "tasks/detect/heads.h"

namespace tercel::tasks {
namespace {

// All of an output, as rows of so many numbers.
Table as_rows(const Output& output, int64_t columns) {
  return {&output.numbers, 0, element_count(output.shape) / columns, columns, columns};
}

const Output* output_called(const Evidence& evidence, std::initializer_list<std::string_view> words) {
  const Output* found = nullptr;
  for (const Output& output : evidence.outputs) {
    const std::string name = lower_case(fmt::format("{} {}", output.info.name, fmt::join(output.info.aliases, " ")));
    const bool called =
        std::ranges::any_of(words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
    // TensorFlow's exports also have "raw_detection_boxes" and the like.
    if (called && (found == nullptr || output.info.name.size() < found->info.name.size())) found = &output;
  }
  return found;
}

}  // namespace

Heads read_lists(const Evidence& evidence) {
  const Output* boxes = output_called(evidence, {"box", "dets"});
  const Output* classes = output_called(evidence, {"class", "label"});
  const Output* scores = output_called(evidence, {"score", "conf"});
  const Output* count = output_called(evidence, {"num_", "count"});
  // TensorFlow puts y first. The others that have a count call it "num_dets".
  bool y_first = output_called(evidence, {"num_detections"}) != nullptr;
  if (const auto& task = evidence.model.task(); task && task->outputs.size() == 4) {
    std::tie(boxes, classes, scores, count) =
        std::tuple(&evidence.outputs[task->outputs[0]], &evidence.outputs[task->outputs[1]],
                   &evidence.outputs[task->outputs[2]], &evidence.outputs[task->outputs[3]]);
    y_first = true;
  } else if (boxes == count) {
    boxes = output_called(evidence, {"box"});
  }
  if (boxes == nullptr || classes == nullptr || boxes->shape.empty()) return {};
  const int64_t columns = scores == nullptr ? 5 : 4;  // the fifth is the score
  if (boxes->shape.back() != columns) return {};
  const Table corners = as_rows(*boxes, columns);
  Head head{.scores = scores == nullptr ? corners.from(4) : as_rows(*scores, 1),
            .box = corner_boxes(corners.part(0, 4), evidence.input, y_first),
            .classes = as_rows(*classes, 1)};
  if (head.scores.rows != corners.rows || head.classes->rows != corners.rows) return {};
  if (count != nullptr && element_count(count->shape) == 1 && count->numbers[0] < static_cast<float>(corners.rows)) {
    head.scores.rows = static_cast<int64_t>(std::max(count->numbers[0], 0.F));
  }
  return {.heads = {head}, .final = true};
}

// A row is (picture, class, score, x0, y0, x1, y1), and picture -1 ends the list.
Heads read_detection_output(const Evidence& evidence) {
  const auto& task = evidence.model.task();
  const Output& output = evidence.outputs[task && task->outputs.size() == 1 ? task->outputs[0] : 0];
  std::optional<Table> table = output.table();
  if (!table || table->columns != 7 || (evidence.options.decoder.empty() && output.shape.size() != 4)) return {};
  for (int64_t row = 0; row < table->rows; ++row) {
    if ((*table)(row) < 0) table->rows = row;
  }
  return {.heads = {{.scores = table->part(2, 1),
                     .box = corner_boxes(table->from(3), evidence.input),
                     .classes = table->part(1, 1)}},
          .final = true};
}

}  // namespace tercel::tasks
