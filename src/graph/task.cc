#include "graph/task.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/names.h"
#include "base/tensor.h"
#include "graph/preprocess.h"

namespace tercel {
namespace {
constexpr std::array<std::string_view, 5> kTaskNames = {"classify", "detect", "pose", "segment", "embed"};
}

std::string_view name_of(TaskKind kind) { return kTaskNames.at(static_cast<std::size_t>(kind)); }
TaskKind task_named(std::string_view name) { return choice_named<TaskKind>(kTaskNames, name, "the task"); }

namespace ir {
namespace {

constexpr Preprocess fitted(Fit resize, std::optional<Align> align = {}, Preprocess numbers = {}) {
  numbers.resize = resize;
  numbers.interpolation = Interpolation::kBilinear;
  numbers.align = align;
  return numbers;
}

constexpr Preprocess kYolo = fitted(Fit::kLetterbox, {}, {.std = {255, 255, 255}, .pad = 114});
constexpr Size kYoloSize{640, 640};

constexpr auto kModelFamilies = [] {
  using enum TaskKind;
  using enum Family::Agrees;
  return std::to_array<Family>({
      {"ssd", kDetect, fitted(Fit::kStretch)},
      {"detection_output", kDetect, fitted(Fit::kStretch)},
      {"retinanet", kDetect, fitted(Fit::kStretch)},
      {"yolov5", kDetect, kYolo, kOnColorToo, kYoloSize},
      {"yolov8", kDetect, kYolo, kOnColorToo, kYoloSize},
      {"yolov10", kDetect, kYolo, kOnColorToo, kYoloSize},
      {"yolox", kDetect, fitted(Fit::kLetterbox, Align::kTopLeft, {.color = Color::kBgr, .pad = 114}), kOnColorToo,
       kYoloSize},
      {"yunet", kDetect, fitted(Fit::kLetterbox, Align::kTopLeft, {.color = Color::kBgr}), kOnScaling},
      {"blazeface", kDetect, fitted(Fit::kLetterbox, {}, {.mean = {127.5, 127.5, 127.5}, .std = {127.5, 127.5, 127.5}}),
       kOnColorToo},
      {"openpose", kPose, fitted(Fit::kLetterbox, Align::kTopLeft)},
      {"movenet", kPose, fitted(Fit::kLetterbox), kOnColorToo, Size{256, 256}},
      {"yolov8_pose", kPose, kYolo, kOnColorToo, kYoloSize},
      {"arcface", kEmbed},
      {"sphereface", kEmbed},
  });
}();

// Later versions whose outputs are read as an earlier one's.
constexpr auto kSameFamily = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"yolov7", "yolov5"},
    {"yolov9", "yolov8"},
    {"yolo11", "yolov8"},
    {"yolo12", "yolov8"},
    {"yolo26", "yolov8"},
});

bool all_positive(std::span<const float> numbers) {
  return std::ranges::all_of(numbers, [](float number) { return std::isfinite(number) && number > 0; });
}

// The node that makes the values which reach `port` unchanged, and which of its results they are.
std::pair<const Node*, std::size_t> source_of(const Graph& graph, const Port& port) {
  ValueId value = port.value;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto result = std::ranges::find(node->outputs, value);
    if (result == node->outputs.end()) continue;
    if (!node->is("Identity") && !node->is("Cast") && !node->is("Quantize") && !node->is("Dequantize")) {
      return {&*node, result - node->outputs.begin()};
    }
    value = node->inputs[0];
  }
  return {nullptr, 0};
}

std::optional<TaskInfo> task_of_last_operator(const Graph& graph) {
  if (graph.outputs.size() > 16) return std::nullopt;  // no detector has so many, and each costs a search
  TaskInfo task{TaskKind::kDetect, {}, 0, std::vector<int>(4, -1)};
  for (int position = 0; position < std::ssize(graph.outputs); ++position) {
    const auto [node, result] = source_of(graph, graph.outputs[position]);
    if (node != nullptr && node->is("DetectionOutput")) {
      const Shape& scores = graph[node->inputs[1]].shape;
      const int64_t priors = graph[node->inputs[2]].shape.back() / (node->attributes.flag("normalized") ? 4 : 5);
      const int64_t classes = priors > 0 && scores.back() > 0 ? scores.back() / priors : 0;
      return TaskInfo{TaskKind::kDetect, {.decoder = "detection_output"}, static_cast<int>(classes), {position}};
    }
    if (node == nullptr || !node->is("DetectionPostProcess")) continue;
    task.options.decoder = "ssd";
    task.classes = static_cast<int>(node->attributes.get<int64_t>("num_classes"));
    task.outputs.at(result) = position;
  }
  return std::ranges::count(task.outputs, -1) == 0 ? std::optional(task) : std::nullopt;
}

bool same_scaling(const Preprocess& a, const Preprocess& b) {
  const auto close = [](float x, float y) { return std::abs(x - y) <= 0.005F * (std::abs(y) + 1); };
  return std::ranges::equal(a.mean, b.mean, close) && std::ranges::equal(a.std, b.std, close);
}

// The mean and std that set_input has put inside the model, behind its first input.
Preprocess inner_scaling(const Graph& graph) {
  Preprocess inner;
  ValueId pixels = graph.inputs[0].value;
  for (const Node& node : graph.nodes) {
    if (node.input(0) != pixels) continue;
    const bool scales = (node.is("Sub") || node.is("Div")) && graph[node.inputs[1]].constant;
    if (!scales && !node.is("Cast") && !node.is("Transpose")) break;
    pixels = node.output();
    if (!scales) continue;
    const std::vector<float> numbers = to_vector<float>(*graph[node.inputs[1]].constant);
    for (std::size_t c = 0; c < 3 && !numbers.empty(); ++c)
      (node.is("Sub") ? inner.mean : inner.std)[c] = numbers[c % numbers.size()];
    if (node.is("Div")) break;
  }
  return inner;
}

// What the graph keeps of a preprocess that is given with its task.
Preprocess stated_preprocess(const Graph& graph, Preprocess given) {
  check_preprocess(given);
  const Value& input = graph[graph.inputs[0].value];
  if (input.dtype == DType::kUint8 && !input.quantization && !same_scaling(given, {})) {
    if (!same_scaling(given, inner_scaling(graph))) {
      invalid_argument(
          "input '{}' is uint8, and cannot hold pixels that mean and std have scaled; leave those out, or give them to "
          "Graph.set_input with the dtype, so that the model applies them",
          graph.inputs[0].name);
    }
    given.mean = Preprocess().mean;
    given.std = Preprocess().std;
  }
  if (!graph.preprocess) return given;
  if (given.color != graph.preprocess->color || !same_scaling(given, *graph.preprocess)) {
    invalid_argument(
        "the preprocessing given ({}) conflicts with the model's own ({}); leave it out, or replace the model's with "
        "Graph.set_input(preprocess=)",
        describe(given), describe(*graph.preprocess));
  }
  return given;
}

}  // namespace

const Family& family_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& [later, earlier] : kSameFamily) name = name == later ? earlier : name;
  for (const Family& family : kModelFamilies) {
    if (family.name == name) return family;
    names.push_back(family.name);
  }
  for (const auto& same : kSameFamily) names.push_back(same.first);
  invalid_argument("the decoder is '{}'; choose from {}", name, fmt::join(names, ", "));
}

void check_task(TaskKind kind, const TaskOptions& options) {
  if (!options.decoder.empty() && family_named(options.decoder).kind != kind) {
    invalid_argument("the decoder '{}' is for the task '{}', not '{}'", options.decoder,
                     name_of(family_named(options.decoder).kind), name_of(kind));
  }
  for (const auto& [name, number] : {std::pair("threshold", options.threshold), {"iou", options.iou}}) {
    const bool is_fraction = !number || (*number >= 0 && *number <= 1);
    if (!is_fraction) invalid_argument("{} is {}, but must be from 0 to 1", name, *number);
  }
  for (const auto& [name, count] : {std::pair(kind == TaskKind::kClassify ? "top" : "max_results", options.max_results),
                                    {"max_results_per_class", options.max_results_per_class}}) {
    if (count && *count < 1) invalid_argument("{} is {}, but must be at least 1", name, *count);
  }
  for (const std::vector<float>& level : options.anchors) {
    if (level.empty() || level.size() % 2 != 0 || !all_positive(level)) {
      invalid_argument("the anchors of a grid are [{}], but must be pairs of a positive width and height",
                       fmt::join(level, ", "));
    }
  }
  for (const std::array<float, 4>& prior : options.priors) {
    if (!std::isfinite(prior[0] + prior[1]) || !all_positive(std::span(prior).subspan(2))) {
      invalid_argument("a prior is [{}], but must be a centre, and a positive width and height",
                       fmt::join(prior, ", "));
    }
  }
  if (options.box_scales && !all_positive(*options.box_scales)) {
    invalid_argument("box_scales are {}, but must be positive", fmt::join(*options.box_scales, " and "));
  }
}

TaskOptions completed(TaskOptions options, const TaskOptions& defaults) {
  const auto fill = [&](auto... fields) {
    const TaskOptions unset;
    ((options.*fields = options.*fields == unset.*fields ? defaults.*fields : options.*fields), ...);
  };
  using T = TaskOptions;
  // An offset belongs to the labels that it came with.
  if (options.labels.empty()) fill(&T::label_offset);
  if (options.class_labels.empty()) fill(&T::classes);
  fill(&T::decoder, &T::preprocess, &T::labels, &T::threshold, &T::iou, &T::max_results, &T::max_results_per_class,
       &T::anchors, &T::priors, &T::box_scales);
  return options;
}

void find_classes(TaskOptions& options, const std::vector<std::string>& labels) {
  for (const std::string& wanted : std::exchange(options.class_labels, {})) {
    const std::size_t before = options.classes.size();
    for (int64_t position = 0; position < std::ssize(labels); ++position) {
      const int64_t id = position - options.label_offset.value_or(0);
      if (labels[position] == wanted && id >= 0 && std::in_range<int>(id))
        options.classes.push_back(static_cast<int>(id));
    }
    if (options.classes.size() == before) {
      invalid_argument("no class has the label '{}'; give {}, or the class's id", wanted,
                       labels.empty() ? "the labels too" : "it as the labels spell it");
    }
  }
}

void check_against_family(const Preprocess& given, const Family& family) {
  if (family.agrees == Family::Agrees::kOnFitting) return;
  const Preprocess& own = family.preprocess;
  if ((given.color == own.color || family.agrees == Family::Agrees::kOnScaling) && same_scaling(given, own)) return;
  invalid_argument(
      "the preprocessing given ({}) conflicts with that of {} ({}); leave it out. If this export really differs from "
      "its family, make the model state that, with Graph.set_input(preprocess=) or tercel compile",
      describe(given), family.name, describe(own));
}

Preprocess completed(Preprocess preprocess, const Family& family, bool given) {
  const Preprocess& own = family.preprocess;
  if (!given && preprocess.resize == Fit::kStretch && !preprocess.interpolation) {
    preprocess.resize = own.resize;
    preprocess.pad = own.pad;
  }
  if (!preprocess.interpolation) preprocess.interpolation = own.interpolation;
  if (!preprocess.align && preprocess.resize == own.resize) preprocess.align = own.align;
  return preprocess;
}

void set_task(Graph& graph, TaskKind kind, TaskOptions options) {
  check_task(kind, options);
  if (graph.inputs.empty()) invalid_argument("the model has no input to take a picture");
  const Family* family = options.decoder.empty() ? nullptr : &family_named(options.decoder);
  const bool takes_pixels = graph[graph.inputs[0].value].dtype == DType::kUint8;
  const std::optional<Preprocess> given = std::exchange(options.preprocess, {});
  const bool has_convention = graph.preprocess || takes_pixels;
  if (given && family != nullptr && !has_convention) check_against_family(*given, *family);
  if (given) graph.preprocess = stated_preprocess(graph, *given);
  // Stated here, the family's serves calibration too.
  if (family != nullptr && graph.preprocess) {
    graph.preprocess = completed(*graph.preprocess, *family, given.has_value());
  } else if (family != nullptr && !has_convention && family->agrees != Family::Agrees::kOnFitting) {
    graph.preprocess = family->preprocess;
  }
  if (!options.labels.empty()) graph.labels = std::exchange(options.labels, {});
  find_classes(options, graph.labels);
  graph.task = TaskInfo{kind, std::move(options)};
}

std::optional<TaskInfo> task_of(const Graph& graph) {
  std::optional<TaskInfo> shown = task_of_last_operator(graph);
  if (!graph.task) return shown;
  if (!shown || shown->kind != graph.task->kind) return graph.task;
  shown->options = completed(graph.task->options, shown->options);
  return shown;
}

}  // namespace ir
}  // namespace tercel
