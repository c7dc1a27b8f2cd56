// The models of `tercel stream`: their part of the grammar, and what they make of a picture.
#pragma once

#include "cli/task_arguments.h"
#include "tercel/stream.h"

namespace tercel::cli {

struct ModelArguments {
  std::string path;
  TaskArguments task;
  bool each = false;  // it runs on what the detector before it finds
};

// `also MODEL OPTIONS` and `each MODEL OPTIONS`, any number of times. They are added to `models`.
void add_model_clauses(CLI::App& command, std::vector<ModelArguments>& models);

class StreamModels {
 public:
  struct Answer {
    Json results;                // an entry for each model that sees the whole picture
    std::optional<Image> drawn;  // if it was asked for
  };

  // Loads them, and warms them up.
  StreamModels(const std::vector<ModelArguments>& models, const CommonArguments& common);

  Answer run(const Image& image, bool drawing) const;

 private:
  struct Stage {
    std::string path;
    Task task;
    std::vector<std::string> each_paths;
    std::vector<Task> each;
  };

  std::vector<Stage> stages_;
};

}  // namespace tercel::cli
