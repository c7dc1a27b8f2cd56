// tercel run
#include <algorithm>

#include "cli/commands.h"
#include "cli/feeder.h"
#include "cli/output_summary.h"
#include "cli/printing.h"
#include "cli/saver.h"
#include "tercel/tasks.h"

namespace tercel::cli {
namespace {

struct RunArguments : CommonArguments {
  std::string model;
  std::vector<std::string> inputs;
  PictureArguments pictures;
  std::string task;  // empty: told by the model
  std::optional<std::string> labels;
  std::optional<int> label_offset;
  std::optional<int> top;
  std::optional<std::string> save;
};

// An embedding is shaped like a classifier's logits, so it takes more than the shape to print classes.
std::optional<ClassDecoder> choose_decoder(const Model& model, const RunArguments& arguments) {
  ClassifierOptions options{.label_offset = arguments.label_offset};
  if (arguments.labels) options.labels = read_labels(*arguments.labels);
  if (arguments.top) options.top = *arguments.top;
  const bool asked = arguments.labels || arguments.top;
  const bool evident =
      ClassDecoder::suited(model) && (asked || !model.labels().empty() || model.outputs()[0].probabilities);
  if (arguments.task == "classify" || (arguments.task.empty() && evident)) return ClassDecoder(model, options);
  if (asked) tell("--labels and --top are not used: the outputs are not taken for one list of class scores");
  return std::nullopt;
}

Json preprocess_json(const Model& model, const Feeder& feeder) {
  const auto numbers = [](const auto& three) {
    return Json{shortest(three[0]), shortest(three[1]), shortest(three[2])};
  };
  Json json = Json::object();
  for (std::size_t input = 0; input < model.inputs().size(); ++input) {
    const std::optional<Preprocess>& used = feeder.preprocessing()[input];
    if (!used) continue;
    json[model.inputs()[input].name] = {
        {"color", name_of(used->color)}, {"mean", numbers(used->mean)},
        {"std", numbers(used->std)},     {"resize", name_of(used->resize)},
        {"pad", shortest(used->pad)},    {"size", used->size ? Json{used->size->width, used->size->height} : Json()}};
  }
  return json;
}

struct RunResult {
  std::vector<Class> classes;
  std::vector<OutputSummary> outputs;
  std::vector<std::filesystem::path> saved;

  void add_to(Json& json) const {
    for (const auto& [id, label, score] : classes) {
      json["classes"].push_back({{"id", id}, {"label", label}, {"score", shortest(score)}});
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      json["outputs"].push_back(outputs[i].json());
      if (!saved.empty()) json["outputs"].back()["file"] = saved[i].string();
    }
  }

  void print() const {
    for (const auto& [id, label, score] : classes) {
      fmt::print("{:.4f}  {:4}{}{}\n", score, id, label.empty() ? "" : "  ", printable(label));
    }
    for (std::size_t i = 0; classes.empty() && i < outputs.size(); ++i) fmt::print("{}", outputs[i].text());
    for (const std::filesystem::path& path : saved) tell("saved " + path.string());
  }
};

class Runner {
 public:
  explicit Runner(const RunArguments& arguments)
      : model_(load(arguments.model, arguments.load_options(arguments.model))),
        feeds_(assign_files(model_, arguments.inputs)),
        decoder_(choose_decoder(model_, arguments)),
        feeder_(model_, feeds_, arguments.pictures) {
    if (arguments.save) saver_.emplace(*arguments.save, model_, feeds_);
  }

  const std::vector<Feed>& feeds() const { return feeds_; }
  Json preprocessing() const { return preprocess_json(model_, feeder_); }

  RunResult run(std::size_t index) const {
    const std::vector<Tensor> tensors = feeder_.read(feeds_[index]);
    const std::vector<TensorView> views(tensors.begin(), tensors.end());
    const auto title = [&] { return feeds_[index].title; };
    const Outputs outputs = in_context(title, [&] { return model_.run(views); });
    RunResult result;
    if (saver_) result.saved = saver_->save(index, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) result.outputs.emplace_back(outputs[i], model_.outputs()[i]);
    if (!decoder_) return result;
    const Shape& declared = model_.outputs()[0].shape;
    if (!declared.empty() && declared[0] == kFreeAxis && outputs[0].shape()[0] != 1) {
      tell(title() + ": classes are printed for one picture at a time, and this is a batch");
    } else {
      result.classes = in_context(title, [&] { return (*decoder_)(outputs[0]); });
    }
    return result;
  }

 private:
  Model model_;
  std::vector<Feed> feeds_;
  std::optional<ClassDecoder> decoder_;
  Feeder feeder_;
  std::optional<Saver> saver_;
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
  command.add_option("--labels", arguments.labels, "A text file with one label a line")->type_name("FILE");
  command.add_option("--label-offset", arguments.label_offset, "Class i has label i + N")->type_name("N");
  add_parsed(command, "--top", "N", arguments.top, result_of(parse_count), "How many classes to print (default: 5)");
  command.add_option("--task", arguments.task, "Print classes, or a summary of the outputs (default: by the model)")
      ->check(CLI::IsMember({"classify", "raw"}))
      ->type_name("TASK");
  command.add_option("--save", arguments.save, "Write each output there as a .npy file")->type_name("DIR");
  command.add_flag("--dequantize", arguments.load.dequantize, "Save quantized outputs as float32");
  add_common_options(command, arguments);
  add_picture_options(command, arguments.pictures);
  return {&command, [shared] { return run_command(*shared); }};
}

}  // namespace tercel::cli
