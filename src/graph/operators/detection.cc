// Operators that turn a detector's raw numbers into boxes.
#include "graph/operators/families.h"

namespace tercel::ir {

void define_detection(OperatorTable& /*table*/) {}

}  // namespace tercel::ir
