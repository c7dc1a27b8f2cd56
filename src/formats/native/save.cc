// Graph::save.
#include <map>

#include "base/file.h"
#include "base/tensor.h"
#include "formats/native/header.h"
#include "formats/native/settings.h"
#include "tercel/graph.h"

namespace tercel::native {
namespace {

template <class T>
using Offset = flatbuffers::Offset<T>;
template <class T>
using OffsetOfList = Offset<flatbuffers::Vector<Offset<T>>>;

std::string_view padding_after(std::uint64_t bytes) {
  static constexpr std::array<char, kAlignment> kZeros{};
  return {kZeros.data(), static_cast<std::size_t>(round_up(bytes, kAlignment) - bytes)};
}

// Arguments are made in the order in which they are written, so that every compiler gives the same file.
class Writer {
 public:
  void write(const ir::Graph& graph, const std::filesystem::path& path) {
    builder_.Finish(add(graph));
    const std::string_view structure(reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize());
    Header header{.version = kFormatVersion,
                  .structure_bytes = builder_.GetSize(),
                  .file_bytes = sizeof(Header) + round_up(structure.size(), kAlignment) + data_bytes_};
    std::ranges::copy(kSignature, header.signature.begin());
    parts_.insert(
        parts_.begin(),
        {{reinterpret_cast<const char*>(&header), sizeof(header)}, structure, padding_after(structure.size())});
    header.checksum = checksum_of(parts_);
    write_file(path, parts_);
  }

 private:
  // Tensors that share memory share it in the file.
  std::uint64_t place(const Tensor& tensor) {
    const auto [entry, is_new] = offsets_.try_emplace({tensor.data(), tensor.size_bytes()}, data_bytes_);
    if (is_new && tensor.size() > 0) {
      parts_.emplace_back(static_cast<const char*>(tensor.data()), tensor.size_bytes());
      parts_.push_back(padding_after(tensor.size_bytes()));
      data_bytes_ += round_up(tensor.size_bytes(), kAlignment);
    }
    return tensor.size() > 0 ? entry->second : 0;
  }

  Offset<flatbuffers::String> add(const std::string& text) { return text.empty() ? 0 : builder_.CreateString(text); }

  template <class Number>
  Offset<flatbuffers::Vector<Number>> add_numbers(const std::vector<Number>& numbers) {
    return numbers.empty() ? 0 : builder_.CreateVector(numbers);
  }

  OffsetOfList<flatbuffers::String> add(const std::vector<std::string>& texts) {
    return texts.empty() ? 0 : builder_.CreateVectorOfStrings(texts);
  }

  Offset<fb::Grid> add(const std::optional<Quantization>& grid) {
    if (!grid) return 0;
    const auto scales = add_numbers(grid->scale);
    const bool symmetric = std::ranges::count(grid->zero_point, 0) == std::ssize(grid->zero_point);
    return fb::CreateGrid(builder_, scales, symmetric ? 0 : add_numbers(grid->zero_point), grid->axis);
  }

  Offset<fb::Value> add(const ir::Value& value) {
    const auto name = add(value.name);
    const auto shape = add_numbers(value.shape);
    return fb::CreateValue(builder_, name, value.typed, static_cast<fb::Element>(value.dtype), shape,
                           add(value.quantization), value.constant ? static_cast<int64_t>(place(*value.constant)) : -1);
  }

  Offset<fb::Attribute> add(const std::string& name, const ir::Attribute& attribute) {
    const auto title = add(name);
    const auto finish = [&](fb::Holds holds, auto set, auto contents) {
      fb::AttributeBuilder entry(builder_);
      entry.add_name(title);
      entry.add_holds(holds);
      (entry.*set)(contents);
      return entry.Finish();
    };
    using Entry = fb::AttributeBuilder;
    if (const auto* integer = std::get_if<int64_t>(&attribute))
      return finish(fb::Holds::Integer, &Entry::add_integer, *integer);
    if (const auto* number = std::get_if<float>(&attribute)) {
      builder_.ForceDefaults(true);  // -0 would be taken for the default
      const auto entry = finish(fb::Holds::Number, &Entry::add_number, *number);
      builder_.ForceDefaults(false);
      return entry;
    }
    if (const auto* text = std::get_if<std::string>(&attribute))
      return finish(fb::Holds::Text, &Entry::add_text, add(*text));
    if (const auto* integers = std::get_if<Ints>(&attribute))
      return finish(fb::Holds::Integers, &Entry::add_integers, add_numbers(*integers));
    if (const auto* numbers = std::get_if<std::vector<float>>(&attribute))
      return finish(fb::Holds::Numbers, &Entry::add_numbers, add_numbers(*numbers));
    if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute))
      return finish(fb::Holds::Texts, &Entry::add_texts, add(*texts));
    if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
      return finish(fb::Holds::Array, &Entry::add_array,
                    fb::CreateArray(builder_, static_cast<fb::Element>(tensor->dtype()), add_numbers(tensor->shape()),
                                    place(*tensor)));
    }
    return finish(fb::Holds::Graph, &Entry::add_graph, add(*std::get<std::shared_ptr<const ir::Graph>>(attribute)));
  }

  OffsetOfList<fb::Attribute> add(const ir::Attributes& attributes) {
    std::vector<Offset<fb::Attribute>> entries;
    for (const auto& [name, attribute] : attributes) entries.push_back(add(name, attribute));
    return entries.empty() ? 0 : builder_.CreateVector(entries);
  }

  Offset<fb::Graph> add(const ir::Graph& graph) {
    // Importers and edits leave values behind that nothing can reach.
    ir::ValueIds positions(graph.values.size(), ir::kAbsent);
    std::vector<Offset<fb::Value>> values;
    const auto position_of = [&](ir::ValueId id) {
      if (id != ir::kAbsent && positions[id] == ir::kAbsent) {
        positions[id] = static_cast<ir::ValueId>(values.size());
        values.push_back(add(graph[id]));
      }
      return id == ir::kAbsent ? id : positions[id];
    };
    const auto add_ids = [&](ir::ValueIds ids) {
      for (ir::ValueId& id : ids) id = position_of(id);
      return add_numbers(ids);
    };
    const auto add_ports = [&](const std::vector<ir::Port>& ports) {
      std::vector<Offset<fb::Port>> entries;
      for (const ir::Port& port : ports) {
        const auto name = add(port.name);
        const auto aliases = add(port.aliases);
        entries.push_back(fb::CreatePort(builder_, name, position_of(port.value), aliases));
      }
      return builder_.CreateVector(entries);
    };
    const auto inputs = add_ports(graph.inputs);
    std::vector<Offset<fb::Node>> nodes;
    for (const ir::Node& node : graph.nodes) {
      const auto type = add(std::string(node.type()));
      const auto name = add(node.name);
      const auto operands = add_ids(node.inputs);
      const auto results = add_ids(node.outputs);
      const auto attributes = add(node.attributes);
      nodes.push_back(fb::CreateNode(builder_, type, name, operands, results, attributes, node.op == nullptr,
                                     add(node.opaque_reason)));
    }
    const auto outputs = add_ports(graph.outputs);
    const auto value_list = builder_.CreateVector(values);
    const auto node_list = builder_.CreateVector(nodes);
    const auto labels = add(graph.labels);
    const auto preprocess = add(settings_of(graph.preprocess));
    const auto task = add(settings_of(graph.task));
    return fb::CreateGraph(builder_, value_list, node_list, inputs, outputs, labels, preprocess, task,
                           add(graph.annotations));
  }

  flatbuffers::FlatBufferBuilder builder_;
  std::vector<std::string_view> parts_;
  std::map<std::pair<const void*, std::size_t>, std::uint64_t> offsets_;
  std::uint64_t data_bytes_ = 0;
};

}  // namespace
}  // namespace tercel::native

void tercel::Graph::save(const std::filesystem::path& path) const {
  in_file(path, [&] { native::Writer().write(*graph_, path); });
}
