#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/error.h"
#include "tercel/preprocess.h"

namespace tercel {

enum class TaskKind : std::uint8_t { kClassify, kDetect, kPose, kSegment, kEmbed };

/// "classify", "detect", "pose", "segment" or "embed".
TERCEL_API std::string_view name_of(TaskKind kind);
TERCEL_API TaskKind task_named(std::string_view name);

/// What is left unset comes from the model's file, or else has its default.
struct TaskOptions {
  /// The model's family, which says how its outputs are read and, for most, how it takes pictures. It is needed where
  /// the outputs could be read in several ways. docs/tasks.md lists the names.
  std::string decoder;
  /// See `choose_preprocess`.
  std::optional<Preprocess> preprocess;
  std::vector<std::string> labels;
  /// Class `id` has the label `id + label_offset`. Without it, there must be as many labels as classes.
  std::optional<int> label_offset;
  /// The least score of a result. By default 0.25, but 0 for classes and for OpenPose, and 0.5 for a mask of one
  /// channel.
  std::optional<float> threshold;
  /// Of two boxes of one class that overlap by more, only the better stays. By default 0.45.
  std::optional<float> iou;
  /// The ids of the classes to report. By default, all.
  std::vector<int> classes;
  /// By default 100, but 5 for classes.
  std::optional<int> max_results;
  std::optional<int> max_results_per_class;
  /// For a detector whose outputs are its grids, finest first: the width and height of each anchor of a cell, one after
  /// another, in the input's pixels.
  std::vector<std::vector<float>> anchors;
  /// For an SSD whose file leaves them out: each box's anchor as centre x, centre y, width and height, in fractions of
  /// the input.
  std::vector<std::array<float, 4>> priors;
  /// What an SSD's offsets of centres and of sizes are divided by. By default 10 and 5.
  std::optional<std::array<float, 2>> box_scales;
  /// More `classes`, by their labels.
  std::vector<std::string> class_labels;

  bool operator==(const TaskOptions&) const = default;
};

/// What a model's file says that the model is for.
struct TaskInfo {
  TaskKind kind = TaskKind::kClassify;
  /// Without `preprocess` and `labels`, which a model has even if it has no task.
  TaskOptions options;

  /// If the model ends in a detection operator: its number of classes, and the positions among the model's outputs of
  /// its results. Both are derived when the model is loaded.
  int classes = 0;
  std::vector<int> outputs;
};

}  // namespace tercel
