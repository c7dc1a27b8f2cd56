// What the bindings of cameras and of streams share.
#pragma once

#include "bindings.h"
#include "tercel/camera.h"

namespace tercel::python {

// Calls `wait` with short timeouts, so that Ctrl-C is heard between them.
template <class Wait>
auto wait_in_slices(std::optional<double> timeout, const Wait& wait) {
  constexpr Seconds kSlice{0.1};
  const auto start = std::chrono::steady_clock::now();
  for (Seconds left(timeout.value_or(1e18));;) {
    try {
      return without_gil([&] { return wait(left > kSlice ? kSlice : left); });
    } catch (const Error& error) {
      if (timeout) left = Seconds(*timeout) - (std::chrono::steady_clock::now() - start);
      if (error.kind() != ErrorKind::kTimeout || left <= Seconds(0)) throw;
    }
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
}

// Its threads may be waiting for the GIL when it is closed, and so when it is destroyed.
template <class Value>
struct Threaded {
  explicit Threaded(Value made) : value(std::move(made)) {}
  Threaded(const Threaded&) = delete;
  Threaded& operator=(const Threaded&) = delete;
  ~Threaded() {
    without_gil([&] { const Value last = std::move(value); });
  }

  Value value;
};
using PythonCamera = Threaded<Camera>;

nb::object frame_to_python(Frame frame);

void bind_stream(nb::module_& module);

}  // namespace tercel::python
