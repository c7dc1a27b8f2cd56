#include "formats/openvino/import.h"

#include <set>
#include <sstream>

#include "formats/openvino/network.h"

namespace tercel::openvino {
namespace {

// OpenVINO shows the first name in alphabetical order, and answers to all.
void name_port(ir::Port& port, std::vector<std::string> names, std::set<std::string>& taken) {
  std::ranges::sort(names);
  std::erase_if(names, [&](const std::string& name) { return !taken.insert(name).second; });
  if (names.empty()) return;
  port.name = names.front();
  port.aliases.assign(names.begin() + 1, names.end());
}

// `names` are those of a tensor. In version 10 it goes by its layer's name too.
std::vector<std::string> with_layer_name(std::vector<std::string> names, const Source& source, int64_t version) {
  if (version == 10 || names.empty()) names.push_back(source.layer_name());
  return names;
}

// Version 10 says float16 of everything in a model whose weights are; OpenVINO has always taken float32 for it.
ValueId add_parameter(ir::Graph& graph, pugi::xml_node xml, int64_t version, std::set<std::string>& taken) {
  const Source source{xml, xml.child("output").child("port")};
  if (source.port.empty()) invalid_model("it has no output");
  const Settings settings(xml.child("data"));
  ir::Port port{source.layer_name()};
  name_port(port, with_layer_name(source.names(), source, version), taken);
  const std::optional<DType> dtype = find_type(settings.text("element_type"));
  if (!dtype || settings.text("shape") == "...") {
    unsupported("it needs a type of plain numbers and a number of axes; convert the model again, giving its input");
  }
  ir::Value input{.name = port.name, .dtype = version == 10 && dtype == DType::kFloat16 ? DType::kFloat32 : *dtype};
  for (const std::string& length : split_list(settings.text("shape"))) input.shape.push_back(parse_length(length));
  const ValueId value = add_widened_input(graph, input, working_type(input.dtype));
  graph.inputs.back().aliases = port.aliases;
  return value;
}

// Version 10 has only float32 and int32 outputs.
void add_result(ir::Graph& graph, pugi::xml_node xml, const Source& source, int64_t version,
                std::set<std::string>& taken) {
  ir::Port port{xml.attribute("name").value()};
  const std::vector<std::string> own_names = split_list(xml.attribute("output_names").value());
  name_port(port, with_layer_name(own_names.empty() ? source.names() : own_names, source, version), taken);
  ir::Value output = source.declared();
  output.name = port.name;
  const DType derived = graph[source.value].dtype;
  if (working_type(output.dtype) != derived) output.dtype = derived;
  if (version == 10) output.dtype = derived == DType::kInt64 ? DType::kInt32 : DType::kFloat32;
  add_output(graph, narrowed(graph, source.value, output.dtype), output);
  graph.outputs.back().aliases = port.aliases;
}

// What the converter recorded under `name`, in either version's place.
std::string_view recorded(pugi::xml_node net, std::string_view name) {
  const auto is_it = [&](pugi::xml_node node) { return name == node.name(); };
  const pugi::xml_node found = net.child("meta_data").find_node(is_it);
  return (found.empty() ? net.child("rt_info").find_node(is_it) : found).attribute("value").value();
}

// Open Model Zoo's files take BGR 0..255, and others must not be guessed at. Model Optimizer made them all. Intel's own
// have a four-digit number in their names; the others were given their normalization, and were BGR or made so.
bool follows_model_zoo(pugi::xml_node net) {
  const std::string name = std::string(recorded(net, "model_name")) + '-';
  for (std::size_t dash = name.find('-'); dash + 5 < name.size(); dash = name.find('-', dash + 1)) {
    if (name.find_first_not_of("0123456789", dash + 1) == dash + 5 && name[dash + 5] == '-') return true;
  }
  const auto has_numbers = [&](std::string_view option) {
    return recorded(net, option).find_first_of("123456789") != std::string_view::npos;
  };
  return (has_numbers("mean_values") || has_numbers("scale_values") || has_numbers("scale")) &&
         (recorded(net, "reverse_input_channels") == "True" || recorded(net, "framework") == "caffe");
}

void read_metadata(pugi::xml_node net, ir::Graph& graph) {
  if (follows_model_zoo(net)) graph.preprocess = Preprocess{.color = Color::kBgr};
  std::istringstream labels(net.child("rt_info").child("model_info").child("labels").attribute("value").value());
  for (std::string label; labels >> label;) graph.labels.push_back(label);
}

}  // namespace

ir::Graph import_model(std::string_view xml, const std::filesystem::path& path) {
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(xml.data(), xml.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (!parsed) {
    invalid_model("this XML file is truncated or damaged ({} at byte {}); download or convert the model again",
                  parsed.description(), parsed.offset);
  }
  const pugi::xml_node net = document.child("net");
  if (net.empty()) {
    unsupported("this is XML that starts with <{}>, not an OpenVINO IR model, which starts with <net>",
                document.document_element().name());
  }
  const int64_t version = Settings(net).integer("version");
  if (version != 10 && version != 11) {
    unsupported(
        "this is version {} of OpenVINO IR, and only 10 and 11 are supported. Give the ONNX or TFLite file that "
        "it was made from, or convert that again with ovc",
        version);
  }
  File file{Weights(path)};
  ir::Graph graph;
  Import import{file, graph};
  std::set<std::string> taken;
  std::map<int64_t, ValueId> parameters;
  for (const pugi::xml_node layer : layers_of_type(net, "Parameter")) {
    parameters[id_of(layer)] = in_context([&] { return fmt::format("input '{}'", layer.attribute("name").value()); },
                                          [&] { return add_parameter(graph, layer, version, taken); });
  }
  const std::map<int64_t, Source> results = add_network(import, net, parameters);
  taken.clear();
  for (const pugi::xml_node layer : layers_of_type(net, "Result")) {
    add_result(graph, layer, results.at(id_of(layer)), version, taken);
  }
  if (graph.outputs.empty()) invalid_model("this OpenVINO IR model has no outputs");
  read_metadata(net, graph);
  remove_unused(graph);
  return graph;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names = {"Const", "Parameter", "Result"};
  for (const auto& [name, converter] : all_converters()) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

}  // namespace tercel::openvino
