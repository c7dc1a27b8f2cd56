// TFLite's convolutions, pools, matrix products and resizes. All work on NHWC.
#include "formats/tflite/converter.h"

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

template <class Options>
ValueIds finish_convolution(const NodeContext& node, const Options& options, ValueId weights) {
  const int64_t channels = image_shape(node, 0)[3];
  const int64_t depth = node.graph[weights].shape[3];
  ir::Attributes attributes = window_attributes(options);
  attributes.set("dilations", Ints{options.dilation_h(), options.dilation_w()});
  attributes.set("group", channels > 0 && depth > 0 ? channels / depth : 1);
  return node.finish("Conv", {node.input(0), weights, node.optional_input(2)}, attributes, options.activation());
}

ValueIds convert_convolution(const NodeContext& node) {
  image_shape(node, 1);
  return finish_convolution(node, required(node.op.options_as_Conv()), node.input(1));
}

ValueIds convert_depthwise(const NodeContext& node) {
  image_shape(node, 1);
  return finish_convolution(node, required(node.op.options_as_Depthwise()),
                            node.graph.add_transpose(node.input(1), {3, 1, 2, 0}));
}

ValueIds convert_transposed_convolution(const NodeContext& node) {
  const auto& options = required(node.op.options_as_TransposeConv());
  const Ints wanted = node.constant_ints(0);
  if (wanted.size() != 4) invalid_model("its output shape must have 4 numbers");
  image_shape(node, 1);
  ir::Attributes attributes = window_attributes(options);
  if (options.padding() != 0) attributes.set("auto_pad", "NOTSET");
  attributes.set("output_shape", Ints{wanted[1], wanted[2]});
  const ValueId weights = node.graph.add_transpose(node.input(1), {3, 1, 2, 0});
  return node.finish("ConvTranspose", {node.input(2), weights, node.optional_input(3)}, attributes,
                     options.activation());
}

Converter pool(std::string_view type) {
  return [type](const NodeContext& node) {
    const auto& options = required(node.op.options_as_Pool());
    ir::Attributes attributes = window_attributes(options);
    attributes.set("kernel_shape", Ints{options.height(), options.width()});
    return node.finish(type, {node.input(0)}, attributes, options.activation());
  };
}

ValueIds convert_fully_connected(const NodeContext& node) {
  const auto& options = required(node.op.options_as_FullyConnected());
  if (options.weights_format() != 0) unsupported("shuffled weights are not supported");
  if (node.shape(1).size() != 2) invalid_model("its weights must be a matrix");
  const ValueId rows =
      options.keep_num_dims() ? node.input(0) : node.graph.add_reshape(node.input(0), {-1, node.shape(1)[1]});
  return node.finish("MatMul", {rows, node.input(1), node.optional_input(2)}, {{"transpose_b", 1}},
                     options.activation());
}

ValueIds convert_batch_matmul(const NodeContext& node) {
  const schema::Flags* options = node.op.options_as_BatchMatMul();
  Ints order = identity_permutation(rank_of(node.shape()));
  if (order.size() < 2) invalid_model("its operands must be matrices");
  if (options != nullptr && options->first()) std::swap(order.back(), order.end()[-2]);
  return node.finish("MatMul", {node.graph.add_transpose(node.input(0), order), node.input(1)},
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
                     {"DEPTHWISE_CONV_2D", convert_depthwise},
                     {"FULLY_CONNECTED", convert_fully_connected},
                     {"MAX_POOL_2D", pool("MaxPool")},
                     {"RESIZE_BILINEAR", convert_resize_bilinear},
                     {"RESIZE_NEAREST_NEIGHBOR", convert_resize_nearest},
                     {"TRANSPOSE_CONV", convert_transposed_convolution}});
}

}  // namespace tercel::tflite
