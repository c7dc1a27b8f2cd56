// Field numbers are those of onnx.proto.
#include "formats/onnx/proto.h"

#include <array>
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "base/tensor.h"

namespace tercel::onnx {
namespace {

using protozero::pbf_wire_type;

// A message's fields, one after another. Unlike protozero itself, it checks wire types, and passes over unread fields.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  // The next field's number, or 0 at the end.
  std::uint32_t next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_ ? reader_.tag() : 0;
  }

  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  std::string_view bytes() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }

  // Repeated numbers come one to a field, or packed.
  void append(Ints& numbers) {
    if (!packed()) {
      numbers.push_back(integer());
      return;
    }
    const std::string_view all = bytes();
    for (const char *next = all.data(), *end = next + all.size(); next != end;) {
      numbers.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  }
  template <class Real>
  void append(std::vector<Real>& numbers) {
    if (!packed()) {
      numbers.push_back(static_cast<Real>(sizeof(Real) == 4 ? real() : take(pbf_wire_type::fixed64).get_double()));
      return;
    }
    const std::string_view all = bytes();
    const std::size_t count = all.size() / sizeof(Real);
    numbers.resize(numbers.size() + count);
    std::copy_n(all.data(), count * sizeof(Real), reinterpret_cast<char*>(numbers.data() + numbers.size() - count));
  }

 private:
  bool packed() const { return reader_.wire_type() == pbf_wire_type::length_delimited; }
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

// The last field of that number, which is a message or a string.
std::optional<std::string_view> find_field(std::string_view message, std::uint32_t wanted) {
  std::optional<std::string_view> found;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    if (number == wanted) found = fields.bytes();
  }
  return found;
}

std::optional<DType> find_dtype_code(int64_t code) {
  using enum DType;
  static constexpr std::array<std::optional<DType>, 14> kTypes = {
      std::nullopt, kFloat32,     kUint8, kInt8,    kUint16,  kInt16,  kInt32,
      kInt64,       std::nullopt, kBool,  kFloat16, kFloat64, kUint32, kUint64};
  return code >= 0 && code < std::ssize(kTypes) ? kTypes[code] : std::nullopt;
}

template <class T>
Tensor listed_tensor(const std::vector<T>& numbers, DType dtype, const Shape& shape) {
  if (std::ssize(numbers) != element_count(shape))
    invalid_model("{} numbers do not fit {}", numbers.size(), describe(dtype, shape));
  if (dtype != DType::kFloat16 || !std::is_integral_v<T>) return cast(make_tensor(numbers, shape), dtype);
  return {dtype, shape, cast(make_tensor(numbers, shape), DType::kUint16).storage()};  // listed by their bits
}

ir::Value parse_tensor(std::string_view message, const SharedBytes& file) {
  ir::Value value{.typed = true};
  int64_t code = 0;
  bool external = false;
  std::string_view raw;
  Ints integers;
  std::vector<float> floats;
  std::vector<double> doubles;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 1: fields.append(value.shape); break;
      case 2: code = fields.integer(); break;
      case 4: fields.append(floats); break;
      case 5:
      case 7:
      case 11: fields.append(integers); break;
      case 8: value.name = fields.bytes(); break;
      case 9: raw = fields.bytes(); break;
      case 10: fields.append(doubles); break;
      case 14: external = fields.integer() == 1; break;
      default: break;
    }
  }
  in_context([&] { return fmt::format("tensor '{}'", value.name); },
             [&] {
               if (external)
                 unsupported("its data is in another file, which is not supported; save the model as one file");
               if (!is_static(value.shape)) invalid_model("it has a negative axis");
               value.dtype = dtype_from_code(code);
               value.constant = !floats.empty()     ? listed_tensor(floats, value.dtype, value.shape)
                                : !doubles.empty()  ? listed_tensor(doubles, value.dtype, value.shape)
                                : !integers.empty() ? listed_tensor(integers, value.dtype, value.shape)
                                                    : tensor_in(file, raw, value.dtype, value.shape);
             });
  return value;
}

// An axis with a name, or with no positive length, is free.
Shape parse_shape(std::string_view message) {
  Shape shape;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    if (number != 1) continue;
    int64_t& length = shape.emplace_back(kFreeAxis);
    Fields dimension(fields.bytes());
    while (const std::uint32_t part = dimension.next()) {
      if (part == 1) length = std::max(dimension.integer(), kFreeAxis);
    }
  }
  return shape;
}

// Untyped unless it is a tensor of a known element type and rank.
ir::Value parse_value_info(std::string_view message) {
  ir::Value value{.name = std::string(find_field(message, 1).value_or(""))};
  std::optional<DType> dtype;
  Fields fields(find_field(find_field(message, 2).value_or(""), 1).value_or(""));
  while (const std::uint32_t number = fields.next()) {
    if (number == 1) dtype = find_dtype_code(fields.integer());
    if (number == 2) {
      value.shape = parse_shape(fields.bytes());
      value.typed = true;
    }
  }
  value.typed = value.typed && dtype;
  value.dtype = dtype.value_or(DType::kFloat32);
  return value;
}

void parse_attribute(std::string_view message, const SharedBytes& file, NodeProto& node) {
  std::string_view name;
  int64_t type = 0;
  std::optional<ir::Attribute> single;
  Ints integers;
  std::vector<float> floats;
  std::vector<std::string> texts;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 1: name = fields.bytes(); break;
      case 2: single = fields.real(); break;
      case 3: single = fields.integer(); break;
      case 4: single = std::string(fields.bytes()); break;
      case 5: single = parse_tensor(fields.bytes(), file).constant; break;
      case 7: fields.append(floats); break;
      case 8: fields.append(integers); break;
      case 9: texts.emplace_back(fields.bytes()); break;
      case 20: type = fields.integer(); break;
      default: break;
    }
  }
  if (!single) {  // a list, or a default that the writer left out
    switch (type) {
      case 1: single = 0.F; break;
      case 2: single = int64_t{0}; break;
      case 3: single = std::string(); break;
      case 6: single = std::move(floats); break;
      case 7: single = std::move(integers); break;
      case 8: single = std::move(texts); break;
      default: unsupported("the attribute '{}' is of a kind that is not supported", name);
    }
  }
  node.attributes.set(name, std::move(*single));
}

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

NodeProto parse_node(std::string_view message, const SharedBytes& file) {
  NodeProto node;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    try {
      switch (number) {
        case 1: node.inputs.push_back(fields.bytes()); break;
        case 2: node.outputs.push_back(fields.bytes()); break;
        case 3: node.name = fields.bytes(); break;
        case 4: node.type = fields.bytes(); break;
        case 5: parse_attribute(fields.bytes(), file, node); break;
        case 7: node.domain = plain_domain(fields.bytes()); break;
        default: break;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      node.problem = error.what();
    }
  }
  return node;
}

GraphProto parse_graph(std::string_view message, const SharedBytes& file) {
  GraphProto graph;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 1: graph.nodes.push_back(parse_node(fields.bytes(), file)); break;
      case 5: graph.initializers.push_back(parse_tensor(fields.bytes(), file)); break;
      case 11: graph.inputs.push_back(parse_value_info(fields.bytes())); break;
      case 12: graph.outputs.push_back(parse_value_info(fields.bytes())); break;
      case 13: graph.value_infos.push_back(parse_value_info(fields.bytes())); break;
      case 15: unsupported("sparse weights are not supported; export the model with dense ones");
      default: break;
    }
    if (graph.nodes.size() > ir::kMaxNodes)
      fail(ErrorKind::kLimit, "the model has more than {} nodes, the limit", ir::kMaxNodes);
  }
  return graph;
}

}  // namespace

DType dtype_from_code(int64_t code) {
  const std::optional<DType> dtype = find_dtype_code(code);
  if (!dtype) unsupported("ONNX's element type {} is not supported", code);
  return *dtype;
}

ModelProto parse_model(const SharedBytes& file, const std::filesystem::path& /*path*/) {
  ModelProto model;
  try {
    Fields fields(file.text());
    while (const std::uint32_t number = fields.next()) {
      if (number == 7) model.graph = parse_graph(fields.bytes(), file);
      if (number != 8) continue;
      const std::string_view opset = fields.bytes();
      Fields parts(opset);
      while (const std::uint32_t part = parts.next()) {
        if (part == 2 && plain_domain(find_field(opset, 1).value_or("")).empty()) model.opset = parts.integer();
      }
    }
  } catch (const protozero::exception&) {
    invalid_model("this ONNX model is truncated or damaged; download or export it again");
  }
  if (model.graph.outputs.empty() || model.opset == 0) {
    invalid_model("this ONNX model has no {}, so it is probably truncated; download or export it again",
                  model.graph.outputs.empty() ? "outputs" : "operator set");
  }
  return model;
}

}  // namespace tercel::onnx
