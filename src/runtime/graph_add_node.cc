// Graph::add_node. It is apart from the other edits because it needs the ONNX importer.
#include <algorithm>
#include <array>

#include "formats/onnx/import.h"
#include "graph/edits.h"
#include "graph/operator.h"

namespace tercel {
namespace {

// People write alpha=1 for alpha=1.0.
constexpr std::array<std::string_view, 14> kFloatAttributes = {
    "alpha", "beta",  "bias", "clip", "cubic_coeff_a", "epsilon",       "extrapolation_value",
    "gamma", "lambd", "max",  "min",  "momentum",      "spatial_scale", "value_float"};

ir::Attributes convert_attributes(const NodeAttributes& attributes) {
  ir::Attributes converted;
  for (const auto& [name, value] : attributes) {
    const auto* integer = std::get_if<int64_t>(&value);
    if (integer != nullptr && std::ranges::count(kFloatAttributes, name) > 0) {
      converted.set(name, static_cast<float>(*integer));
    } else {
      converted.set(name, std::visit([](const auto& held) { return ir::Attribute(held); }, value));
    }
  }
  return converted;
}

bool reads_stored_integers(std::string_view type) {
  return type == "DequantizeLinear" || type.starts_with("QLinear") || type.ends_with("Integer");
}

void add_onnx_node(ir::Graph& graph, const std::string& type, const std::vector<std::string>& input_names,
                   const std::vector<std::string>& output_names, const NodeAttributes& attributes) {
  if (output_names.empty()) invalid_argument("it needs a name for its output");
  for (const std::string& name : output_names) {
    check_new_name(graph, name);
    if (std::ranges::count(output_names, name) > 1) invalid_argument("two outputs have the name '{}'", name);
  }
  graph.origin = output_names[0];
  ir::ValueIds inputs;
  for (const std::string& name : input_names) {
    const ir::ValueId id = name.empty() ? ir::kAbsent : find_value(graph, name);
    if (id != ir::kAbsent && !graph[id].typed) unsupported("an unsupported operator hides the type of '{}'", name);
    const bool dequantizes = id != ir::kAbsent && graph[id].quantization && !reads_stored_integers(type);
    inputs.push_back(dequantizes ? graph.add("Dequantize", {id}) : id);
  }
  onnx::add_node(graph, type, inputs, output_names, convert_attributes(attributes));
}

}  // namespace

void Graph::add_node(const std::string& type, const std::vector<std::string>& inputs,
                     const std::vector<std::string>& outputs, const NodeAttributes& attributes) {
  ir::Graph edited = *graph_;
  try {
    add_onnx_node(edited, type, inputs, outputs, attributes);
  } catch (const Error& error) {
    fail(error.kind() == ErrorKind::kInvalidModel ? ErrorKind::kInvalidArgument : error.kind(),
         "cannot add the {} node: {}", type, error.what());
  }
  *this = Graph(std::move(edited));
}

}  // namespace tercel
