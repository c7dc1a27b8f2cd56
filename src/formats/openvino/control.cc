// OpenVINO's layers that run subgraphs.
#include "formats/openvino/network.h"

namespace tercel::openvino {
namespace {

// An entry of a port map.
struct Connection {
  int64_t port;                 // of the layer
  int64_t inner;                // the id of a Parameter or Result of its body
  std::optional<int64_t> axis;  // along which each step has its own slice
  bool backwards;
};

std::vector<Connection> connections(pugi::xml_node port_map, const char* side) {
  std::vector<Connection> list;
  for (const pugi::xml_node element : port_map.children(side)) {
    const Settings entry(element);
    const int64_t stride = entry.integer("stride", 1);
    list.push_back({entry.integer("external_port_id"), entry.integer("internal_layer_id"), {}, stride < 0});
    if (!entry.has("axis")) continue;
    list.back().axis = entry.integer("axis");
    if ((stride != 1 && stride != -1) || entry.integer("part_size", 1) != 1 ||
        entry.integer(stride < 0 ? "end" : "start", 0) != 0 || entry.integer(stride < 0 ? "start" : "end", -1) != -1) {
      unsupported("it must step along whole axes, one element at a time");
    }
  }
  return list;
}

// The position among the layer's inputs or outputs of the port with `id`.
std::size_t port_position(const Layer& layer, const char* side, int64_t id) {
  std::size_t position = 0;
  for (const pugi::xml_node port : layer.xml.child(side).children("port")) {
    if (id_of(port) == id) return position;
    ++position;
  }
  invalid_model("its port map names the port {}, which it does not have", id);
}

ValueId result_of(const std::map<int64_t, Source>& results, int64_t id) {
  if (!results.contains(id)) invalid_model("its body has no Result with the id {}", id);
  return results.at(id).value;
}

ValueIds convert_if(const Layer& layer) {
  const auto branch = [&](const std::string& name) {
    const pugi::xml_node port_map = layer.xml.child((name + "_port_map").c_str());
    return import_branch(layer.graph, layer.inputs, [&](ir::Graph& graph, const ValueIds& arguments) {
      std::map<int64_t, ValueId> parameters;
      for (const Connection& input : connections(port_map, "input")) {
        parameters[input.inner] = arguments[port_position(layer, "input", input.port)];
      }
      Import import{layer.import.file, graph};
      const auto results = add_network(import, layer.xml.child((name + "_body").c_str()), parameters);
      std::vector<Connection> ports = connections(port_map, "output");
      std::ranges::sort(ports, {}, &Connection::port);
      ValueIds outputs;
      pugi::xml_node port = layer.xml.child("output").child("port");
      for (const Connection& output : ports) {
        const ValueId result = result_of(results, output.inner);
        // Where one branch gives a scalar and the other a list, OpenVINO takes the scalar for a list too.
        const bool listed = graph[result].typed && graph[result].rank() == 0 && !port.child("dim").empty();
        outputs.push_back(listed ? graph.add_reshape(result, {1}) : result);
        port = port.next_sibling("port");
      }
      return outputs;
    });
  };
  ValueIds operands = layer.inputs;  // a branch may read the condition too
  operands.insert(operands.begin(), layer.input(0));
  return add_with_outputs(layer.graph, "If", operands,
                          {{"then_branch", branch("then")}, {"else_branch", branch("else")}}, layer.output_count());
}

// Unrolled: the body is added once for each step.
ValueIds convert_tensor_iterator(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const std::vector<Connection> inputs = connections(layer.xml.child("port_map"), "input");
  const std::vector<Connection> outputs = connections(layer.xml.child("port_map"), "output");
  const auto outer = [&](const Connection& input) { return layer.input(port_position(layer, "input", input.port)); };
  std::map<int64_t, ValueId> parameters;
  int64_t steps = kFreeAxis;
  for (const Connection& input : inputs) {
    const ir::Value& value = graph[parameters[input.inner] = outer(input)];
    if (input.axis) steps = value.shape[normalize_axis(*input.axis, value.rank())];
  }
  if (steps < 1 || steps > kMaxUnrolled) unsupported("it must have a fixed number of steps, up to {}", kMaxUnrolled);
  std::vector<ValueIds> produced(outputs.size());
  for (int64_t step = 0; step < steps; ++step) {
    for (const Connection& input : inputs) {
      const int64_t index = input.backwards ? steps - 1 - step : step;
      if (input.axis) parameters[input.inner] = add_slice(graph, outer(input), *input.axis, index, index + 1);
    }
    const std::map<int64_t, Source> results = add_network(layer.import, layer.xml.child("body"), parameters);
    for (const pugi::xml_node edge : layer.xml.child("back_edges").children("edge")) {
      parameters[Settings(edge).integer("to-layer")] = result_of(results, Settings(edge).integer("from-layer"));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) produced[i].push_back(result_of(results, outputs[i].inner));
  }
  ValueIds values(layer.output_count(), kAbsent);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Connection& output = outputs[i];
    if (output.axis && output.backwards) std::ranges::reverse(produced[i]);
    values[port_position(layer, "output", output.port)] =
        output.axis ? graph.add("Concat", produced[i], {{"axis", *output.axis}})
                    : graph.add("Identity", {produced[i].back()});
  }
  if (std::ranges::count(values, kAbsent) > 0) invalid_model("its port map leaves an output out");
  return values;
}

}  // namespace

void add_control_converters(Converters& converters) {
  converters.insert({{"If", convert_if}, {"TensorIterator", convert_tensor_iterator}});
}

}  // namespace tercel::openvino
