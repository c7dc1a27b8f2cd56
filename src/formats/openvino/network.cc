#include "formats/openvino/network.h"

#include <set>

#include "base/file.h"
#include "base/tensor.h"

namespace tercel::openvino {
namespace {

constexpr int kMaxNesting = 64;
using PortKey = std::pair<int64_t, int64_t>;  // the ids of a layer and of a port

std::string_view type_of(pugi::xml_node layer) { return layer.attribute("type").value(); }

std::string describe_layer(pugi::xml_node layer) {
  return fmt::format("layer '{}' ({})", layer.attribute("name").value(), type_of(layer));
}

// 0 for a layer from outside the standard sets.
int64_t opset_of(pugi::xml_node layer) {
  const std::string_view version = layer.attribute("version").as_string("opset1");
  return version.starts_with("opset") ? std::strtol(version.data() + std::ssize("opset") - 1, nullptr, 10) : 0;
}

class NetworkImporter {
 public:
  NetworkImporter(Import& import, pugi::xml_node network, const std::map<int64_t, ValueId>& parameters)
      : import_(import), parameters_(parameters) {
    for (const pugi::xml_node layer : network.child("layers").children("layer")) {
      if (++import.file.layers_read > ir::kMaxNodes) {
        fail(ErrorKind::kLimit, "the model has more than {} nodes, the limit", ir::kMaxNodes);
      }
      if (!layers_.emplace(id_of(layer), Entry{layer}).second) invalid_model("two layers have the id {}", id_of(layer));
      for (const pugi::xml_node port : layer.child("output").children("port")) {
        sources_[{id_of(layer), id_of(port)}] = {layer, port};
      }
    }
    for (const pugi::xml_node element : network.child("edges").children("edge")) {
      const Settings edge(element);
      const PortKey from(edge.integer("from-layer"), edge.integer("from-port"));
      const PortKey to(edge.integer("to-layer"), edge.integer("to-port"));
      if (!sources_.contains(from) || !layers_.contains(to.first) || !edges_.emplace(to, from).second) {
        invalid_model("the edge from port {} of layer {} to port {} of layer {} has no such ends, or is one too many",
                      from.second, from.first, to.second, to.first);
      }
      sources_read_.insert(from);
    }
  }

  // Adds the layers that `result` depends on, depth first. Files may list layers in any order.
  Source add_up_to(pugi::xml_node result) {
    std::vector<int64_t> stack = {id_of(result)};
    while (!stack.empty()) {
      Entry& entry = layers_.at(stack.back());
      if (entry.state == State::kNew) {
        entry.state = State::kOpen;
        std::vector<PortKey> inputs = inputs_of(entry.xml);
        std::ranges::reverse(inputs);
        for (const auto& [layer, port] : inputs) {
          if (layers_.at(layer).state == State::kOpen) {
            invalid_model("{} depends on its own output: the edges form a cycle", describe_layer(entry.xml));
          }
          stack.push_back(layer);
        }
        continue;
      }
      if (entry.state == State::kOpen && entry.xml != result) add(entry.xml);
      entry.state = State::kAdded;
      stack.pop_back();
    }
    const std::vector<PortKey> inputs = inputs_of(result);
    if (inputs.size() != 1 || !result.child("output").empty()) {
      invalid_model("{} must have one input and no output", describe_layer(result));
    }
    return sources_.at(inputs[0]);
  }

 private:
  enum class State : std::uint8_t { kNew, kOpen, kAdded };
  struct Entry {
    pugi::xml_node xml;
    State state = State::kNew;
  };

  std::vector<PortKey> inputs_of(pugi::xml_node layer) const {
    std::vector<PortKey> inputs;
    for (const pugi::xml_node port : layer.child("input").children("port")) {
      const auto edge = edges_.find({id_of(layer), id_of(port)});
      if (edge == edges_.end()) invalid_model("no edge leads to port {} of {}", id_of(port), describe_layer(layer));
      inputs.push_back(edge->second);
    }
    return inputs;
  }

  Conversion conversion_of(const Layer& layer) const {
    if (type_of(layer.xml) == "Const") {
      return [&] { return ValueIds{layer.graph.add_constant(import_.file.weights.read(layer))}; };
    }
    const auto found = all_converters().find(type_of(layer.xml));
    if (found == all_converters().end() || layer.opset == 0) return {};
    return [&layer, found] {
      layer.choice("auto_broadcast", {{"numpy", ""}, {"none", ""}, {"explicit", ""}});
      return found->second(layer);
    };
  }

  void add(pugi::xml_node xml) {
    std::vector<Source*> outputs;
    std::size_t needed = 0;  // outputs after the last that is read, such as a MaxPool's indices, are left out
    for (const pugi::xml_node port : xml.child("output").children("port")) {
      outputs.push_back(&sources_.at({id_of(xml), id_of(port)}));
      if (sources_read_.contains({id_of(xml), id_of(port)})) needed = outputs.size();
    }
    outputs.resize(needed);
    if (type_of(xml) == "Parameter") {
      const auto given = parameters_.find(id_of(xml));
      if (given == parameters_.end()) invalid_model("nothing is connected to {}", describe_layer(xml));
      for (Source* output : outputs) output->value = given->second;
      return;
    }
    SourceNode source{.type = std::string(type_of(xml)), .name = xml.attribute("name").value()};
    for (const PortKey& key : inputs_of(xml)) source.inputs.push_back(sources_.at(key).value);
    for (const Source* output : outputs) {
      ir::Value& value = source.outputs.emplace_back(
          in_context([&] { return describe_layer(xml); }, [&] { return output->declared(); }));
      value.dtype = working_type(value.dtype);
    }
    const Layer layer{Settings(xml.child("data")), import_, import_.graph, xml, opset_of(xml), source.inputs};
    const ValueIds values = import_node(import_.graph, std::move(source), conversion_of(layer));
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i]->value = values[i];
  }

  Import& import_;
  const std::map<int64_t, ValueId>& parameters_;
  std::map<int64_t, Entry> layers_;
  std::map<PortKey, Source> sources_;
  std::set<PortKey> sources_read_;
  std::map<PortKey, PortKey> edges_;  // from where each ends to where it starts
};

}  // namespace

void Weights::open() {
  if (path_.empty()) {
    invalid_argument(
        "an OpenVINO IR model keeps its weights in a .bin file beside the .xml; give the .xml file's path");
  }
  std::error_code ignored;
  if (!exists(path_.replace_extension(".BIN"), ignored)) path_.replace_extension(".bin");
  if (!exists(path_, ignored)) {
    fail(ErrorKind::kNotFound, "the weights are missing: put {} beside the .xml file", path_.filename().string());
  }
  file_ = in_file(path_, [&] { return read_file(path_); });
}

Tensor Weights::read(const Layer& constant) {
  const DType working = constant.type("element_type");
  const int64_t offset = constant.integer("offset");
  const Shape shape = constant.ints("shape");
  const int64_t size = element_count(shape) == 0 ? 0 : constant.integer("size");  // an empty one is given a byte
  if (offset < 0 || size < 0) invalid_model("it has {} bytes at offset {}", size, offset);
  if (!file_) open();
  const std::uint64_t end = static_cast<std::uint64_t>(offset) + size;
  if (end > file_->size) {
    invalid_model(
        "{} is too short: it has {} bytes, and this constant ends at {}. Download it again, or check that it "
        "belongs to this .xml file",
        path_.filename().string(), file_->size, end);
  }
  check_memory(total_bytes_ += size, "the weights");
  const std::string_view bytes = file_->text().substr(offset, size);
  return cast(tensor_in(*file_, bytes, find_type(constant.text("element_type")).value_or(working), shape), working);
}

std::vector<std::string> Source::names() const { return split_list(port.attribute("names").value()); }

std::string Source::layer_name() const {
  const auto ports = layer.child("output").children("port");
  std::string name = layer.attribute("name").value();
  if (std::next(ports.begin()) == ports.end()) return name;
  return fmt::format("{}.{}", name, id_of(port) - id_of(*ports.begin()));
}

ir::Value Source::declared() const {
  const std::vector<std::string> all = names();
  ir::Value declared{.name = all.empty() ? layer_name() : std::ranges::min(all)};
  for (const pugi::xml_node length : port.children("dim")) declared.shape.push_back(parse_length(length.child_value()));
  const std::optional<DType> dtype = find_type(port.attribute("precision").value());
  declared.typed = dtype && !declared.shape.empty();  // a port of unknown rank has no lengths either
  declared.dtype = dtype.value_or(DType::kFloat32);
  return declared;
}

std::vector<pugi::xml_node> layers_of_type(pugi::xml_node network, std::string_view type) {
  std::vector<pugi::xml_node> layers;
  for (const pugi::xml_node layer : network.child("layers").children("layer")) {
    if (type_of(layer) == type) layers.push_back(layer);
  }
  return layers;
}

int64_t id_of(pugi::xml_node layer) {
  const Ints ids = Settings(layer).ints("id");
  if (ids.size() != 1 || ids[0] < 0) invalid_model("a <{}> has no id", layer.name());
  return ids[0];
}

std::map<int64_t, Source> add_network(Import& import, pugi::xml_node network,
                                      const std::map<int64_t, ValueId>& parameters) {
  int depth = 0;
  for (pugi::xml_node outer = network; !outer.empty(); outer = outer.parent()) depth += outer.child("layers") ? 1 : 0;
  if (depth > kMaxNesting)
    fail(ErrorKind::kLimit, "its subgraphs are nested more than {} deep, the limit", kMaxNesting);
  NetworkImporter importer(import, network, parameters);
  std::map<int64_t, Source> results;
  for (const pugi::xml_node result : layers_of_type(network, "Result"))
    results[id_of(result)] = importer.add_up_to(result);
  return results;
}

}  // namespace tercel::openvino
