// device="reference": each operator's plain definition, one after another on the calling thread.
#pragma once

#include "backends/backend.h"

namespace tercel::reference {

std::unique_ptr<Backend> make_backend();

}  // namespace tercel::reference
