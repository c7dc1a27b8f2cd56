// ONNX operators that the graph has under the same name, and their forms in older opsets.
#include "base/tensor.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/proto.h"
#include "graph/operator.h"

namespace tercel::onnx {
namespace {

void set_input(NodeContext& node, std::size_t index, ValueId value) {
  node.stored_inputs.resize(std::max(node.stored_inputs.size(), index + 1), kAbsent);
  node.stored_inputs[index] = value;
}

// Newer opsets turned many attributes into inputs.
void ints_to_input(NodeContext& node, std::string_view name, std::size_t index) {
  if (node.attributes.has(name)) set_input(node, index, node.graph.add_ints(node.take(name, Ints{})));
}

void number_to_input(NodeContext& node, std::string_view name, std::size_t index) {
  if (node.attributes.has(name))
    set_input(node, index, add_number_like(node.graph, node.input(0), node.take(name, 0.F)));
}

ValueIds with_axes(NodeContext& node) {
  ints_to_input(node, "axes", 1);
  return convert_directly(node);
}

ValueIds convert_split(NodeContext& node) {
  ints_to_input(node, "split", 1);
  return convert_directly(node);
}

ValueIds convert_slice(NodeContext& node) {
  ints_to_input(node, "starts", 1);
  ints_to_input(node, "ends", 2);
  ints_to_input(node, "axes", 3);
  return convert_directly(node);
}

ValueIds convert_pad(NodeContext& node) {
  ints_to_input(node, "pads", 1);
  number_to_input(node, "value", 2);
  node.stored_inputs[0] = node.input(0);  // its zero is the integer, not the zero point
  return convert_directly(node);
}

ValueIds convert_clip(NodeContext& node) {
  number_to_input(node, "min", 1);
  number_to_input(node, "max", 2);
  return convert_directly(node);
}

ValueIds convert_resize(NodeContext& node) {
  if (node.type == "Upsample" || node.opset < 11) {
    const ValueId scales = node.attributes.has("scales")
                               ? node.graph.add_constant(make_tensor(node.take("scales", std::vector<float>{})))
                               : node.input(1);
    node.stored_inputs = {node.stored(0), kAbsent, scales};
    if (node.attributes.get("mode", std::string()) == "bilinear") node.attributes.set("mode", "linear");
    node.attributes.set("coordinate_transformation_mode", "asymmetric");
    // ONNX Runtime rounds up where these opsets shrink an axis.
    const auto& known = node.graph[scales].constant;
    const bool shrinks = known && std::ranges::any_of(to_vector<float>(*known), [](float scale) { return scale < 1; });
    node.attributes.set("nearest_mode", shrinks ? "ceil" : "floor");
    node.type = "Resize";
  }
  return convert_directly(node);
}

ValueIds convert_cast(NodeContext& node) {
  node.attributes.erase("saturate");  // these two matter only to 8-bit floats
  node.attributes.erase("round_mode");
  const DType dtype =
      node.type == "CastLike" ? node.graph[node.stored(1)].dtype : dtype_from_code(node.take_integer("to", 0));
  return {add_cast(node.graph, node.input(0), dtype)};
}

ValueIds convert_softmax(NodeContext& node) { return {add_softmax(node, node.type, node.input(0), node.opset)}; }

ValueIds convert_constant(NodeContext& node) {
  ir::Graph& graph = node.graph;
  if (node.attributes.has("value")) return {graph.add_constant(node.take("value", Tensor()))};
  if (node.attributes.has("value_float")) return {graph.add_scalar(node.take("value_float", 0.F))};
  if (node.attributes.has("value_int")) return {graph.add_constant(make_scalar(node.take_integer("value_int", 0)))};
  if (node.attributes.has("value_ints")) return {graph.add_ints(node.take("value_ints", Ints{}))};
  if (!node.attributes.has("value_floats")) unsupported("only constants that are numbers are supported");
  return {graph.add_constant(make_tensor(node.take("value_floats", std::vector<float>{})))};
}

}  // namespace

ValueIds convert_directly(NodeContext& node) {
  ir::Graph& graph = node.graph;
  ir::Node result{.op = &ir::operator_named(node.type), .inputs = node.stored_inputs, .attributes = node.take_all()};
  // Rearranging integers that share a quantization leaves them with it.
  const ir::Value& first = graph[node.stored(0)];
  const bool keeps_quantization =
      result.op->selects() && first.quantization && !first.quantization->per_axis() &&
      std::ranges::all_of(data_inputs(result), [&](int i) { return same_storage(first, graph[result.inputs[i]]); });
  for (int i = 0; i < std::ssize(result.inputs); ++i) {
    if (!keeps_quantization || !result.op->is_data(i)) result.inputs[i] = as_plain(graph, result.inputs[i]);
  }
  for (std::size_t i = 0; i < node.output_count; ++i) {
    result.outputs.push_back(keeps_quantization ? graph.add_value_like(node.stored(0)) : graph.add_value({}));
    if (node.type == "MaxPool") break;  // whether its indices are needed is for the importer to find
  }
  return graph.add_node(std::move(result)).outputs;
}

ValueId add_softmax(NodeContext& node, std::string_view type, ValueId input, int64_t opset) {
  ir::Graph& graph = node.graph;
  const Shape shape = graph[input].shape;
  const int axis = normalize_axis(node.take_integer("axis", opset < 13 ? 1 : -1), rank_of(shape));
  if (opset >= 13 || element_count(shape, axis + 1, rank_of(shape)) == 1)
    return graph.add(type, {input}, {{"axis", axis}});
  // Older opsets take all axes from `axis` on as one.
  const ValueId rows = graph.add(type, {graph.add("Flatten", {input}, {{"axis", axis}})});
  return graph.add("Reshape", {rows, graph.add("Shape", {input})});
}

void add_direct_converters(Converters& converters) {
  for (const std::string_view type : {"Abs",           "Add",
                                      "ArgMax",        "ArgMin",
                                      "AveragePool",   "Ceil",
                                      "Concat",        "Conv",
                                      "ConvTranspose", "DepthToSpace",
                                      "Div",           "Elu",
                                      "Equal",         "Erf",
                                      "Exp",           "Expand",
                                      "Flatten",       "Floor",
                                      "Gather",        "Gelu",
                                      "Greater",       "GreaterOrEqual",
                                      "HardSigmoid",   "HardSwish",
                                      "Identity",      "LeakyRelu",
                                      "Less",          "LessOrEqual",
                                      "Log",           "MatMul",
                                      "MaxPool",       "Mish",
                                      "Mul",           "Neg",
                                      "PRelu",         "Pow",
                                      "Range",         "Reciprocal",
                                      "Relu",          "Reshape",
                                      "Round",         "Selu",
                                      "Shape",         "Sigmoid",
                                      "Sign",          "Softplus",
                                      "SpaceToDepth",  "Sqrt",
                                      "Sub",           "Swish",
                                      "Tanh",          "Tile",
                                      "Transpose",     "Where"}) {
    converters[type] = convert_directly;
  }
  for (const std::string_view type :
       {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Squeeze", "Unsqueeze"}) {
    converters[type] = with_axes;
  }
  converters.insert({{"Cast", convert_cast},
                     {"CastLike", convert_cast},
                     {"Clip", convert_clip},
                     {"Constant", convert_constant},
                     {"LogSoftmax", convert_softmax},
                     {"Pad", convert_pad},
                     {"Resize", convert_resize},
                     {"Slice", convert_slice},
                     {"Softmax", convert_softmax},
                     {"Split", convert_split},
                     {"Upsample", convert_resize}});
}

}  // namespace tercel::onnx
