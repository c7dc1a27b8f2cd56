// A task's stages, and the settling of its options.
#include "graph/task.h"

#include "base/tensor.h"
#include "image/picture_input.h"
#include "image/prepare.h"
#include "tasks/alignment.h"
#include "tasks/convention.h"
#include "tasks/decoding.h"
#include "tasks/part_affinity.h"

namespace tercel {
namespace {

// `options`, completed by what the file says of this kind of task.
TaskOptions with_stated(const Model& model, TaskKind kind, const TaskOptions& options) {
  TaskOptions stated = model.task() && model.task()->kind == kind ? model.task()->options : TaskOptions();
  stated.labels = model.labels();
  return ir::completed(options, stated);
}

// The input's size for a picture of `otherwise`, where the model's axes are free.
Size input_size_for(const TensorInfo& input, Size otherwise) {
  const PictureInput axes(input);
  const auto length = [&](int axis, int free) {
    return input.shape[axis] == kFreeAxis ? free : static_cast<int>(input.shape[axis]);
  };
  return {length(axes.height_axis + 1, otherwise.width), length(axes.height_axis, otherwise.height)};
}

// Outputs that have the shapes of real ones. Where the model does not state those, it is run on zeros.
std::vector<Tensor> sample_outputs(const Model& model, Size size) {
  std::vector<Tensor> samples;
  for (const TensorInfo& output : model.outputs()) {
    if (is_static(output.shape)) samples.push_back(zeros(output.dtype, output.shape));
  }
  if (samples.size() == model.outputs().size()) return samples;
  const TensorInfo& input = model.inputs()[0];
  const Tensor blank = zeros(input.dtype, PictureInput(input).shape_for(size));
  const Outputs outputs = model.run(blank);
  return {outputs.begin(), outputs.end()};
}

tasks::Reading recognize(const Model& model, TaskKind kind, const TaskOptions& options) {
  const std::optional<Preprocess>& stated = options.preprocess ? options.preprocess : model.preprocess();
  const Size usual = stated && stated->size ? *stated->size : Size{256, 256};
  const Size size = input_size_for(model.inputs()[0], {round_up(usual.width, 32), round_up(usual.height, 32)});
  const Box all{0, 0, static_cast<float>(size.width), static_cast<float>(size.height)};
  const std::vector<Tensor> samples = sample_outputs(model, size);
  const tasks::Evidence evidence(model, samples, options, {all, all, size});
  if (kind == TaskKind::kDetect) return recognize_detections(evidence);
  if (kind == TaskKind::kPose) return recognize_poses(evidence);
  return kind == TaskKind::kSegment ? recognize_mask(evidence) : recognize_embedding(evidence);
}

void check_classes(const TaskOptions& options, int64_t classes) {
  if (classes > 0) tasks::check_label_count(std::ssize(options.labels), classes, options.label_offset);
  for (const int id : options.classes) {
    if (id < 0 || (classes > 0 && id >= classes)) {
      invalid_argument("classes has the id {}, but the model's are from 0{}", id,
                       classes > 0 ? fmt::format(" to {}", classes - 1) : " on");
    }
  }
}

bool has_heatmaps_and_fields(const Model& model) {
  for (const TensorInfo& heatmaps : model.outputs()) {
    for (const int axis : {1, 3}) {
      Shape fields = heatmaps.shape;
      if (fields.size() != 4 || std::exchange(fields[axis], tasks::kAffinityFields) != tasks::kHeatmaps) continue;
      if (std::ranges::count(model.outputs(), fields, &TensorInfo::shape) > 0) return true;
    }
  }
  return false;
}

TaskKind kind_or_error(const Model& model, const TaskOptions& options) {
  if (const std::optional<TaskKind> kind = Task::evident_kind(model, options)) return *kind;
  invalid_argument(
      "the model does not say what it is for, and its outputs ({}) do not show it; give the task (--task classify, "
      "detect, pose, segment or embed), or its family (--decoder)",
      tasks::describe_outputs(model));
}

}  // namespace

struct Task::State {
  Model model;
  TaskKind kind;
  TaskOptions options;  // complete, with the decoder and the preprocessing that are used
  std::optional<ClassDecoder> classes;
};

std::optional<TaskKind> Task::evident_kind(const Model& model, const TaskOptions& options) {
  if (!options.decoder.empty()) return ir::family_named(options.decoder).kind;
  if (model.task()) return model.task()->kind;
  // An embedding is shaped like a classifier's logits, so it takes more than the shape.
  const bool has_classes = !options.labels.empty() || !model.labels().empty();
  if (ClassDecoder::suited(model) && (has_classes || model.outputs()[0].probabilities)) return TaskKind::kClassify;
  const auto having = [&](std::size_t rank, int64_t columns) {
    return std::ranges::count_if(model.outputs(), [&](const TensorInfo& output) {
      return output.shape.size() == rank && output.shape.back() == columns;
    });
  };
  const std::size_t count = model.outputs().size();
  if (count == 0) return std::nullopt;
  const TensorInfo& first = model.outputs()[0];
  if (has_heatmaps_and_fields(model) || (count == 1 && first.shape == Shape{1, 1, 17, 3})) return TaskKind::kPose;
  const bool yunet = (count == 12 && having(3, 10) == 3) || (count == 3 && having(2, 14) == 1);
  if (yunet || (count == 2 && having(3, 16) == 1 && having(3, 1) == 1)) return TaskKind::kDetect;
  const bool holds_ids = first.dtype == DType::kInt64 || first.dtype == DType::kInt32;
  const auto long_axes = std::ranges::count_if(first.shape, [](int64_t length) { return length > 16; });
  if (count == 1 && holds_ids && long_axes == 2) return TaskKind::kSegment;
  return std::nullopt;
}

Task::Task(Model model, std::optional<TaskKind> kind, const TaskOptions& options) {
  if (!kind) kind = kind_or_error(model, options);
  TaskOptions stated = with_stated(model, *kind, options);
  const auto state = std::make_shared<State>(State{std::move(model), *kind, std::move(stated)});
  TaskOptions& settled = state->options;
  ir::check_task(*kind, settled);
  ir::find_classes(settled, settled.labels);
  if (state->model.outputs().empty()) invalid_argument("the model has no output");
  if (state->model.inputs().size() != 1)
    invalid_argument("a task takes one picture, but this model has {} inputs", state->model.inputs().size());
  const bool named = !settled.decoder.empty();
  if (*kind == TaskKind::kClassify) {
    const int top = settled.classes.empty() ? settled.max_results.value_or(5) : std::numeric_limits<int>::max();
    state->classes.emplace(state->model, ClassifierOptions{settled.labels, settled.label_offset, top});
    check_classes(settled,
                  state->model.outputs()[0].shape.empty() ? 1 : std::ranges::max(state->model.outputs()[0].shape));
  } else {
    const tasks::Reading reading = recognize(state->model, *kind, settled);
    if (!named) settled.decoder = reading.decoder;
    check_classes(settled, reading.classes);
  }
  settled.preprocess = settled.decoder.empty() ? choose_preprocess(state->model, settled.preprocess)
                                               : tasks::family_preprocess(state->model, settled.preprocess,
                                                                          ir::family_named(settled.decoder), named);
  state_ = state;
}

TaskKind Task::kind() const { return state_->kind; }
const Model& Task::model() const { return state_->model; }
const Preprocess& Task::preprocess() const { return *state_->options.preprocess; }
std::string_view Task::decoder() const { return state_->options.decoder; }

PreparedImage Task::prepare(const Image& image, const Region& region) const {
  const TensorInfo& input = model().inputs()[0];
  // These halve their input five times, and add the halves up again.
  const bool halves = kind() != TaskKind::kClassify && kind() != TaskKind::kEmbed;
  const PrepareOptions options{.threads = model().threads(), .multiple = halves ? 32 : 1};
  // Other points, such as those of a BlazeFace, give way to a box.
  if (kind() == TaskKind::kEmbed && (region.box ? region.landmarks.size() == 5 : !region.landmarks.empty())) {
    const Size size = input_size_for(input, preprocess().size.value_or(Size{112, 112}));
    return prepare_with(tasks::aligned_face(image, region.landmarks, size, decoder()), input, preprocess(), options);
  }
  if (!region.box) return prepare_with(image, input, preprocess(), options);
  PreparedImage prepared = prepare_with(image.crop(*region.box), input, preprocess(), options);
  const Box corner = image.whole_pixels(*region.box);
  Box& part = prepared.placement.picture;
  part = {part.x0 + corner.x0, part.y0 + corner.y0, part.x1 + corner.x0, part.y1 + corner.y0};
  return prepared;
}

Result Task::decode(const Outputs& outputs, const Placement& placement) const {
  const TaskOptions& options = state_->options;
  if (outputs.size() != model().outputs().size() || placement.input_size.width < 1 || placement.input_size.height < 1) {
    invalid_argument("decode takes the outputs of the task's own model, and the placement that prepare gave");
  }
  const tasks::Evidence evidence(model(), {outputs.begin(), outputs.end()}, options, placement);
  if (kind() == TaskKind::kDetect) return decode_detections(evidence);
  if (kind() == TaskKind::kPose) return decode_poses(evidence);
  if (kind() == TaskKind::kSegment) return decode_mask(evidence);
  if (kind() == TaskKind::kEmbed) return decode_embedding(evidence);
  std::vector<Class> best = (*state_->classes)(outputs[0]);
  std::erase_if(best, [&](const Class& found) {
    return found.score < options.threshold.value_or(0) || !evidence.wants_class(found.id);
  });
  best.resize(std::min<std::size_t>(best.size(), options.max_results.value_or(5)));
  return best;
}

Result Task::operator()(const Image& image, const Region& region) const {
  const PreparedImage prepared = prepare(image, region);
  return decode(model().run(prepared.tensor), prepared.placement);
}

}  // namespace tercel
