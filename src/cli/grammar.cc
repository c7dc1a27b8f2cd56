#include "cli/grammar.h"

#include "base/error.h"

namespace tercel::cli {

void add_common_options(CLI::App& command, CommonArguments& arguments) {
  add_parsed(command, "--shape", "[NAME=]1x3x256x344", arguments.load.shapes, add_shape,
             "Another shape for an input; may be repeated")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  add_parsed(command, "--threads", "N", arguments.load.threads, result_of(parse_count),
             "The most threads to use (default: all usable cores)");
  command.add_option("--device", arguments.load.device, "cpu (the default), opencl[:N], or reference")
      ->type_name("NAME");
  command
      .add_option("--precision", arguments.load.precision,
                  "Of float layers: fp32 (the default), bf16, or fp16 on OpenCL")
      ->type_name("NAME");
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
  add("--interpolation", "HOW", arguments.interpolation, interpolation_named,
      "antialias, bilinear or area (default: by the model)");
  add("--align", "WHERE", arguments.align, align_named, "Of a letterbox or crop: center (the default) or top_left");
}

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
