// ONNX operators that the graph has under the same name, and their forms in older opsets.
#include "base/tensor.h"
#include "formats/onnx/converter.h"
#include "formats/onnx/proto.h"
#include "graph/operator.h"

namespace tercel::onnx {
namespace {

// For an operator whose inputs from the second on were once these attributes.
Converter with_inputs_from(std::vector<std::string_view> attributes) {
  return [attributes = std::move(attributes)](NodeContext& node) {
    for (std::size_t i = 0; i < attributes.size(); ++i) node.move_to_input(attributes[i], i + 1);
    return convert_directly(node);
  };
}

Converter renamed(std::string_view type) {
  return [type](NodeContext& node) {
    node.type = type;
    return convert_directly(node);
  };
}

ValueIds convert_pad(NodeContext& node) {
  node.set_input(0, node.input(0));  // its zero is the integer, not the zero point
  return with_inputs_from({"pads", "value"})(node);
}

ValueIds convert_resize(NodeContext& node) {
  constexpr std::string_view kTransform = "coordinate_transformation_mode";
  if (node.type == "Upsample" || node.opset < 11) {
    if (node.attributes.has("scales")) {
      node.set_input(1, node.graph.add_constant(make_tensor(node.take("scales", std::vector<float>{}))));
    }
    // ONNX Runtime rounds up where these opsets shrink an axis.
    const std::optional<Tensor> known = node.contents(node.input(1));
    const bool shrinks = known && std::ranges::any_of(to_vector<float>(*known), [](float scale) { return scale < 1; });
    node.stored_inputs = {node.stored(0), kAbsent, node.input(1)};
    if (node.attributes.get("mode", std::string()) == "bilinear") node.attributes.set("mode", "linear");
    node.attributes.set(kTransform, "asymmetric");
    node.attributes.set("nearest_mode", shrinks ? "ceil" : "floor");
  }
  const bool crops = node.attributes.get(kTransform, std::string()) == "tf_crop_and_resize";
  if (crops) node.attributes.erase(kTransform);
  if (!crops) node.set_input(1, kAbsent);
  node.type = crops ? "CropAndResize" : "Resize";
  return convert_directly(node);
}

ValueIds convert_cast(NodeContext& node) {
  node.attributes.erase("saturate");  // these two matter only to 8-bit floats
  node.attributes.erase("round_mode");
  const DType dtype = node.type == "CastLike" ? node.input(1).dtype() : dtype_from_code(node.take_integer("to", 0));
  if (node.type == "BitCast") return {node.input(0).apply("BitCast", {}, {{"to", std::string(name_of(dtype))}})};
  return {dtype == DType::kFloat32 ? as_float(node, node.input(0)) : node.input(0).cast(dtype)};
}

ValueIds convert_constant(NodeContext& node) {
  ir::Graph& graph = node.graph;
  if (node.attributes.has("value")) return {graph.add_constant(node.take("value", Tensor()))};
  if (node.attributes.has("value_float")) return {graph.add_scalar(node.take("value_float", 0.F))};
  if (node.attributes.has("value_int")) return {node.integer(node.take_integer("value_int", 0))};
  if (node.attributes.has("value_ints")) return {graph.add_ints(node.take("value_ints", Ints{}))};
  if (!node.attributes.has("value_floats")) unsupported("only constants that are numbers are supported");
  return {graph.add_constant(make_tensor(node.take("value_floats", std::vector<float>{})))};
}

ValueIds convert_constant_of_shape(NodeContext& node) {
  const ValueId element = node.graph.add_constant(reshape(node.take("value", make_scalar(0.F)), {}));
  return {node.graph.add("Expand", {element, node.input(0)})};
}

ValueIds convert_max_pool(NodeContext& node) {
  const ValueId indices =
      node.outputs_read > 1 ? ValueId{node.input(0).apply("MaxPoolIndices", {}, node.attributes)} : kAbsent;
  node.output_count = 1;
  return {convert_directly(node)[0], indices};
}

ValueIds convert_range(NodeContext& node) {
  node.attributes.erase("stash_type");  // the steps are always taken in double precision
  return convert_directly(node);
}

ValueIds convert_grid_sample(NodeContext& node) {
  if (const auto mode = node.attributes.get("mode", std::string()); mode.starts_with("bi")) {
    node.attributes.set("mode", mode.substr(2));
  }
  return convert_directly(node);
}

ValueIds convert_roi_align(NodeContext& node) {
  if (node.opset < 16 && !node.attributes.has("coordinate_transformation_mode")) {
    node.attributes.set("coordinate_transformation_mode", "output_half_pixel");
  }
  return convert_directly(node);
}

}  // namespace

ValueIds convert_directly(NodeContext& node) {
  ir::Graph& graph = node.graph;
  ir::Node result{.op = &ir::operator_named(node.type), .inputs = node.stored_inputs, .attributes = node.take_all()};
  // Rearranging integers that share a quantization leaves them with it.
  const ir::Value& first = node.stored(0).value();
  const bool keeps_quantization =
      result.op->selects() && first.quantization && !first.quantization->per_axis() &&
      std::ranges::all_of(data_inputs(result), [&](int i) { return same_storage(first, graph[result.inputs[i]]); });
  for (int i = 0; i < std::ssize(result.inputs); ++i) {
    if (!keeps_quantization || !result.op->is_data(i)) result.inputs[i] = as_plain(graph, result.inputs[i]);
  }
  for (std::size_t i = 0; i < node.output_count; ++i) {
    result.outputs.push_back(keeps_quantization ? graph.add_value_like(node.stored(0)) : graph.add_value({}));
  }
  return graph.add_node(std::move(result)).outputs;
}

void add_direct_converters(Converters& converters) {
  // clang-format off
  for (const std::string_view type : {
      "Abs", "Add", "And", "ArgMax", "ArgMin", "Atan", "AveragePool", "BitShift", "Ceil", "Concat", "Conv",
      "ConvTranspose", "Cos", "CumProd", "CumSum", "DepthToSpace", "Div", "Elu", "Equal", "Erf", "Exp", "Expand",
      "Expm1", "Flatten", "Floor", "Gather", "GatherElements", "GatherND", "Gelu", "Greater", "GreaterOrEqual",
      "HardSigmoid", "HardSwish", "Identity", "IsNaN", "LeakyRelu", "Less", "LessOrEqual", "Log", "Log1p", "Mish",
      "Mod", "Mul", "Neg", "NonMaxSuppression", "NonZero", "Not", "Or", "PRelu", "Pow", "Reciprocal", "Relu", "Reshape",
      "Round", "Selu", "Shape", "Sigmoid", "Sign", "Sin", "Softplus", "SpaceToDepth", "Sqrt", "Sub", "Swish", "Tanh",
      "Tile", "Transpose", "Where", "Xor", "com.microsoft.Gelu"}) {
    converters[type] = convert_directly;
  }
  // clang-format on
  for (const std::string_view type :
       {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Squeeze", "Unsqueeze"}) {
    converters[type] = with_inputs_from({"axes"});
  }
  converters.insert({{"BitCast", convert_cast},
                     {"BitwiseAnd", renamed("And")},
                     {"BitwiseOr", renamed("Or")},
                     {"BitwiseXor", renamed("Xor")},
                     {"Cast", convert_cast},
                     {"CastLike", convert_cast},
                     {"Clip", with_inputs_from({"min", "max"})},
                     {"Constant", convert_constant},
                     {"ConstantOfShape", convert_constant_of_shape},
                     {"GridSample", convert_grid_sample},
                     {"MaxPool", convert_max_pool},
                     {"Pad", convert_pad},
                     {"Range", convert_range},
                     {"Resize", convert_resize},
                     {"RoiAlign", convert_roi_align},
                     {"Slice", with_inputs_from({"starts", "ends", "axes"})},
                     {"Split", with_inputs_from({"split"})},
                     {"TopK", with_inputs_from({"k"})},
                     {"Upsample", convert_resize},
                     {"com.microsoft.GridSample", convert_grid_sample}});
}

}  // namespace tercel::onnx
