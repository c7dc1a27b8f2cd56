// Jobs, and what lets the library's threads deal with Python's objects.
#pragma once

#include "arrays.h"
#include "model.h"

namespace tercel::python {

// An owner for a job's views. Any thread may drop it, without the GIL; the arrays are then released a little later.
std::shared_ptr<const void> share_with_job(std::vector<Array> arrays);

// A tercel.Job. `out` is as for OutputNames::wrap.
nb::object to_python(Job job, const OutputNames& names, nb::object out);

// For RunOptions::poll: runs Python's signal handlers, and throws what they raise.
void check_signals();

void bind_jobs(nb::module_& module);

}  // namespace tercel::python
