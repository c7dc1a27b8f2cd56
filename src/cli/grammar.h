// The options that several commands share, and what their grammars are made of.
#pragma once

#include <CLI/CLI.hpp>
#include <array>
#include <memory>
#include <optional>
#include <string>

#include "cli/option_values.h"
#include "tercel/model.h"
#include "tercel/preprocess.h"

namespace tercel::cli {

struct CommonArguments {
  LoadOptions load;  // a shape may have an empty name, which stands for the only input
  bool json = false;

  LoadOptions load_options(const std::string& model) const;
};

// The parts of a Preprocess that were given.
struct PictureArguments {
  std::optional<Color> color;
  std::optional<std::array<float, 3>> mean;
  std::optional<std::array<float, 3>> std;
  std::optional<Fit> resize;
  std::optional<Interpolation> interpolation;
  std::optional<Align> align;
  std::optional<float> pad;
  std::optional<Size> size;
};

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

void add_common_options(CLI::App& command, CommonArguments& arguments);
void add_picture_options(CLI::App& command, PictureArguments& arguments);

}  // namespace tercel::cli
