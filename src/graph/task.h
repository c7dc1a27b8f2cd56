// What a graph is for, and the families of models whose outputs can be read.
#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "tercel/task_options.h"

namespace tercel::ir {

struct Family {
  std::string_view name;
  TaskKind kind;
  // How the family's own code fits pictures to the input, and which colours and numbers it feeds.
  Preprocess preprocess;
  enum class Agrees : std::uint8_t {
    kOnFitting,
    kOnScaling,
    kOnColorToo
  } agrees = Agrees::kOnFitting;   // among its members
  std::optional<Size> usual_size;  // for an input with free axes
};

// Refuses a name that is no family's.
const Family& family_named(std::string_view name);

// Refuses numbers that mean nothing, and a decoder for another kind of task.
void check_task(TaskKind kind, const TaskOptions& options);

// `options`, with what it leaves unset taken from `defaults`.
TaskOptions completed(TaskOptions options, const TaskOptions& defaults);

// Turns `class_labels` into `classes`, by `labels` and the offset in `options`.
void find_classes(TaskOptions& options, const std::vector<std::string>& labels);

// Refuses a preprocess whose colours or numbers are not the family's.
void check_against_family(const Preprocess& given, const Family& family);

// `preprocess`, with what it leaves unset taken from the family. Unless it was `given`, and so comes from a file that
// may state only colours and numbers, a plain stretch counts as unset too.
Preprocess completed(Preprocess preprocess, const Family& family, bool given);

void set_task(Graph& graph, TaskKind kind, TaskOptions options);

// The stored task, or that which the graph's last operator shows, with the parts that are derived.
std::optional<TaskInfo> task_of(const Graph& graph);

}  // namespace tercel::ir
