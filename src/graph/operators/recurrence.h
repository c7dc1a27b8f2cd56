// Recurrence, for a backend that brings faster arithmetic to the same steps.
#pragma once

#include "graph/operator.h"

namespace tercel::ir {

struct RecurrenceArithmetic {
  // Multiplies `states`, [batch, hidden], by the weights of `count` gates from `first` on. The results go to those
  // gates' columns of `products`, [batch, gates * hidden]. A GRU asks for two gates and then one; other cells for all
  // at once.
  std::function<void(const float* states, int64_t first, int64_t count, float* products)> multiply;
  std::function<void(UnaryFunction function, const float* source, float* target, int64_t count)> apply;
};

void run_recurrence(const Call& call, std::span<Tensor> outputs, const RecurrenceArithmetic& arithmetic);

}  // namespace tercel::ir
