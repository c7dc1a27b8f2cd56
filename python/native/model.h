// What tercel.Model is.
#pragma once

#include "bindings.h"

namespace tercel::python {

// The Python objects that every run's results need.
struct OutputNames {
  explicit OutputNames(const Model& model);

  // A tercel.Outputs. `out` is null, or a dictionary of the caller's buffers, which then stand for their results.
  nb::object wrap(const Outputs& outputs, nb::handle out) const;

  nb::object type;
  std::vector<nb::str> names;
  nb::dict aliases;  // to names
};

struct PythonModel {
  explicit PythonModel(Model loaded) : model(std::move(loaded)), outputs(model) {}

  Model model;
  OutputNames outputs;
  nb::object origin;  // what a pickle is made from
};

// From a path, bytes or a Graph.
Model load_source(nb::handle source, const LoadOptions& options);

}  // namespace tercel::python
