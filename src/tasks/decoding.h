// From a model's outputs to an answer: what the kinds of task share.
#pragma once

#include <algorithm>
#include <string>

#include "tasks/table.h"
#include "tercel/tasks.h"

namespace tercel::tasks {

// One run's outputs, and what is known about them.
struct Evidence {
  Evidence(const Model& model, std::span<const Tensor> tensors, const TaskOptions& options, const Placement& placement);
  // The same outputs, with other options.
  Evidence(const Evidence& other, const TaskOptions& options)
      : model(other.model),
        options(options),
        placement(other.placement),
        input(other.input),
        channels_last(other.channels_last),
        outputs(other.outputs) {}

  // Every output as one, in the model's order; or none, if some output is something else.
  std::vector<Table> tables() const;
  // The same, with those of one size together, and the finest first.
  std::vector<std::vector<Grid>> grids() const;

  // From the input's pixels to the picture's. A box is clipped.
  Box in_picture(const ir::Corners& box) const;
  Keypoint in_picture(const Keypoint& point) const;

  std::string label_of(int id) const;
  bool wants_class(int id) const { return options.classes.empty() || std::ranges::count(options.classes, id) > 0; }
  std::size_t max_results() const { return options.max_results.value_or(100); }

  const Model& model;
  const TaskOptions& options;
  Placement placement;
  Size input;
  bool channels_last;  // of the input
  std::vector<Output> outputs;
};

// The decoders that a kind of task has are told by the shapes of the outputs, where those leave no doubt.
struct Reading {
  std::string_view decoder;
  int64_t classes = 0;  // 0 if the outputs do not show how many there are
};

// For each kind: a function that refuses outputs which it cannot read, and one that reads them.
Reading recognize_detections(const Evidence& evidence);
std::vector<Detection> decode_detections(const Evidence& evidence);
Reading recognize_poses(const Evidence& evidence);
std::vector<Pose> decode_poses(const Evidence& evidence);
Reading recognize_mask(const Evidence& evidence);
Segmentation decode_mask(const Evidence& evidence);
Reading recognize_embedding(const Evidence& evidence);
Embedding decode_embedding(const Evidence& evidence);

// Such as "float32[1, 84, 8400], float32[1, 32, 160, 160]".
std::string describe_outputs(const Model& model);

// Refuses labels that do not fit so many classes.
void check_label_count(int64_t count, int64_t classes, std::optional<int> offset);
// Empty for a class that has none.
std::string find_label(const std::vector<std::string>& labels, std::optional<int> offset, int id);

// True if the shape of one picture's output is a list of numbers.
bool is_one_list(const Shape& shape);

}  // namespace tercel::tasks
