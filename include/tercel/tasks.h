#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tercel/image.h"
#include "tercel/model.h"
#include "tercel/preprocess.h"
#include "tercel/results.h"
#include "tercel/task_options.h"

namespace tercel {

/// Reads a UTF-8 text file with one label a line. Where every line starts with a number (`0 person`, `0: person`) and
/// the least is 0 or 1, those are the labels' positions, and a gap is an empty label. Blank lines are skipped.
TERCEL_API std::vector<std::string> read_labels(const std::filesystem::path& path);

/// How an input takes pictures, where the model shows it: a uint8 NHWC input takes the pixels as they are, and a file
/// may state the convention of its first input.
TERCEL_API std::optional<Preprocess> known_preprocess(const Model& model, std::size_t input = 0);

/// `given`, or else `known_preprocess`. It is an error if there is neither, if their colours, means or stds conflict,
/// or if the result does not fit the input's integer range. Nothing is guessed.
/// A quantized NHWC input is resized bilinearly, as in TensorFlow, unless another interpolation is stated.
TERCEL_API Preprocess choose_preprocess(const Model& model, const std::optional<Preprocess>& given = {},
                                        std::size_t input = 0);

/// The numbers that an output stands for, as float32. `info` is its entry in `Model::outputs`.
TERCEL_API Tensor dequantized(const Tensor& output, const TensorInfo& info);

/// A part of a picture for a task to look at, such as what a detector found.
struct Region {
  std::optional<Box> box;  ///< By default, all of the picture.
  /// A face's five, as a `Detection` has them. An embedder turns and scales the face to put them in their usual
  /// places, and then needs no box. Other tasks ignore them.
  std::vector<Keypoint> landmarks;
};

/// A model, with the way from a picture to its input and from its outputs to an answer. Like a model, it may be used
/// from any number of threads, and copies share one. The classes below are tasks whose kind is known.
class TERCEL_API Task {
 public:
  /// Without `kind`, it is `evident_kind`, and an error if there is none.
  explicit Task(Model model, std::optional<TaskKind> kind = {}, const TaskOptions& options = {});

  /// The kind that the decoder in `options`, the model's file or its outputs leave no doubt of.
  static std::optional<TaskKind> evident_kind(const Model& model, const TaskOptions& options = {});

  TaskKind kind() const;
  const Model& model() const;
  const Preprocess& preprocess() const;
  /// Empty for a kind that has no decoders.
  std::string_view decoder() const;

  /// Positions in the result are in the pixels of the whole picture, whatever the region.
  Result operator()(const Image& image, const Region& region = {}) const;

  /// The stages of that call, for running them side by side:
  /// `decode(model().run(prepared.tensor), prepared.placement)`.
  PreparedImage prepare(const Image& image, const Region& region = {}) const;
  Result decode(const Outputs& outputs, const Placement& placement) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

struct ClassifierOptions {
  std::vector<std::string> labels;  ///< By default, those in the model's file.
  /// Class `id` has the label `id + label_offset`. Without it, there must be as many labels as classes.
  std::optional<int> label_offset;
  std::optional<int> top;                ///< The most classes to return: by default what the file says, or 5.
  std::optional<Preprocess> preprocess;  ///< See `choose_preprocess`.
};

/// Turns a classifier's output into its best classes. Quantized scores are dequantized, and logits go through softmax.
class TERCEL_API ClassDecoder {
 public:
  /// Refuses a model that is not `suited`, and labels that do not fit it.
  explicit ClassDecoder(const Model& model, const ClassifierOptions& options = {});

  /// True if the model has one output, which is one list of scores.
  static bool suited(const Model& model);

  /// Best first; of equal scores, the lower id.
  std::vector<Class> operator()(const Tensor& output) const;

 private:
  TensorInfo output_;
  std::vector<std::string> labels_;
  std::optional<int> label_offset_;
  int top_;
};

/// A task whose kind, and so whose type of result, is known.
template <TaskKind kKind>
class TaskOf : public Task {
 public:
  explicit TaskOf(Model model, const TaskOptions& options = {}) : Task(std::move(model), kKind, options) {}

  auto operator()(const Image& image, const Region& region = {}) const {
    return std::get<static_cast<std::size_t>(kKind)>(Task::operator()(image, region));
  }
};

/// Says what a picture shows: `std::vector<Class>`.
class Classifier : public TaskOf<TaskKind::kClassify> {
 public:
  explicit Classifier(Model model, const ClassifierOptions& options = {})
      : TaskOf(std::move(model), {.preprocess = options.preprocess,
                                  .labels = options.labels,
                                  .label_offset = options.label_offset,
                                  .max_results = options.top}) {}
};

/// Finds objects or faces: `std::vector<Detection>`.
using Detector = TaskOf<TaskKind::kDetect>;
/// Finds people's skeletons: `std::vector<Pose>`.
using PoseEstimator = TaskOf<TaskKind::kPose>;
/// Gives each pixel a class: `Segmentation`.
using Segmenter = TaskOf<TaskKind::kSegment>;
/// Describes a picture or a face, for comparing it with others (see tercel/learning.h): `Embedding`.
using Embedder = TaskOf<TaskKind::kEmbed>;

}  // namespace tercel
