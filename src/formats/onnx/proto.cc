// Field numbers are those of onnx.proto.
#include "formats/onnx/proto.h"

#include <array>

#include <protozero/pbf_reader.hpp>
#include <unordered_set>

#include "base/tensor.h"
#include "formats/onnx/external_data.h"
#include "formats/onnx/ordering.h"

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

// Where weights come from, and how deep in subgraphs a message is.
struct Source {
  const SharedBytes& file;
  ExternalData& external;
  int depth = 0;
};

ir::Value parse_tensor(std::string_view message, const Source& source) {
  ir::Value value{.typed = true};
  int64_t code = 0;
  bool external = false;
  std::map<std::string_view, std::string_view> place;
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
      case 13: {
        const std::string_view entry = fields.bytes();
        place[find_field(entry, 1).value_or("")] = find_field(entry, 2).value_or("");
        break;
      }
      case 14: external = fields.integer() == 1; break;
      default: break;
    }
  }
  in_context([&] { return fmt::format("tensor '{}'", value.name); },
             [&] {
               if (!is_static(value.shape)) invalid_model("it has a negative axis");
               value.dtype = dtype_from_code(code);
               value.constant = external            ? source.external.read(place, value.dtype, value.shape)
                                : !floats.empty()   ? listed_tensor(floats, value.dtype, value.shape)
                                : !doubles.empty()  ? listed_tensor(doubles, value.dtype, value.shape)
                                : !integers.empty() ? listed_tensor(integers, value.dtype, value.shape)
                                                    : tensor_in(source.file, raw, value.dtype, value.shape);
             });
  return value;
}

// An axis with a name, or with a negative length, is free.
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

GraphProto parse_graph(std::string_view message, const Source& source);

void parse_attribute(std::string_view message, const Source& source, NodeProto& node) {
  const std::string_view name = find_field(message, 1).value_or("");
  int64_t type = 0;
  std::optional<ir::Attribute> single;
  Ints integers;
  std::vector<float> floats;
  std::vector<std::string> texts;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 2: single = fields.real(); break;
      case 3: single = fields.integer(); break;
      case 4: single = std::string(fields.bytes()); break;
      case 5: single = parse_tensor(fields.bytes(), source).constant; break;
      case 6:
        node.subgraphs[name] =
            std::make_shared<GraphProto>(parse_graph(fields.bytes(), {source.file, source.external, source.depth + 1}));
        return;
      case 21:
        if (const std::string_view reference = fields.bytes(); !reference.empty()) {
          node.references.emplace(reference, name);
          return;
        }
        break;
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

NodeProto parse_node(std::string_view message, const Source& source) {
  NodeProto node;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    try {
      switch (number) {
        case 1: node.inputs.push_back(fields.bytes()); break;
        case 2: node.outputs.push_back(fields.bytes()); break;
        case 3: node.name = fields.bytes(); break;
        case 4: node.type = fields.bytes(); break;
        case 5: parse_attribute(fields.bytes(), source, node); break;
        case 7: node.domain = plain_domain(fields.bytes()); break;
        case 8: node.overload = fields.bytes(); break;
        default: break;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;
      node.problem = error.what();
    }
  }
  std::unordered_set<std::string_view> captured;
  for (const auto& [attribute, subgraph] : node.subgraphs) {
    for (const std::string_view name : free_names(*subgraph)) {
      if (captured.insert(name).second) node.captures.push_back(name);
    }
  }
  return node;
}

// Before any is parsed, so that a file with too many is refused at once.
void reserve_nodes(std::string_view message, std::uint32_t field, GraphProto& graph) {
  std::size_t count = 0;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) check_node_count(count += number == field ? 1 : 0);
  graph.nodes.reserve(count);
}

// Weights of a type that is not supported become a node that is not, so that they are listed with the rest.
void parse_initializer(std::string_view message, const Source& source, GraphProto& graph) {
  try {
    graph.initializers.push_back(parse_tensor(message, source));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kUnsupported) throw;
    graph.nodes.push_back(
        {.type = "Constant", .outputs = {find_field(message, 8).value_or("")}, .problem = error.what()});
  }
}

GraphProto parse_graph(std::string_view message, const Source& source) {
  check_nesting(source.depth);
  GraphProto graph;
  reserve_nodes(message, 1, graph);
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 1: graph.nodes.push_back(parse_node(fields.bytes(), source)); break;
      case 5: parse_initializer(fields.bytes(), source, graph); break;
      case 11: graph.inputs.push_back(parse_value_info(fields.bytes())); break;
      case 12: graph.outputs.push_back(parse_value_info(fields.bytes())); break;
      case 13: graph.value_infos.push_back(parse_value_info(fields.bytes())); break;
      case 15: unsupported("sparse weights are not supported; export the model with dense ones");
      default: break;
    }
  }
  sort_nodes(graph.nodes);
  return graph;
}

// Sets `opset` if the message is about ONNX's own domain.
void parse_opset(std::string_view message, int64_t& opset) {
  if (!plain_domain(find_field(message, 1).value_or("")).empty()) return;
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    if (number == 2) opset = fields.integer();
  }
}

void parse_function(std::string_view message, const Source& source, ModelProto& model) {
  FunctionProto function;
  NodeProto defaults;
  reserve_nodes(message, 7, function.body);
  Fields fields(message);
  while (const std::uint32_t number = fields.next()) {
    switch (number) {
      case 4: function.body.inputs.push_back({.name = std::string(fields.bytes())}); break;
      case 5: function.body.outputs.push_back({.name = std::string(fields.bytes())}); break;
      case 7: function.body.nodes.push_back(parse_node(fields.bytes(), source)); break;
      case 9: parse_opset(fields.bytes(), function.opset); break;
      case 11: parse_attribute(fields.bytes(), source, defaults); break;
      default: break;
    }
  }
  function.defaults = defaults.attributes;
  sort_nodes(function.body.nodes);
  const auto text = [&](std::uint32_t number) { return find_field(message, number).value_or(""); };
  model.functions[{plain_domain(text(10)), text(1), text(13)}] = std::move(function);
}

}  // namespace

const FunctionProto* ModelProto::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.domain, node.type, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

void check_nesting(int depth) {
  constexpr int kMaxNesting = 64;
  if (depth > kMaxNesting)
    fail(ErrorKind::kLimit, "subgraphs and functions are nested more than {} deep, the limit", kMaxNesting);
}

void check_node_count(std::size_t count) {
  if (count > ir::kMaxNodes) fail(ErrorKind::kLimit, "the model has more than {} nodes, the limit", ir::kMaxNodes);
}

DType dtype_from_code(int64_t code) {
  const std::optional<DType> dtype = find_dtype_code(code);
  if (!dtype) {
    constexpr int64_t kString = 8;
    constexpr int64_t kBfloat16 = 16;
    unsupported("ONNX's element type {}{} is not supported", code,
                code == kString     ? " (string)"
                : code == kBfloat16 ? " (bfloat16)"
                                    : "");
  }
  return *dtype;
}

ModelProto parse_model(const SharedBytes& file, const std::filesystem::path& path) {
  ModelProto model;
  ExternalData external(path);
  bool has_opsets = false;
  try {
    Fields fields(file.text());
    while (const std::uint32_t number = fields.next()) {
      has_opsets = has_opsets || number == 8;
      if (number == 7) model.graph = parse_graph(fields.bytes(), {file, external});
      if (number == 8) parse_opset(fields.bytes(), model.opset);
      if (number == 14) {
        const std::string_view entry = fields.bytes();
        model.metadata[find_field(entry, 1).value_or("")] = find_field(entry, 2).value_or("");
      }
      if (number == 25) parse_function(fields.bytes(), {file, external}, model);
    }
  } catch (const protozero::exception&) {
    invalid_model("this ONNX model is truncated or damaged; download or export it again");
  }
  if (model.graph.outputs.empty() || !has_opsets) {
    invalid_model("this ONNX model has no {}, so it is probably truncated; download or export it again",
                  model.graph.outputs.empty() ? "outputs" : "operator set");
  }
  return model;
}

}  // namespace tercel::onnx
