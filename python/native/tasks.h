// Pictures, tasks and their results, between C++ and Python.
#pragma once

#include "bindings.h"
#include "tercel/learning.h"

namespace tercel::python {

const Image& to_image(nb::handle image);
// Labels are for people, so bytes that are not UTF-8 become U+FFFD, which can be printed.
nb::object label_to_python(const std::string& label);

nb::object to_python(const Result& result);
Result to_result(nb::handle result);
// A dense copy. `what` names it in errors.
Tensor to_tensor(nb::handle values, const std::string& what);
Box to_box(nb::handle box);
Embedding to_embedding(nb::handle embedding);
// Either may be None.
Region to_region(nb::handle box, nb::handle landmarks);

// The arguments that follow the model: decoder, preprocess, labels and so on.
TaskOptions to_task_options(const nb::args& positional, const nb::kwargs& named);

void bind_tasks(nb::module_& module);
void bind_learning(nb::module_& module);

}  // namespace tercel::python
