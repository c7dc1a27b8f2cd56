// From the files on the command line to a model's inputs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/grammar.h"

namespace tercel::cli {

// One run's files.
struct Feed {
  std::string title;               // the file that tells it from the other runs
  std::vector<std::string> files;  // for each of the model's inputs
};

// NAME=FILE feeds that input in every run. If one input remains, each other file is a run; if several do, the other
// files feed them in order.
std::vector<Feed> assign_files(const Model& model, const std::vector<std::string>& arguments);

bool has_arrays(const std::vector<Feed>& feeds);

// Of the options for pictures: whether --color, --mean or --std is given, and whether any is.
bool numbers_given(const PictureArguments& arguments);
bool any_given(const PictureArguments& arguments);
Preprocess changed_by(const PictureArguments& arguments, Preprocess preprocess);
// The input's own, as the options change it.
Preprocess preprocess_from(const Model& model, std::size_t input, const PictureArguments& arguments);
// Says on standard error which is used, and why.
void tell_preprocess(const Model& model, std::size_t input, const Preprocess& used, const PictureArguments& arguments);

class Feeder {
 public:
  // Chooses the preprocessing of each input that gets a picture, and says which on standard error.
  Feeder(const Model& model, const std::vector<Feed>& feeds, const PictureArguments& arguments);

  std::vector<Tensor> read(const Feed& feed) const;
  // For each input; empty for those that get only arrays.
  const std::vector<std::optional<Preprocess>>& preprocessing() const { return preprocessing_; }

 private:
  const Model& model_;
  std::vector<std::optional<Preprocess>> preprocessing_;
};

}  // namespace tercel::cli
