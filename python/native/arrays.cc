#include "arrays.h"

#include <array>
#include <bit>

namespace tercel::python {
namespace {

constexpr std::size_t kDTypeCount = static_cast<std::size_t>(DType::kBool) + 1;

// The owner of a result's memory.
struct Memory {
  std::shared_ptr<void> data;
  std::size_t size;
};

int export_memory(PyObject* self, Py_buffer* buffer, int flags) {
  const Memory* memory = nb::inst_ptr<Memory>(self);
  return PyBuffer_FillInfo(buffer, self, memory->data.get(), static_cast<Py_ssize_t>(memory->size), 0, flags);
}

// What is used of NumPy, imported when first needed and never released.
struct NumPy {
  nb::handle module;
  nb::handle ndarray;
  std::array<nb::handle, kDTypeCount> dtypes;
};

const NumPy& numpy() {
  static NumPy cached;  // guarded by the GIL, which an import may release: a static initializer could deadlock
  if (!cached.module) {
    NumPy found{.module = nb::module_::import_("numpy").release()};
    found.ndarray = nb::object(found.module.attr("ndarray")).release();
    for (std::size_t i = 0; i < kDTypeCount; ++i) {
      found.dtypes[i] = found.module.attr("dtype")(to_python(name_of(static_cast<DType>(i)))).release();
    }
    cached = found;
  }
  return cached;
}

// For a format string of Python's `struct` module.
std::optional<DType> dtype_of_format(std::string_view format, std::size_t size) {
  static_assert(std::endian::native == std::endian::little);
  if (format.size() == 2 && (format[0] == '@' || format[0] == '=' || format[0] == '<')) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  const auto among = [&](std::string_view letters) { return letters.find(format[0]) != std::string_view::npos; };
  const char kind = among("fed") ? 'f' : among("BHILQN") ? 'u' : among("bhilqn") ? 'i' : among("?") ? 'b' : ' ';
  for (std::size_t i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (name_of(dtype)[0] == kind && size_of(dtype) == size) return dtype;
  }
  return std::nullopt;
}

}  // namespace

Array::Array(nb::handle object, bool writable, const std::function<std::string()>& what) : Array() {
  nb::object converted;
  if (PyObject_CheckBuffer(object.ptr()) == 0) {
    converted = from_arguments("as_array")(object, writable, to_python(what()));
    object = converted;
  }
  std::optional<DType> dtype;
  if (PyObject_GetBuffer(object.ptr(), &buffer_, PyBUF_RECORDS_RO) == 0) {
    dtype = dtype_of_format(buffer_.format != nullptr ? buffer_.format : "B", buffer_.itemsize);
  } else {
    PyErr_Clear();
  }
  if (!dtype) {
    const std::string type = to_text(nb::str(nb::getattr(object, "dtype", nb::str("unknown"))));
    throw Error(ErrorKind::kInvalidArgument,
                what() + " has elements of type " + type +
                    "; give floats of up to 64 bits, integers or bools, in the machine's byte order");
  }
  if (writable && buffer_.readonly != 0) {
    throw Error(ErrorKind::kInvalidArgument, what() + " is read-only; give one that can be written");
  }
  view_.data = buffer_.buf;
  view_.dtype = *dtype;
  view_.shape.assign(buffer_.shape, buffer_.shape + buffer_.ndim);
  if (PyBuffer_IsContiguous(&buffer_, 'C') == 0) view_.strides.assign(buffer_.strides, buffer_.strides + buffer_.ndim);
}

nb::object to_python(DType dtype) { return nb::borrow(numpy().dtypes[static_cast<std::size_t>(dtype)]); }

DType to_dtype(nb::handle dtype) {
  const std::string name = to_text(from_arguments("dtype_name")(dtype));
  for (std::size_t i = 0; i < kDTypeCount; ++i) {
    if (name_of(static_cast<DType>(i)) == name) return static_cast<DType>(i);
  }
  throw Error(ErrorKind::kUnsupported, "the element type '" + name + "' is not supported");
}

nb::object to_python(const Tensor& tensor) {
  const nb::object shape = nb::steal(PyTuple_New(std::ssize(tensor.shape())));
  for (Py_ssize_t axis = 0; axis < std::ssize(tensor.shape()); ++axis) {
    PyTuple_SetItem(shape.ptr(), axis, PyLong_FromLongLong(tensor.shape()[axis]));
  }
  return numpy().ndarray(shape, to_python(tensor.dtype()), nb::cast(Memory{tensor.storage(), tensor.size_bytes()}));
}

void bind_arrays(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kSlots = {{{Py_bf_getbuffer, reinterpret_cast<void*>(export_memory)}, {}}};
  const nb::class_<Memory> memory(module, "_Memory", nb::type_slots(kSlots.data()));
}

}  // namespace tercel::python
