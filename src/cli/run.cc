// tercel run
#include <algorithm>

#include "cli/commands.h"
#include "cli/feeder.h"
#include "cli/output_summary.h"
#include "cli/printing.h"
#include "cli/result_text.h"
#include "cli/saver.h"
#include "cli/task_arguments.h"

namespace tercel::cli {
namespace {

struct RunArguments : CommonArguments {
  std::string model;
  std::vector<std::string> inputs;
  TaskArguments task;
  std::optional<std::string> save;
  std::optional<std::string> draw;
};

// What to make of the outputs; none for a summary of them. Only classes can be had from arrays or several inputs.
std::optional<TaskKind> choose_kind(const Model& model, const std::vector<Feed>& feeds,
                                    const TaskArguments& arguments) {
  const TaskOptions& options = arguments.options;
  const bool one_picture = model.inputs().size() == 1 && !has_arrays(feeds);
  const bool asked = arguments.labels || options.max_results;
  std::optional<TaskKind> kind = arguments.kind ? arguments.kind : Task::evident_kind(model, options);
  if (!kind && asked && ClassDecoder::suited(model)) kind = TaskKind::kClassify;
  if (arguments.raw) kind.reset();
  if (kind && kind != TaskKind::kClassify && !one_picture) {
    if (arguments.kind || !options.decoder.empty()) {
      invalid_argument("the task {} is for pictures, and a model with one input; give --task raw", name_of(*kind));
    }
    kind.reset();
  }
  if (!kind && (arguments.labels || options != TaskOptions())) {
    tell(
        "--labels and the other options for results are not used: the outputs are only summarized; give --task or "
        "--decoder");
  }
  return kind;
}

Json preprocess_json(const Preprocess& used) {
  const auto numbers = [](const auto& three) {
    return Json{shortest(three[0]), shortest(three[1]), shortest(three[2])};
  };
  return {{"color", name_of(used.color)},
          {"mean", numbers(used.mean)},
          {"std", numbers(used.std)},
          {"resize", name_of(used.resize)},
          {"pad", shortest(used.pad)},
          {"size", used.size ? Json{used.size->width, used.size->height} : Json()},
          {"interpolation", name_of(used.interpolation.value_or(Interpolation::kAntialias))},
          {"align", name_of(used.align.value_or(Align::kCenter))}};
}

struct RunResult {
  std::optional<Result> found;
  std::vector<OutputSummary> outputs;
  std::vector<std::filesystem::path> saved;
  std::optional<std::filesystem::path> drawn;

  void add_to(Json& json) const {
    if (found) json.update(result_json(*found));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      json["outputs"].push_back(outputs[i].json());
      if (!saved.empty()) json["outputs"].back()["file"] = saved[i].string();
    }
    if (drawn) json["drawn"] = drawn->string();
  }

  void print() const {
    if (found) fmt::print("{}", result_text(*found));
    for (std::size_t i = 0; !found && i < outputs.size(); ++i) fmt::print("{}", outputs[i].text());
    for (const std::filesystem::path& path : saved) tell("saved " + path.string());
    if (drawn) tell("drew " + drawn->string());
  }
};

class Runner {
 public:
  explicit Runner(const RunArguments& arguments)
      : model_(load(arguments.model, arguments.load_options(arguments.model))),
        feeds_(assign_files(model_, arguments.inputs)),
        wants_summaries_(arguments.json) {
    TaskArguments given = arguments.task;
    given.kind = choose_kind(model_, feeds_, given);
    if (given.kind && model_.inputs().size() == 1 && !has_arrays(feeds_)) {
      task_ = make_task(model_, given);
    } else {
      const TaskOptions options = given.with_files();
      if (given.kind)
        classes_.emplace(model_, ClassifierOptions{options.labels, options.label_offset, options.max_results});
      feeder_.emplace(model_, feeds_, given.pictures);
    }
    if (arguments.draw && !task_) invalid_argument("--draw needs pictures and a task; give --task or --decoder");
    if (arguments.draw) drawings_ = drawing_paths(*arguments.draw, feeds_);
    if (arguments.save) saver_.emplace(*arguments.save, model_, feeds_);
  }

  const std::vector<Feed>& feeds() const { return feeds_; }

  Json preprocessing() const {
    Json json = Json::object();
    for (std::size_t input = 0; input < model_.inputs().size(); ++input) {
      const std::optional<Preprocess> used = task_ ? task_->preprocess() : feeder_->preprocessing()[input];
      if (used) json[model_.inputs()[input].name] = preprocess_json(*used);
    }
    return json;
  }

  RunResult run(std::size_t index) const { return task_ ? run_task(index) : run_files(index); }

 private:
  template <class Body>
  decltype(auto) for_feed(std::size_t index, const Body& body) const {
    return in_context([&] { return feeds_[index].title; }, body);
  }

  RunResult report(std::size_t index, const Outputs& outputs, std::optional<Result> found) const {
    RunResult result{std::move(found)};
    if (saver_) result.saved = saver_->save(index, outputs);
    for (std::size_t i = 0; (wants_summaries_ || !result.found) && i < outputs.size(); ++i) {
      result.outputs.emplace_back(outputs[i], model_.outputs()[i]);
    }
    return result;
  }

  RunResult run_task(std::size_t index) const {
    const Image image = Image::open(feeds_[index].files[0]);
    const PreparedImage prepared = for_feed(index, [&] { return task_->prepare(image); });
    const Outputs outputs = for_feed(index, [&] { return model_.run(prepared.tensor); });
    RunResult result =
        report(index, outputs, for_feed(index, [&] { return task_->decode(outputs, prepared.placement); }));
    if (!drawings_.empty()) draw(image, *result.found).save(result.drawn.emplace(drawings_[index]));
    return result;
  }

  RunResult run_files(std::size_t index) const {
    const std::vector<Tensor> tensors = feeder_->read(feeds_[index]);
    const std::vector<TensorView> views(tensors.begin(), tensors.end());
    const Outputs outputs = for_feed(index, [&] { return model_.run(views); });
    if (!classes_) return report(index, outputs, {});
    const Shape& declared = model_.outputs()[0].shape;
    if (!declared.empty() && declared[0] == kFreeAxis && outputs[0].shape()[0] != 1) {
      tell(feeds_[index].title + ": classes are printed for one picture at a time, and this is a batch");
      return report(index, outputs, {});
    }
    return report(index, outputs, for_feed(index, [&] { return (*classes_)(outputs[0]); }));
  }

  Model model_;
  std::vector<Feed> feeds_;
  bool wants_summaries_;
  // Either a task, or a feeder and perhaps a decoder.
  std::optional<Task> task_;
  std::optional<Feeder> feeder_;
  std::optional<ClassDecoder> classes_;
  std::optional<Saver> saver_;
  std::vector<std::filesystem::path> drawings_;
};

int run_command(const RunArguments& arguments) {
  const Runner runner(arguments);
  const std::vector<Feed>& feeds = runner.feeds();
  Json results = Json::array();
  std::size_t done = 0;
  for (std::size_t index = 0; index < feeds.size(); ++index) {
    Json json = {{"input", feeds[index].title}};
    try {
      const RunResult result = runner.run(index);
      if (arguments.json) {
        result.add_to(json);
      } else {
        if (feeds.size() > 1) fmt::print("{}{}:\n", done > 0 ? "\n" : "", printable(feeds[index].title));
        result.print();
      }
      ++done;
    } catch (const Error& error) {
      tell(error.what());
      json["error"] = error.what();
    }
    results.push_back(std::move(json));
  }
  if (arguments.json && done > 0) {
    print_json({{"model", arguments.model}, {"preprocess", runner.preprocessing()}, {"results", std::move(results)}});
  }
  return done == feeds.size() ? 0 : kFailure;
}

}  // namespace

Command add_run(CLI::App& app) {
  const auto shared = std::make_shared<RunArguments>();
  RunArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("run", "Run a model on pictures or arrays");
  command.add_option("MODEL", arguments.model, "An ONNX, TFLite or OpenVINO IR file")->required()->type_name("");
  command.add_option("INPUT", arguments.inputs, "JPEG, PNG, BMP or .npy files; NAME=FILE feeds the input NAME")
      ->required()
      ->type_name("");
  command.add_option("--draw", arguments.draw, "Draw the results: a .jpg or .png file, or a folder")->type_name("OUT");
  command.add_option("--save", arguments.save, "Write each output there as a .npy file")->type_name("DIR");
  command.add_flag("--dequantize", arguments.load.dequantize, "Save quantized outputs as float32");
  add_common_options(command, arguments);
  add_task_options(command, arguments.task);
  return {&command, [shared] { return run_command(*shared); }};
}

}  // namespace tercel::cli
