#include "cli/task_arguments.h"

#include "cli/feeder.h"

namespace tercel::cli {
namespace {

void parse_task(const std::string& text, TaskArguments& arguments) {
  arguments.raw = text == "raw";
  if (!arguments.raw) arguments.kind = task_named(text);
}

std::vector<std::array<float, 4>> read_priors(const std::string& path) {
  const Tensor stored = Tensor::open(path);
  if (stored.shape().size() != 2 || stored.shape()[1] != 4) {
    invalid_argument("{} is {}, but priors are [boxes, 4]", path, type_text(stored.dtype(), stored.shape()));
  }
  const Tensor numbers = dequantized(stored, {});
  std::vector<std::array<float, 4>> priors(stored.shape()[0]);
  for (std::size_t i = 0; i < numbers.size(); ++i) priors[i / 4][i % 4] = numbers.values<float>()[i];
  return priors;
}

// What the options for pictures change is the task's own preprocessing, where it has one.
Task with_pictures(const Model& model, std::optional<TaskKind> kind, TaskOptions options,
                   const PictureArguments& pictures) {
  if (!any_given(pictures)) return Task(model, kind, options);
  try {
    options.preprocess = Task(model, kind, options).preprocess();
  } catch (const Error&) {
    if (!numbers_given(pictures)) throw;  // any other fault shows again below
  }
  options.preprocess = changed_by(pictures, options.preprocess.value_or(Preprocess()));
  return Task(model, kind, options);
}

}  // namespace

void add_task_options(CLI::App& command, TaskArguments& arguments) {
  TaskOptions& options = arguments.options;
  const auto add = [&](const char* name, const char* value_name, auto& target, auto parse, const char* help) {
    return add_parsed(command, name, value_name, target, parse, help)->group("Results");
  };
  const auto text = [](const std::string& given, auto& target) { target = given; };
  add("--task", "TASK", arguments, parse_task,
      "classify, detect, pose, segment, embed, or raw for a summary of the outputs (default: by the model)");
  add("--decoder", "FAMILY", options.decoder, text,
      "Such as yolov8, yolox, ssd or yunet, where the outputs do not show it");
  add("--labels", "FILE", arguments.labels, text, "A text file with one label a line");
  command.add_option("--label-offset", options.label_offset, "Class i has label i + N")
      ->type_name("N")
      ->group("Results");
  add("--threshold", "SCORE", options.threshold, result_of(parse_fraction), "The least score of a box (default: 0.25)");
  add("--iou", "SHARE", options.iou, result_of(parse_fraction), "Boxes that overlap by more are one (default: 0.45)");
  add("--classes", "ID|LABEL,...", options, add_classes, "Report only these")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add("--top,--max-results", "N", options.max_results, result_of(parse_count),
      "The most results (default: 5 classes, or 100)");
  add("--anchors", "W,H,...;W,H,...", options.anchors, result_of(parse_anchors),
      "For a detector that ends in grids, finest first");
  add("--priors", "FILE", arguments.priors, text, "A .npy file with the anchor of each box of an SSD");
  add_picture_options(command, arguments.pictures);
}

TaskOptions TaskArguments::with_files() const {
  TaskOptions complete = options;
  if (labels) complete.labels = read_labels(*labels);
  if (priors) complete.priors = read_priors(*priors);
  return complete;
}

Task make_task(const Model& model, const TaskArguments& arguments) {
  if (arguments.raw) invalid_argument("--task raw is only for tercel run");
  Task task = with_pictures(model, arguments.kind, arguments.with_files(), arguments.pictures);
  if (!task.decoder().empty()) tell(fmt::format("task {}, decoder {}", name_of(task.kind()), task.decoder()));
  tell_preprocess(model, 0, task.preprocess(), arguments.pictures);
  return task;
}

void state_task(Graph& graph, const TaskArguments& arguments) {
  TaskOptions options = arguments.with_files();
  const PictureArguments& pictures = arguments.pictures;
  const bool asked = arguments.kind || options != TaskOptions();
  if (!asked && !any_given(pictures)) return;
  const Model model = load(graph, {.device = "reference"});
  if (!asked) return graph.set_input(model.inputs().at(0).name, {.preprocess = preprocess_from(model, 0, pictures)});
  // Making the task checks the options against the model.
  const Task task = make_task(model, arguments);
  if (any_given(pictures) || !model.preprocess()) options.preprocess = task.preprocess();
  graph.set_task(task.kind(), options);
}

Json result_json(const Result& result) { return Json::parse(to_json(result)); }

}  // namespace tercel::cli
