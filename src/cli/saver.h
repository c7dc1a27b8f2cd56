// Where outputs and drawings are written, whatever they are called.
#pragma once

#include <filesystem>
#include <vector>

#include "cli/feeder.h"

namespace tercel::cli {

// Writes FOLDER/OUTPUT.npy, or FOLDER/INPUT/OUTPUT.npy if there are several runs.
class Saver {
 public:
  // Makes `folder`. Refuses to take the place of a file that is to be read.
  Saver(const std::filesystem::path& folder, const Model& model, const std::vector<Feed>& feeds);

  // Returns the path of each output.
  std::vector<std::filesystem::path> save(std::size_t run, const Outputs& outputs) const;

 private:
  std::vector<std::filesystem::path> folders_;  // for each run
  std::vector<std::string> files_;              // for each output
};

// Where each run's picture is drawn: `target` if that is a file's name, and else TARGET/INPUT.jpg. Makes the folder.
std::vector<std::filesystem::path> drawing_paths(const std::filesystem::path& target, const std::vector<Feed>& feeds);

}  // namespace tercel::cli
