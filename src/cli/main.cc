// The command line's grammar.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"
#include "cli/option_values.h"
#include "cli/printing.h"
#include "tercel/system.h"

namespace tercel::cli {
namespace {

// An option whose text `parse` turns into `target`. What it refuses is wrong usage.
template <class Target, class Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, const std::string& value_name, Target& target,
                        Parse parse, const std::string& help) {
  const auto store = [&target, parse](const std::string& text) {
    try {
      parse(text, target);
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
  };
  return command.add_option(name, CLI::callback_t(), help)->type_name(value_name)->each(store);
}

// For `add_parsed`, from a function that returns the value.
template <class Function>
auto result_of(Function function) {
  return [function](const std::string& text, auto& target) { target = function(text); };
}

void add_common_options(CLI::App& command, CommonArguments& arguments) {
  add_parsed(command, "--shape", "[NAME=]1x3x256x344", arguments.load.shapes, add_shape,
             "Another shape for an input; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add_parsed(command, "--threads", "N", arguments.load.threads, result_of(parse_count),
             "The most threads to use (default: all usable cores)");
  command.add_option("--device", arguments.load.device, "cpu (the default), or reference")->type_name("NAME");
  command.add_flag("--json", arguments.json, "Print one JSON object");
}

void add_picture_options(CLI::App& command, PictureArguments& arguments) {
  const auto add = [&](const char* name, const char* value_name, auto& target, auto parse, const char* help) {
    add_parsed(command, name, value_name, target, result_of(parse), help)
        ->group("Pictures, as (pixel - mean) / std with pixels in 0..255");
  };
  add("--color", "rgb|bgr", arguments.color, color_named, "The order of the model's channels (default: rgb)");
  add("--mean", "M|M,M,M", arguments.mean, parse_channel_numbers, "In the order of --color (default: 0)");
  add("--std", "S|S,S,S", arguments.std, parse_channel_numbers, "In the order of --color (default: 1)");
  add("--resize", "HOW", arguments.resize, fit_named, "stretch (the default), letterbox or crop");
  add("--pad", "PIXEL", arguments.pad, parse_number, "The value around a letterboxed picture (default: 0)");
  add("--size", "WIDTHxHEIGHT", arguments.size, parse_size, "For a model with free axes (default: the picture's)");
}

CLI::App& add_run(CLI::App& app, RunArguments& arguments) {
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
  return command;
}

CLI::App& add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& command = *app.add_subcommand("inspect", "Show a model's inputs, outputs, operators, work and memory");
  command.add_option("MODEL", arguments.model, "A model, even one that cannot run")->required()->type_name("");
  add_common_options(command, arguments);
  return command;
}

CLI::App& add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("bench", "Measure latency and throughput");
  command.add_option("MODEL", arguments.models, "The models, which are timed in turn")->required()->type_name("");
  CLI::Option* seconds = add_parsed(command, "--seconds", "S", arguments.seconds, result_of(parse_seconds),
                                    "How long to time each model (default: 1)");
  add_parsed(command, "--runs", "N", arguments.runs, result_of(parse_count), "Time exactly this many runs")
      ->excludes(seconds);
  add_common_options(command, arguments);
  return command;
}

CLI::App& add_profile(CLI::App& app, ProfileArguments& arguments) {
  CLI::App& command = *app.add_subcommand("profile", "Time each step, beside what this machine could reach");
  command.add_option("MODEL", arguments.model, "The model")->required()->type_name("");
  add_parsed(command, "--runs", "N", arguments.runs, result_of(parse_count),
             "Take the median of this many (default: 20)");
  command.add_option("--report", arguments.report, "Also write the tables as a web page")->type_name("OUT.html");
  add_common_options(command, arguments);
  return command;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Tercel runs vision models fast on the CPU.", "tercel");
  app.set_version_flag("--version", fmt::format("tercel {}", version()), "Print the version and exit");
  app.require_subcommand(0, 1);
  RunArguments run;
  InspectArguments inspect;
  BenchArguments bench;
  ProfileArguments profile;
  const CLI::App& runs = add_run(app, run);
  const CLI::App& inspects = add_inspect(app, inspect);
  const CLI::App& benches = add_bench(app, bench);
  const CLI::App& profiles = add_profile(app, profile);
  const CLI::App& helps = *app.add_subcommand("help", "Print this help; COMMAND --help tells more")->group("");
  app.footer("Exit status: 0 for success, 1 for a failure, 2 for wrong usage.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    tell(fmt::format("{}\nSee tercel {}--help.", error.what(), command));
    return kWrongUsage;
  }
  if (runs.parsed()) return run_command(run);
  if (inspects.parsed()) return inspect_command(inspect);
  if (benches.parsed()) return bench_command(bench);
  if (profiles.parsed()) return profile_command(profile);
  const bool asked = helps.parsed();
  app.clear();
  fmt::print(asked ? stdout : stderr, "{}", app.help());
  return asked ? 0 : kWrongUsage;
}

}  // namespace

LoadOptions CommonArguments::load_options(const std::string& model) const {
  LoadOptions options = load;
  if (auto unnamed = options.shapes.extract("")) {
    const std::vector<TensorInfo> inputs = read(model).inputs();
    if (inputs.size() != 1) invalid_argument("{} has {} inputs; give --shape NAME=SHAPE", model, inputs.size());
    options.shapes[inputs[0].name] = unnamed.mapped();
  }
  return options;
}

}  // namespace tercel::cli

int main(int argc, char** argv) {
  namespace cli = tercel::cli;
  try {
    tercel::set_log_handler(cli::tell);
    const int status = cli::dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    cli::tell("standard output cannot be written");
  } catch (const std::exception& error) {
    cli::tell(error.what());
  }
  return cli::kFailure;
}
