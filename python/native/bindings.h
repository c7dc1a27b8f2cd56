// What the parts of the Python module share.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tercel/tercel.h"

namespace tercel::python {

namespace nb = nanobind;

// What is written in Python: a name from the package's `_types`, or from its `_arguments`.
nb::object from_package(const char* name);
nb::object from_arguments(const char* name);

// Raises tercel.ArgumentTypeError: "`expected`, but got <the type of `given`>".
[[noreturn]] void refuse_type(const std::string& expected, nb::handle given);

// Names come from files, and need not be UTF-8. Such bytes go to Python and come back, as they do in paths.
nb::str to_python(std::string_view text);
std::string to_text(nb::handle text);

nb::object to_python(DType dtype);
DType to_dtype(nb::handle dtype);
nb::list to_python(const std::vector<std::string>& texts);
nb::list to_python(const std::vector<TensorInfo>& ports);
nb::list to_python(const std::vector<NodeInfo>& nodes);
nb::dict to_dict(nb::handle mapping);
// None, or a mapping from names to sequences in which None is a free axis.
Shapes to_shapes(nb::handle shapes);
std::optional<Preprocess> to_preprocess(nb::handle preprocess);
nb::object to_python(const std::optional<Preprocess>& preprocess);
bool is_path(nb::handle object);
std::filesystem::path to_path(nb::handle path);
// A Graph, or one read from a path or from bytes.
Graph to_graph(nb::handle source);

// Runs `body` while other Python threads run.
template <class Body>
auto without_gil(const Body& body) {
  const auto release = [](const auto& work) {
    std::exception_ptr failure;
    PyThreadState* state = PyEval_SaveThread();
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    try {
      PyEval_RestoreThread(state);
    } catch (abi::__forced_unwind&) {
      // Python is exiting and ends this daemon thread. Unwinding would release objects without the GIL.
      while (true) pause();
    }
    if (failure) std::rethrow_exception(failure);
  };
  if constexpr (std::is_void_v<decltype(body())>) {
    release(body);
  } else {
    std::optional<decltype(body())> result;
    release([&] { result.emplace(body()); });
    return std::move(*result);
  }
}

// Each is in the file of its name.
void bind_arrays(nb::module_& module);
void bind_camera(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_model(nb::module_& module);
void bind_pictures(nb::module_& module);
void bind_quantize(nb::module_& module);

}  // namespace tercel::python
