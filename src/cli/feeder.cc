#include "cli/feeder.h"

#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/printing.h"
#include "tercel/tasks.h"

namespace tercel::cli {
namespace {

bool is_file(const std::string& path) {
  std::error_code ignored;  // reading it will say what is wrong
  return std::filesystem::is_regular_file(path, ignored);
}

bool is_array_file(const std::string& path) {
  if (strcasecmp(std::filesystem::path(path).extension().c_str(), ".npy") == 0) return true;
  std::string magic(6, '\0');
  return is_file(path) && std::ifstream(path, std::ios::binary).read(magic.data(), std::ssize(magic)) &&
         magic == "\x93NUMPY";
}

std::string input_names(const Model& model) {
  std::vector<std::string> names;
  for (const TensorInfo& input : model.inputs()) {
    names.push_back(fmt::format("'{}' ({})", input.name, type_text(input.dtype, input.shape)));
  }
  return names.empty() ? "nothing" : fmt::format("{}", fmt::join(names, ", "));
}

// The input that `argument` names, and its file. Both a name and a path may hold "=".
std::optional<std::pair<std::size_t, std::string>> named_file(const Model& model, const std::string& argument) {
  if (is_file(argument)) return std::nullopt;
  for (std::size_t equals = argument.size(); equals-- > 0;) {
    if (argument[equals] != '=') continue;
    const std::string name = argument.substr(0, equals);
    const std::string file = argument.substr(equals + 1);
    auto input = std::ranges::find(model.inputs(), name, &TensorInfo::name);
    if (input == model.inputs().end()) {
      input = std::ranges::find_if(model.inputs(),
                                   [&](const auto& info) { return std::ranges::count(info.aliases, name) > 0; });
    }
    if (input != model.inputs().end()) return std::pair(input - model.inputs().begin(), file);
    if (is_file(file)) invalid_argument("the model has no input '{}'; it takes {}", name, input_names(model));
  }
  return std::nullopt;
}

}  // namespace

bool has_arrays(const std::vector<Feed>& feeds) {
  return std::ranges::any_of(feeds, [](const Feed& feed) { return std::ranges::any_of(feed.files, is_array_file); });
}

bool numbers_given(const PictureArguments& arguments) { return arguments.color || arguments.mean || arguments.std; }

bool any_given(const PictureArguments& arguments) {
  return numbers_given(arguments) || arguments.resize || arguments.pad || arguments.size || arguments.interpolation ||
         arguments.align;
}

Preprocess changed_by(const PictureArguments& arguments, Preprocess preprocess) {
  preprocess.color = arguments.color.value_or(preprocess.color);
  preprocess.mean = arguments.mean.value_or(preprocess.mean);
  preprocess.std = arguments.std.value_or(preprocess.std);
  if (arguments.resize && arguments.resize != preprocess.resize) preprocess.align.reset();
  preprocess.resize = arguments.resize.value_or(preprocess.resize);
  preprocess.pad = arguments.pad.value_or(preprocess.pad);
  if (arguments.size) preprocess.size = arguments.size;
  if (arguments.interpolation) preprocess.interpolation = arguments.interpolation;
  if (arguments.align) preprocess.align = arguments.align;
  return preprocess;
}

Preprocess preprocess_from(const Model& model, std::size_t input, const PictureArguments& arguments) {
  // Options such as --resize say nothing of the numbers that the model takes.
  const Preprocess usual = numbers_given(arguments) ? known_preprocess(model, input).value_or(Preprocess())
                                                    : choose_preprocess(model, std::nullopt, input);
  return choose_preprocess(model, changed_by(arguments, usual), input);
}

void tell_preprocess(const Model& model, std::size_t input, const Preprocess& used, const PictureArguments& arguments) {
  const TensorInfo& info = model.inputs()[input];
  const char* source = numbers_given(arguments)          ? "from the options"
                       : !known_preprocess(model, input) ? "that of the decoder's family"
                       : info.dtype == DType::kUint8     ? "a uint8 input takes pixels as they are"
                                                         : "as the model's file states";
  tell(fmt::format("preprocessing for '{}': {} ({})", printable(info.name), describe(used), source));
}

std::vector<Feed> assign_files(const Model& model, const std::vector<std::string>& arguments) {
  Feed shared{arguments[0], std::vector<std::string>(model.inputs().size())};
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const auto named = named_file(model, argument);
    if ((named ? named->second : argument).empty()) invalid_argument("'{}' names no file", argument);
    if (!named) {
      unnamed.push_back(argument);
    } else if (!std::exchange(shared.files[named->first], named->second).empty()) {
      invalid_argument("input '{}' is given twice; to run several files, give them without NAME=",
                       model.inputs()[named->first].name);
    }
  }
  const auto open = static_cast<std::size_t>(std::ranges::count(shared.files, ""));
  const std::size_t runs = open == 1 ? unnamed.size() : 1;
  if (runs == 0 || unnamed.size() != runs * open) {
    invalid_argument("the model takes {}; give NAME=FILE for each input, or one file for each in that order",
                     input_names(model));
  }
  std::vector<Feed> feeds(runs, shared);
  auto next = unnamed.begin();
  for (Feed& feed : feeds) {
    feed.title = open > 0 ? *next : feed.files[0];
    for (std::string& file : feed.files) {
      if (file.empty()) file = *next++;
    }
  }
  return feeds;
}

Feeder::Feeder(const Model& model, const std::vector<Feed>& feeds, const PictureArguments& arguments)
    : model_(model), preprocessing_(model.inputs().size()) {
  bool any_picture = false;
  for (std::size_t input = 0; input < preprocessing_.size(); ++input) {
    const auto is_picture = [&](const Feed& feed) {
      return is_file(feed.files[input]) && !is_array_file(feed.files[input]);
    };
    if (std::ranges::none_of(feeds, is_picture)) continue;
    preprocessing_[input] = preprocess_from(model, input, arguments);
    tell_preprocess(model, input, *preprocessing_[input], arguments);
    any_picture = true;
  }
  if (!any_picture && any_given(arguments)) {
    tell("the options for pictures are not applied to arrays, which are fed as they are");
  }
}

std::vector<Tensor> Feeder::read(const Feed& feed) const {
  std::vector<Tensor> tensors;
  for (std::size_t input = 0; input < feed.files.size(); ++input) {
    const std::string& file = feed.files[input];
    const std::optional<Preprocess>& preprocess = preprocessing_[input];
    tensors.push_back(preprocess && !is_array_file(file)
                          ? prepare(Image::open(file), model_.inputs()[input], *preprocess, model_.threads()).tensor
                          : Tensor::open(file));
  }
  return tensors;
}

}  // namespace tercel::cli
