// tercel compare
#include "tercel/compare.h"

#include "cli/commands.h"
#include "cli/differences.h"
#include "cli/feeder.h"
#include "cli/file_arguments.h"
#include "cli/report_page.h"

namespace tercel::cli {
namespace {

struct CompareArguments : CommonArguments {
  std::string first;
  std::string second;
  std::vector<std::string> inputs;
  std::string first_device = "cpu";
  std::optional<std::string> report;
  PictureArguments pictures;
};

Json name_or_null(const std::string& name) { return name.empty() ? Json() : Json(name); }

int compare_command(const CompareArguments& arguments) {
  std::vector<std::string> sources = arguments.inputs;
  sources.insert(sources.end(), {arguments.first, arguments.second});
  if (arguments.report) check_target(*arguments.report, "--report", sources);
  const Graph first = read(arguments.first);
  const Graph second = read(arguments.second);
  CompareOptions options{arguments.load_options(arguments.first), arguments.load_options(arguments.second)};
  options.first.device = arguments.first_device;
  if (any_given(arguments.pictures))
    options.preprocess = preprocess_from(load(first, options.first), 0, arguments.pictures);
  const Comparison comparison = compare(first, second, samples_named(arguments.inputs, first), options);

  if (comparison.preprocess) tell(fmt::format("preprocessing: {}", describe(*comparison.preprocess)));
  if (arguments.report) {
    const ReportPage page{.title = fmt::format("{} beside {}", arguments.second, arguments.first),
                          .noise = comparison.layers,
                          .first = fmt::format("{} on {}", arguments.first, options.first.device),
                          .second = fmt::format("{} on {}", arguments.second, options.second.device)};
    page.write(second, *arguments.report);
  }
  if (arguments.json) {
    print_json({{"samples", comparison.samples},
                {"outputs", differences_json(comparison.outputs)},
                {"layers", differences_json(comparison.layers)},
                {"first_to_differ", name_or_null(comparison.first_to_differ)},
                {"noisiest", name_or_null(comparison.noisiest)}});
  } else {
    fmt::print("{}\n", describe(comparison));
  }
  return 0;
}

}  // namespace

Command add_compare(CLI::App& app) {
  const auto shared = std::make_shared<CompareArguments>();
  CompareArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("compare", "Compare two models, or one on two devices, layer by layer");
  command.add_option("A", arguments.first, "The model that counts as exact")->required()->type_name("");
  command.add_option("B", arguments.second, "The other model, or the same again")->required()->type_name("");
  command.add_option("INPUT", arguments.inputs, "Folders, pictures or .npy files; NAME=PATH feeds the input NAME")
      ->required()
      ->type_name("");
  command.add_option("--report", arguments.report, "Also write a web page, with histograms")->type_name("OUT.html");
  add_common_options(command, arguments);
  command.get_option("--device")->description("The device for B (default: cpu)");
  command.add_option("--device-a", arguments.first_device, "The device for A (default: cpu)")->type_name("NAME");
  add_picture_options(command, arguments.pictures);
  return {&command, [shared] { return compare_command(*shared); }};
}

}  // namespace tercel::cli
