// A preprocess and a task as named settings, which is how the file holds them. Choices go by their names.
#pragma once

#include "graph/graph.h"

namespace tercel::native {

// Each is empty for none.
ir::Attributes settings_of(const std::optional<Preprocess>& preprocess);
ir::Attributes settings_of(const std::optional<TaskInfo>& task);

std::optional<Preprocess> preprocess_from(const ir::Attributes& settings);
std::optional<TaskInfo> task_from(const ir::Attributes& settings);

}  // namespace tercel::native
