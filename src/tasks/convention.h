// The preprocessing for a model of a family.
#pragma once

#include "graph/task.h"
#include "tercel/model.h"

namespace tercel::tasks {

// As `choose_preprocess`. The family says how pictures are fitted, unless `given` or the file does; and if it was
// `named`, and not only told by the outputs, also what the colours and the numbers are.
Preprocess family_preprocess(const Model& model, const std::optional<Preprocess>& given, const ir::Family& family,
                             bool named);

}  // namespace tercel::tasks
