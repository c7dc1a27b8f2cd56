// A matching checksum shows only that the file is as it was written, so all in it is checked as in any other format.
#include <cstring>

#include "base/tensor.h"
#include "formats/native/header.h"
#include "formats/native/native.h"
#include "formats/native/settings.h"
#include "graph/inference.h"
#include "graph/operator.h"

namespace tercel::native {
namespace {

template <class T>
using List = flatbuffers::Vector<flatbuffers::Offset<T>>;

class Reader {
 public:
  Reader(const SharedBytes& file, std::size_t structure_bytes)
      : file_(file),
        data_(file.text().substr(std::min(file.size, sizeof(Header) + round_up(structure_bytes, kAlignment)))),
        allowance_(structure_bytes + data_.size()) {}

  // A subgraph keeps its stored types: its owner's shape rule derives them from what it is given.
  ir::Graph graph(const fb::Graph& stored, bool outermost) {
    ir::Graph graph;
    for_each(stored.values(), [&](const fb::Value& entry) { graph.add_value(value(entry)); });
    std::vector<bool> made(graph.values.size());
    const auto check = [&](ir::ValueId id, bool reads) {
      if (id < 0 || id >= std::ssize(made)) invalid_model("there is no value {}", id);
      if ((made[id] || graph[id].constant) != reads)
        invalid_model("value {} is {}", id, reads ? "read before it is made" : "made twice");
      made[id] = true;
    };
    const auto ports = [&](const List<fb::Port>* entries, bool reads) {
      std::vector<ir::Port> result;
      for_each(entries, [&](const fb::Port& entry) {
        check(entry.value(), reads);
        if (outermost && !reads && !graph[entry.value()].typed) invalid_model("an input has no type");
        result.push_back({text(entry.name()), entry.value(), texts(entry.aliases())});
      });
      return result;
    };
    graph.inputs = ports(stored.inputs(), false);
    if (stored.nodes() != nullptr && stored.nodes()->size() > ir::kMaxNodes)
      fail(ErrorKind::kLimit, "the model has more than {} nodes, the limit", ir::kMaxNodes);
    for_each(stored.nodes(), [&](const fb::Node& entry) {
      const ir::Node& added = graph.nodes.emplace_back(node(entry));
      in_context([&] { return describe(added); },
                 [&] {
                   for (const ir::ValueId id : added.inputs) {
                     if (id != ir::kAbsent) check(id, true);
                   }
                   for (const ir::ValueId id : added.outputs) check(id, false);
                   if (added.op != nullptr && added.outputs.empty()) invalid_model("it has no output");
                   if (outermost) infer(graph, added);
                 });
    });
    graph.outputs = ports(stored.outputs(), true);
    graph.labels = texts(stored.labels());
    graph.preprocess = preprocess_from(attributes(stored.preprocess()));
    graph.task = task_from(attributes(stored.task()));
    graph.annotations = attributes(stored.annotations());
    return graph;
  }

 private:
  // A FlatBuffer may point to one list from many places. The writer never does, and memory must follow the file's size.
  void spend(std::size_t bytes) {
    if (bytes > allowance_) invalid_model("its parts are larger than the file");
    allowance_ -= bytes;
  }

  template <class T, class Body>
  void for_each(const List<T>* entries, const Body& body) {
    if (entries == nullptr) return;
    spend(entries->size() * sizeof(flatbuffers::uoffset_t));
    for (const T* entry : *entries) body(*entry);
  }

  template <class Number>
  std::vector<Number> numbers(const flatbuffers::Vector<Number>* stored) {
    if (stored == nullptr || stored->size() == 0) return {};
    spend(stored->size() * sizeof(Number));
    std::vector<Number> result(stored->size());
    std::memcpy(result.data(), stored->Data(), result.size() * sizeof(Number));  // the verifier lets it be unaligned
    return result;
  }

  std::string text(const flatbuffers::String* stored) {
    if (stored == nullptr) return {};
    spend(stored->size());
    return stored->str();
  }

  std::vector<std::string> texts(const List<flatbuffers::String>* stored) {
    std::vector<std::string> result;
    for_each(stored, [&](const flatbuffers::String& entry) { result.push_back(text(&entry)); });
    return result;
  }

  static DType dtype_from(fb::Element element) {
    if (element > fb::Element::MAX) unsupported("an element type is from a newer Tercel; upgrade to use this file");
    return kAllDTypes[static_cast<std::size_t>(element)];
  }

  Shape shape_from(const flatbuffers::Vector<int64_t>* stored, int64_t least) {
    Shape shape = numbers(stored);
    if (std::ranges::any_of(shape, [&](int64_t length) { return length < least; }))
      invalid_model("[{}] is not a shape", fmt::join(shape, ", "));
    element_count(shape);
    return shape;
  }

  Tensor array(DType dtype, const Shape& shape, std::uint64_t offset) {
    const std::uint64_t bytes = element_count(shape) * size_of(dtype);
    if (offset > data_.size() || bytes > data_.size() - offset || offset % kAlignment != 0)
      invalid_model("an array lies outside the file's data");
    const std::string_view elements = data_.substr(offset, bytes);
    if (dtype != DType::kBool) return tensor_in(file_, elements, dtype, shape);
    // Only bools are copied, to make sure of them.
    const auto [entry, is_new] = bools_.try_emplace({offset, bytes});
    if (is_new) {
      spend(bytes);
      entry->second = tensor_in(file_, elements, dtype, shape);
    }
    return reshape(entry->second, shape);
  }

  ir::Value value(const fb::Value& stored) {
    const bool constant = stored.offset() >= 0;
    ir::Value value{.name = text(stored.name()),
                    .typed = stored.typed() || constant,
                    .dtype = dtype_from(stored.element()),
                    .shape = shape_from(stored.shape(), constant ? 0 : kFreeAxis)};
    if (const fb::Grid* grid = stored.grid()) {
      Quantization quantization{numbers(grid->scales()), numbers(grid->zero_points()), grid->axis()};
      if (quantization.zero_point.empty()) quantization.zero_point.resize(quantization.scale.size());
      if (quantization.scale.empty()) invalid_model("a quantized value has no scale");
      value.quantization = std::move(quantization);
    }
    if (constant) value.constant = array(value.dtype, value.shape, stored.offset());
    return value;
  }

  ir::Attribute attribute(const fb::Attribute& stored) {
    switch (stored.holds()) {
      case fb::Holds::Integer: return stored.integer();
      case fb::Holds::Number: return stored.number();
      case fb::Holds::Text: return text(stored.text());
      case fb::Holds::Integers: return numbers(stored.integers());
      case fb::Holds::Numbers: return numbers(stored.numbers());
      case fb::Holds::Texts: return texts(stored.texts());
      case fb::Holds::Array:
        if (const fb::Array* entry = stored.array())
          return array(dtype_from(entry->element()), shape_from(entry->shape(), 0), entry->offset());
        break;
      case fb::Holds::Graph:
        if (stored.graph() != nullptr) return std::make_shared<const ir::Graph>(graph(*stored.graph(), false));
        break;
    }
    invalid_model("an attribute holds nothing");
  }

  ir::Attributes attributes(const List<fb::Attribute>* stored) {
    ir::Attributes result;
    for_each(stored, [&](const fb::Attribute& entry) { result.set(text(entry.name()), attribute(entry)); });
    return result;
  }

  ir::Node node(const fb::Node& stored) {
    const std::string type = text(stored.type());
    ir::Node node{.op = stored.opaque() ? nullptr : ir::find_operator(type),
                  .name = text(stored.name()),
                  .inputs = numbers(stored.inputs()),
                  .outputs = numbers(stored.outputs()),
                  .attributes = attributes(stored.attributes())};
    if (node.op != nullptr) return node;
    node.opaque_type = type;
    node.opaque_reason = stored.opaque() ? text(stored.reason()) : "it is from a newer Tercel; upgrade to run it";
    return node;
  }

  const SharedBytes& file_;
  std::string_view data_;
  std::size_t allowance_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Tensor> bools_;
};

Header checked_header(std::string_view bytes) {
  constexpr std::string_view kAdvice = "copy it again, or compile it again";
  Header header;
  if (bytes.size() < sizeof(header)) invalid_model("this .tercel file is cut short; {}", kAdvice);
  std::memcpy(&header, bytes.data(), sizeof(header));
  if (bytes.size() < header.file_bytes)
    invalid_model("this .tercel file is cut short, with {} of {} bytes; {}", bytes.size(), header.file_bytes, kAdvice);
  if (!bytes.starts_with(kSignature) || bytes.size() != header.file_bytes ||
      checksum_of({&bytes, 1}) != header.checksum) {
    invalid_model("this .tercel file is damaged: it does not match its checksum; {}", kAdvice);
  }
  if (header.version != kFormatVersion) {
    unsupported("this file is in version {} of the .tercel format, and this Tercel reads version {}; upgrade Tercel",
                header.version, kFormatVersion);
  }
  return header;
}

}  // namespace

bool looks_like_model(std::string_view bytes) { return bytes.size() > 6 && bytes.substr(1, 6) == "TERCEL"; }

ir::Graph import_model(const SharedBytes& file) {
  constexpr int kTablesPerLevel = 3;  // a graph, a node and an attribute
  const std::size_t size = checked_header(file.text()).structure_bytes;
  const auto* structure = reinterpret_cast<const std::uint8_t*>(file.data) + sizeof(Header);
  const auto is_sound = [&] {
    flatbuffers::Verifier verifier(structure, size, kTablesPerLevel * (kMaxNesting + 2), size / 4);
    return fb::VerifyGraphBuffer(verifier);
  };
  if (size > file.size - sizeof(Header) || size >= FLATBUFFERS_MAX_BUFFER_SIZE || !is_sound())
    invalid_model("the structure of this .tercel file is damaged; compile it again");
  try {
    return Reader(file, size).graph(*fb::GetGraph(structure), true);
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::kInvalidArgument ? ErrorKind::kInvalidModel : error.kind(), "{}", error.what());
  }
}

}  // namespace tercel::native
