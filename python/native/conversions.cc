// Plain values, between C++ and Python.
#include "arrays.h"
#include "tasks.h"

namespace tercel::python {
namespace {

template <class Number>
nb::object one_or_all(const std::vector<Number>& numbers, bool all) {
  nb::list list;
  for (const Number number : numbers) list.append(number);
  return all ? nb::object(nb::tuple(list)) : nb::object(list[0]);
}

nb::object quantization_to_python(const std::optional<Quantization>& quantization) {
  if (!quantization) return nb::none();
  const bool per_axis = quantization->per_axis();
  return from_package("Quantization")(one_or_all(quantization->scale, per_axis),
                                      one_or_all(quantization->zero_point, per_axis),
                                      per_axis ? nb::cast(quantization->axis) : nb::none());
}

std::string bytes_to_text(PyObject* encoded) {
  if (encoded == nullptr) throw nb::python_error();
  const auto bytes = nb::steal<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

nb::object from_package(const char* name) { return nb::module_::import_("tercel._types").attr(name); }

nb::object from_arguments(const char* name) { return nb::module_::import_("tercel._arguments").attr(name); }

void refuse_type(const std::string& expected, nb::handle given) {
  const std::string message = expected + ", but got " + nb::inst_name(given).c_str();
  PyErr_SetObject(nb::module_::import_("tercel._errors").attr("ArgumentTypeError").ptr(), to_python(message).ptr());
  throw nb::python_error();
}

nb::str to_python(std::string_view text) {
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

std::string to_text(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) refuse_type("expected a string", text);
  return bytes_to_text(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
}

nb::list to_python(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_python(text));
  return list;
}

nb::list to_python(const std::vector<TensorInfo>& ports) {
  nb::list list;
  for (const TensorInfo& port : ports) {
    nb::list shape;
    for (const std::int64_t length : port.shape) shape.append(length == kFreeAxis ? nb::none() : nb::cast(length));
    list.append(from_package("TensorInfo")(to_python(port.name), nb::tuple(shape), to_python(port.dtype),
                                           port.layout.empty() ? nb::none() : nb::object(to_python(port.layout)),
                                           quantization_to_python(port.quantization),
                                           nb::tuple(to_python(port.aliases))));
  }
  return list;
}

nb::list to_python(const std::vector<NodeInfo>& nodes) {
  const nb::object type = from_package("Node");
  nb::list list;
  for (const NodeInfo& node : nodes) {
    list.append(type(to_python(node.name), to_python(node.type), to_python(node.inputs), to_python(node.outputs),
                     node.supported, to_python(node.reason)));
  }
  return list;
}

Tensor to_tensor(nb::handle values, const std::string& what) {
  const Array array(from_arguments("dense_array")(values), false, [&] { return what; });
  Tensor tensor(array.view().dtype, array.view().shape);
  std::copy_n(static_cast<const std::byte*>(array.view().data), tensor.size_bytes(),
              static_cast<std::byte*>(tensor.data()));
  return tensor;
}

nb::dict to_dict(nb::handle mapping) {
  if (PyDict_Check(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

Shapes to_shapes(nb::handle shapes) {
  Shapes result;
  if (shapes.is_none()) return result;
  for (const auto [name, lengths] : to_dict(from_arguments("plain_shapes")(shapes))) {
    Shape& shape = result[to_text(name)];
    for (const nb::handle length : lengths) shape.push_back(nb::cast<std::int64_t>(length));
  }
  return result;
}

bool is_path(nb::handle object) { return nb::isinstance<nb::str>(object) || nb::hasattr(object, "__fspath__"); }

std::filesystem::path to_path(nb::handle path) {
  if (!is_path(path)) refuse_type("expected a path", path);
  const std::string text = bytes_to_text(nb::module_::import_("os").attr("fsencode")(path).release().ptr());
  if (text.find('\0') != std::string::npos) throw Error(ErrorKind::kInvalidArgument, "a path has a null character");
  return text;
}

Graph to_graph(nb::handle source) {
  if (nb::isinstance<Graph>(source)) return nb::cast<Graph>(source);
  if (is_path(source)) {
    const std::filesystem::path path = to_path(source);
    return without_gil([&] { return read(path); });
  }
  if (PyObject_CheckBuffer(source.ptr()) == 0) refuse_type("a model is a path, bytes or a Graph", source);
  const Array array(source, false, [] { return "the model"; });
  const TensorView& view = array.view();
  if (view.dtype != DType::kUint8 || view.shape.size() != 1 || !view.strides.empty()) {
    refuse_type("a model is a path, bytes or a Graph", source);
  }
  const std::span bytes(static_cast<const std::byte*>(view.data), view.shape[0]);
  return without_gil([&] { return read(bytes); });
}

}  // namespace tercel::python
