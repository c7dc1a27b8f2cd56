// tercel compile
#include "base/file.h"
#include "cli/commands.h"
#include "cli/differences.h"
#include "cli/file_arguments.h"
#include "cli/task_arguments.h"
#include "tercel/quantize.h"

namespace tercel::cli {
namespace {

struct CompileArguments : CommonArguments {
  std::string model;
  std::string output;
  std::vector<std::string> calibration;
  std::optional<std::string> script;
  TaskArguments task;
};

Json report_json(const QuantizeReport& report) {
  Json layers = Json::array();
  for (const QuantizedLayer& layer : report.layers)
    layers.push_back({{"name", layer.name}, {"precision", layer.precision}, {"macs", layer.macs}});
  return {{"outputs", differences_json(report.outputs)},
          {"layers", layers},
          {"int8_share", report.int8_share},
          {"float_bytes", report.float_bytes},
          {"bytes", report.bytes},
          {"float_seconds", report.float_seconds},
          {"seconds", report.seconds},
          {"speedup", report.speedup()},
          {"calibration_samples", report.calibration_samples},
          {"held_out_samples", report.held_out_samples},
          {"notes", report.notes}};
}

int compile_command(const CompileArguments& arguments) {
  std::vector<std::string> sources = arguments.calibration;
  sources.insert(sources.end(), {arguments.model, arguments.script.value_or(""), arguments.task.labels.value_or(""),
                                 std::filesystem::path(arguments.model).replace_extension(".bin")});
  check_target(arguments.output, "-o", sources);
  Graph graph = read(arguments.model);
  const LoadOptions load_options = arguments.load_options(arguments.model);
  if (!load_options.shapes.empty()) in_file(arguments.model, [&] { graph.reshape(load_options.shapes); });
  const QuantizeOptions options{.script = arguments.script ? Script::open(*arguments.script) : Script(),
                                .edit = [&](Graph& edited) { state_task(edited, arguments.task); },
                                .threads = load_options.threads,
                                .progress = show_progress};
  std::optional<QuantizeReport> report;
  if (arguments.calibration.empty()) {
    graph = apply_script(graph, options.script);
    options.edit(graph);
  } else {
    const QuantizedGraph quantized = quantize(graph, samples_named(arguments.calibration, graph), options);
    graph = static_cast<const Graph&>(quantized);
    report = quantized.report;
  }
  // What cannot be loaded is not written.
  const Model model = in_file(arguments.model, [&] { return load(graph); });
  graph.save(arguments.output);

  const std::uintmax_t bytes = std::filesystem::file_size(arguments.output);
  if (model.preprocess()) tell(fmt::format("the file states the preprocessing: {}", describe(*model.preprocess())));
  if (arguments.json) {
    print_json({{"file", arguments.output}, {"file_bytes", bytes}, {"report", report ? report_json(*report) : Json()}});
    return 0;
  }
  if (report) fmt::print("{}\n", describe(*report));
  fmt::print("Wrote    {}, {:.3g} MB\n", printable(arguments.output), static_cast<double>(bytes) / 1e6);
  return 0;
}

}  // namespace

Command add_compile(CLI::App& app) {
  const auto shared = std::make_shared<CompileArguments>();
  CompileArguments& arguments = *shared;
  CLI::App& command =
      *app.add_subcommand("compile", "Write a model as one .tercel file, quantized if samples are given");
  command.add_option("MODEL", arguments.model, "The model")->required()->type_name("");
  command.add_option("-o,--output", arguments.output, "The file to write")->required()->type_name("OUT.tercel");
  command
      .add_option("--calibrate", arguments.calibration,
                  "Quantize, with a folder of pictures or .npy files, or a .npy file of samples; may be repeated")
      ->allow_extra_args(false)
      ->type_name("[NAME=]DIR|.npy");
  command.add_option("--script", arguments.script, "A model script")->type_name("F.alls");
  add_common_options(command, arguments);
  command.remove_option(command.get_option("--device"));
  add_task_options(command, arguments.task);
  return {&command, [shared] { return compile_command(*shared); }};
}

}  // namespace tercel::cli
