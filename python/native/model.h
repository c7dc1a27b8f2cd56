// What tercel.Model is.
#pragma once

#include "bindings.h"

namespace tercel::python {

// A model, with the Python objects that every run needs.
struct PythonModel {
  explicit PythonModel(Model loaded);

  Model model;
  nb::object outputs_type;
  std::vector<nb::str> output_names;
  nb::dict output_aliases;  // to names
};

// From a path, bytes or a Graph.
Model load_source(nb::handle source, const LoadOptions& options);

}  // namespace tercel::python
