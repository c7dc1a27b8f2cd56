#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tercel/image.h"
#include "tercel/tensor.h"

namespace tercel {

/// Data for one input of a model:
///  - an array as `Model::run` takes it, or any number of those along a first axis;
///  - a picture;
///  - the path of a picture, of a `.npy` file with such an array, or of a folder with any of these, at any depth.
using SampleInput = std::variant<TensorView, Image, std::filesystem::path>;

/// Data for all inputs of a model. Each must give the same number of runs.
struct Sample {
  std::vector<SampleInput> inputs;
  /// The name of each. Without names, they are in the model's order.
  std::vector<std::string> names;
};

/// A stream of samples. It is read once, and only a few are in memory at a time.
struct Samples {
  /// Gives nothing at the end. The memory of a sample must last until the next call.
  std::function<std::optional<Sample>()> next;
  /// How many there are, for a progress bar. 0 if that is not known.
  std::size_t count = 0;

  // NOLINTBEGIN(*-explicit-*): each of these reads well as an argument.
  Samples(std::function<std::optional<Sample>()> next, std::size_t count = 0) : next(std::move(next)), count(count) {}
  Samples(std::vector<Sample> list) : count(list.size()) {
    next = [list = std::move(list), position = std::size_t{0}]() mutable {
      return position < list.size() ? std::optional(list[position++]) : std::nullopt;
    };
  }
  Samples(const std::filesystem::path& path) : Samples(std::vector{Sample{{path}, {}}}) {}
  Samples(const char* path) : Samples(std::filesystem::path(path)) {}
  Samples(const TensorView& array) : Samples(std::vector{Sample{{array}, {}}}) {}
  // NOLINTEND(*-explicit-*)
};

}  // namespace tercel
