// TFLite's convolutions, pools, matrix products and resizes. All work on NHWC.
#include "formats/tflite/converter.h"
#include "graph/operator.h"

namespace tercel::tflite {
namespace {

ir::Attributes window_attributes(bool same, int stride_h, int stride_w) {
  return {{"channels_last", 1}, {"auto_pad", same ? "SAME_UPPER" : "VALID"}, {"strides", Ints{stride_h, stride_w}}};
}

template <class Options>
ir::Attributes window_attributes(const Options& options) {
  return window_attributes(options.padding() == 0, options.stride_h(), options.stride_w());
}

const Shape& image_shape(const NodeContext& node, std::size_t index) {
  if (node.shape(index).size() != 4)
    invalid_model("input {} must have 4 axes, but is {}", index, describe(node.shape(index)));
  return node.shape(index);
}

// If the input came from SPACE_TO_BATCH_ND, notes the dilated convolution that `output` is a rearrangement of.
void note_dilation(const NodeContext& node, ValueId output, ValueId weights, ir::Attributes attributes,
                   int activation) {
  const auto found = node.batched.find(node.input(0));
  if (found == node.batched.end() || found->second.convolved || found->second.block.size() != 2 ||
      attributes.get<std::string>("auto_pad") != "VALID" || attributes.get<Ints>("strides") != Ints{1, 1} ||
      attributes.get<Ints>("dilations") != Ints{1, 1}) {
    return;
  }
  const Batched& input = found->second;
  attributes.set("dilations", input.block);
  node.batched[output] = {input.block, true, [=](ValueId crops) {
                            return node.finish("Conv", {input.unbatch(crops), weights, node.optional_input(2)},
                                               attributes, activation)[0];
                          }};
}

template <class Options>
ValueIds finish_convolution(const NodeContext& node, const Options& options, ValueId weights, int64_t usual_groups) {
  const int64_t channels = image_shape(node, 0)[3];
  const int64_t depth = node.graph[weights].shape[3];
  ir::Attributes attributes = window_attributes(options);
  attributes.set("dilations", Ints{options.dilation_h(), options.dilation_w()});
  attributes.set("group", channels > 0 && depth > 0 ? channels / depth : usual_groups);
  ValueIds outputs =
      node.finish("Conv", {node.input(0), weights, node.optional_input(2)}, attributes, options.activation());
  note_dilation(node, outputs[0], weights, attributes, options.activation());
  return outputs;
}

ValueIds convert_convolution(const NodeContext& node) {
  image_shape(node, 1);
  return finish_convolution(node, required(node.op.options_as_Conv()), node.input(1), 1);
}

ValueIds convert_depthwise(const NodeContext& node) {
  const auto& options = required(node.op.options_as_Depthwise());
  const int64_t groups = image_shape(node, 1)[3] / std::max(options.multiplier(), 1);
  return finish_convolution(node, options, node.graph.add_transpose(node.input(1), {3, 1, 2, 0}), groups);
}

ValueIds convert_convolution_3d(const NodeContext& node) {
  const auto& options = required(node.op.options_as_Conv3d());
  if (node.shape(1).size() != 5) invalid_model("its weights must have 5 axes");
  ir::Attributes attributes = window_attributes(options);
  attributes.set("strides", Ints{options.stride_d(), options.stride_h(), options.stride_w()});
  attributes.set("dilations", Ints{options.dilation_d(), options.dilation_h(), options.dilation_w()});
  const ValueId weights = node.graph.add_transpose(node.input(1), {4, 0, 1, 2, 3});
  return node.finish("Conv", {node.input(0), weights, node.optional_input(2)}, attributes, options.activation());
}

// Keras works the output's shape out from the input's. Where a file has that shape, it is not built in, and so the
// model can take another size.
ValueIds convert_transposed_convolution(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const auto& options = required(node.op.options_as_TransposeConv());
  const ir::Value& shape = graph[node.input(0)];
  if (shape.shape != Shape{4} || shape.dtype != DType::kInt64) invalid_model("its output shape must be 4 integers");
  const Shape& kernel = image_shape(node, 1);
  ir::Attributes attributes = window_attributes(options);
  if (options.padding() != 0) {
    attributes.set("auto_pad", "NOTSET");
    attributes.set("output_padding", Ints{std::max<int64_t>(options.stride_h() - kernel[1], 0),
                                          std::max<int64_t>(options.stride_w() - kernel[2], 0)});
  }
  const ValueIds operands = {node.input(2), graph.add_transpose(node.input(1), {3, 1, 2, 0}), node.optional_input(3)};
  const ValueId usual = node.finish("ConvTranspose", operands, attributes, options.activation())[0];
  const std::optional<Tensor>& known = shape.constant ? shape.constant : shape.derived;
  const Ints wanted = known ? to_vector<int64_t>(*known) : Ints(4, ir::kUnknown);
  if (wanted[1] == ir::kUnknown || wanted[2] == ir::kUnknown) {
    return {graph.add_alike("Reshape", {usual, node.input(0)})};  // which checks it, once it is known
  }
  if (graph[usual].shape[1] == wanted[1] && graph[usual].shape[2] == wanted[2]) return {usual};
  attributes.erase("output_padding");
  attributes.set("output_shape", Ints{wanted[1], wanted[2]});
  return node.finish("ConvTranspose", operands, attributes, options.activation());
}

// Without a type, it is the root of the mean square.
Converter pool(std::string_view type) {
  return [type](const NodeContext& node) {
    const auto& options = required(node.op.options_as_Pool());
    ir::Attributes attributes = window_attributes(options);
    attributes.set("kernel_shape", Ints{options.height(), options.width()});
    if (!type.empty()) return node.finish(type, {node.input(0)}, attributes, options.activation());
    const ValueId squares = node.graph.add("Mul", {node.input(0), node.input(0)});
    return node.finish("Sqrt", {node.graph.add("AveragePool", {squares}, attributes)}, {}, options.activation());
  };
}

ValueIds convert_fully_connected(const NodeContext& node) {
  const auto& options = required(node.op.options_as_FullyConnected());
  if (options.weights_format() != 0) unsupported("shuffled weights are not supported");
  if (node.shape(1).size() != 2) invalid_model("its weights must be a matrix");
  const ValueId rows = options.keep_num_dims() || (node.shape().size() == 2 && node.shape()[1] == node.shape(1)[1])
                           ? node.input(0)
                           : node.graph.add_reshape(node.input(0), {-1, node.shape(1)[1]});
  return node.finish("MatMul", {rows, node.input(1), node.optional_input(2)}, {{"transpose_b", 1}},
                     options.activation());
}

ValueIds convert_batch_matmul(const NodeContext& node) {
  const schema::Flags* options = node.op.options_as_BatchMatMul();
  const bool transpose_a = options != nullptr && options->first();
  return node.finish("MatMul",
                     {transpose_a ? add_matrix_transpose(node.graph, node.input(0)) : node.input(0), node.input(1)},
                     {{"transpose_b", options != nullptr && options->second() ? 1 : 0}});
}

ValueIds finish_resize(const NodeContext& node, bool linear, bool align_corners, bool half_pixel_centers) {
  const char* centred = linear ? "half_pixel" : "tf_half_pixel_for_nn";
  return node.finish("Resize", {node.input(0), kAbsent, kAbsent, node.input(1)},
                     {{"axes", Ints{1, 2}},
                      {"mode", linear ? "linear" : "nearest"},
                      {"nearest_mode", align_corners ? "round_prefer_ceil" : "floor"},
                      {"coordinate_transformation_mode", align_corners        ? "align_corners"
                                                         : half_pixel_centers ? centred
                                                                              : "asymmetric"}});
}

ValueIds convert_resize_bilinear(const NodeContext& node) {
  const auto* options = node.op.options_as_ResizeBilinear();
  return finish_resize(node, true, options != nullptr && options->align_corners(),
                       options != nullptr && options->half_pixel_centers());
}

ValueIds convert_resize_nearest(const NodeContext& node) {
  const schema::Flags* options = node.op.options_as_ResizeNearest();
  return finish_resize(node, false, options != nullptr && options->first(), options != nullptr && options->second());
}

}  // namespace

void add_layer_converters(Converters& converters) {
  converters.insert({{"AVERAGE_POOL_2D", pool("AveragePool")},
                     {"BATCH_MATMUL", convert_batch_matmul},
                     {"CONV_2D", convert_convolution},
                     {"CONV_3D", convert_convolution_3d},
                     {"DEPTHWISE_CONV_2D", convert_depthwise},
                     {"FULLY_CONNECTED", convert_fully_connected},
                     {"L2_POOL_2D", pool({})},
                     {"MAX_POOL_2D", pool("MaxPool")},
                     {"RESIZE_BILINEAR", convert_resize_bilinear},
                     {"RESIZE_NEAREST_NEIGHBOR", convert_resize_nearest},
                     {"TRANSPOSE_CONV", convert_transposed_convolution}});
}

}  // namespace tercel::tflite
