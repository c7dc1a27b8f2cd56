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
  // How the family's own code feeds it pictures. Empty if its members differ.
  std::optional<Preprocess> preprocess;
  bool either_color = false;  // exports of both orders are in use
};

// Refuses a name that is no family's.
const Family& family_named(std::string_view name);

// Refuses numbers that mean nothing, and a decoder for another kind of task.
void check_task(TaskKind kind, const TaskOptions& options);

// `options`, with what it leaves unset taken from `defaults`.
TaskOptions completed(TaskOptions options, const TaskOptions& defaults);

// Refuses a preprocess whose colours or numbers are not the family's.
void check_against_family(const Preprocess& given, const Family& family);

// `preprocess`, with what it leaves unset taken from `defaults`.
Preprocess completed(Preprocess preprocess, const Preprocess& defaults);

void set_task(Graph& graph, TaskKind kind, TaskOptions options);

// The stored task, or that which the graph's last operator shows, with the parts that are derived.
std::optional<TaskInfo> task_of(const Graph& graph);

}  // namespace tercel::ir
