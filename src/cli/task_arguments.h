// The options that say what to make of a model's outputs, which `run` and `stream` share.
#pragma once

#include <optional>
#include <string>

#include "cli/grammar.h"
#include "cli/printing.h"
#include "tercel/tasks.h"

namespace tercel::cli {

struct TaskArguments {
  std::optional<TaskKind> kind;
  bool raw = false;  // --task raw: the outputs as they are
  std::optional<std::string> labels;
  std::optional<std::string> priors;
  TaskOptions options;  // without what those files hold, and without a preprocess
  PictureArguments pictures;

  TaskOptions with_files() const;
};

// --task, --decoder, --labels, --threshold and so on, and the options for pictures.
void add_task_options(CLI::App& command, TaskArguments& arguments);

// Says on standard error which task and preprocessing it chose.
Task make_task(const Model& model, const TaskArguments& arguments);

// Makes the graph state what the arguments give: a task, or only its preprocessing.
void state_task(Graph& graph, const TaskArguments& arguments);

// The object of `to_json`.
Json result_json(const Result& result);

}  // namespace tercel::cli
