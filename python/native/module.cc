// The extension module: errors, and the functions that are about the whole process.
#include "bindings.h"

namespace tercel::python {
namespace {

void translate(const std::exception_ptr& failure, void* classes) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const std::string_view text = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
    PyErr_SetObject(PyTuple_GetItem(static_cast<PyObject*>(classes), static_cast<int>(error.kind())), message.ptr());
  }
}

void bind_system(nb::module_& module) {
  using namespace nb::literals;
  module.attr("__version__") = to_python(version());
  module.def("isa", [] { return to_python(isa()); }, "The instruction set in use. TERCEL_ISA caps it.");
  module.def(
      "measure_peak",
      [] {
        const Peak peak = without_gil(measure_peak);
        nb::dict rates;
        rates["fp32"] = peak.fp32;
        rates["int8"] = peak.int8;
        return rates;
      },
      "What one core can multiply and add, in billions a second.");
  module.def("thread_count", thread_count, "The most threads that one run can use, the caller's included.");
  module.def("set_thread_pool", set_thread_pool, "threads"_a = 0, "cpus"_a = std::vector<int>(),
             "Sets thread_count() (0: the default), and the CPUs that the pool's workers may use.");
}

}  // namespace
}  // namespace tercel::python

NB_MODULE(_native, module) {
  using namespace tercel::python;
  nb::set_leak_warnings(false);  // a daemon thread may hold a model when Python exits
  nb::object error_classes = nb::module_::import_("tercel._errors").attr("BY_KIND");
  nb::register_exception_translator(translate, error_classes.release().ptr());
  bind_system(module);
  bind_arrays(module);
  bind_graph(module);
  bind_model(module);
  bind_pictures(module);
  bind_camera(module);
  bind_quantize(module);
}
