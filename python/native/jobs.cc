#include "jobs.h"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace tercel::python {
namespace {

// The library's threads may knock on Python's door only until it begins to exit.
std::atomic<bool> python_is_exiting = false;
std::atomic<int> threads_at_the_door = 0;

template <class Enter>
bool unless_exiting(const Enter& enter) {
  ++threads_at_the_door;
  const bool open = !python_is_exiting;
  if (open) enter();
  --threads_at_the_door;
  return open;
}

void shut_the_door() {
  python_is_exiting = true;
  without_gil([] {
    while (threads_at_the_door > 0) std::this_thread::yield();
  });
}

// A runner that waited for the GIL to release an array would hold up the next job, so it leaves them in this list.
struct Dropped {
  std::vector<Array> arrays;
  Dropped* next = nullptr;
};
std::atomic<Dropped*> dropped_arrays = nullptr;

int release_dropped(void* /*unused*/ = nullptr) {
  for (Dropped* first = dropped_arrays.exchange(nullptr); first != nullptr;) delete std::exchange(first, first->next);
  return 0;
}

void drop_later(Dropped* dropped) {
  Dropped* first = dropped_arrays;
  do {
    dropped->next = first;
  } while (!dropped_arrays.compare_exchange_weak(first, dropped));
  if (first == nullptr) unless_exiting([] { Py_AddPendingCall(release_dropped, nullptr); });
}

// Calls `function` on any thread, and gives up a reference to it.
void call_once(PyObject* function) {
  PyGILState_STATE state{};
  if (!unless_exiting([&] { state = PyGILState_Ensure(); })) return;
  try {
    PyObject* result = PyObject_CallNoArgs(function);
    if (result == nullptr) PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_DECREF(function);
    release_dropped();
    PyGILState_Release(state);
  } catch (abi::__forced_unwind&) {
    while (true) pause();  // Python is exiting, and would end this thread in the middle of the library
  }
}

struct PythonJob {
  Job job;
  OutputNames names;
  nb::object out;
};

bool wait_for(const PythonJob& self, std::optional<double> timeout) {
  constexpr Seconds kBetweenSignalChecks{0.1};
  const auto start = std::chrono::steady_clock::now();
  for (bool last = false; !last && !self.job.done();) {
    Seconds slice = kBetweenSignalChecks;
    if (timeout) slice = std::min<Seconds>(slice, Seconds(*timeout) - (std::chrono::steady_clock::now() - start));
    last = slice < kBetweenSignalChecks;
    without_gil([&] { self.job.wait(std::max(slice, Seconds())); });
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  release_dropped();
  return self.job.done();
}

}  // namespace

std::shared_ptr<const void> share_with_job(std::vector<Array> arrays) {
  release_dropped();
  return std::shared_ptr<Dropped>(new Dropped{std::move(arrays)}, drop_later);
}

nb::object to_python(Job job, const OutputNames& names, nb::object out) {
  static nb::handle type;  // guarded by the GIL
  if (!type) type = nb::object(nb::module_::import_("tercel._jobs").attr("Job")).release();
  return type(PythonJob{std::move(job), names, std::move(out)});
}

void check_signals() {
  if (gettid() != getpid()) return;  // only the main thread runs handlers
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_jobs(nb::module_& module) {
  using namespace nb::literals;
  pthread_atfork(nullptr, nullptr, [] { threads_at_the_door = 0; });
  module.def("_stop_callbacks", shut_the_door);
  nb::class_<PythonJob>(module, "_Job")
      .def("done", [](const PythonJob& self) { return self.job.done(); })
      .def("running", [](const PythonJob& self) { return self.job.running(); })
      .def("cancelled", [](const PythonJob& self) { return self.job.cancelled(); })
      .def("wait", wait_for, "timeout"_a.none())
      .def("result", [](const PythonJob& self) { return self.names.wrap(self.job.result(), self.out); })
      .def("cancel",
           [](const PythonJob& self) {
             const bool cancelled = without_gil([&] { return self.job.cancel(); });
             release_dropped();
             return cancelled;
           })
      .def("when_done", [](const PythonJob& self, nb::object function) {
        self.job.add_done_callback([function = function.release().ptr()](const Job&) { call_once(function); });
      });
}

}  // namespace tercel::python
