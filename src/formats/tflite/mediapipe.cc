// MediaPipe's custom operators. Their options are the bytes of a C struct of 32-bit integers.
#include <array>

#include "formats/tflite/converter.h"

namespace tercel::tflite {
namespace {

template <std::size_t kCount>
std::array<std::int32_t, kCount> raw_options(const NodeContext& node) {
  std::array<std::int32_t, kCount> numbers{};
  const std::string_view bytes = bytes_in(node.op.custom_options());
  if (bytes.size() < sizeof(numbers)) invalid_model("its options are missing");
  std::memcpy(numbers.data(), bytes.data(), sizeof(numbers));
  return numbers;
}

ValueIds convert_transposed_convolution_with_bias(const NodeContext& node) {
  const auto [padding, stride_w, stride_h] = raw_options<3>(node);
  if (node.shape(1).size() != 4) invalid_model("its weights must have 4 axes");
  return node.finish("ConvTranspose",
                     {node.input(0), node.graph.add_transpose(node.input(1), {3, 1, 2, 0}), node.input(2)},
                     {{"channels_last", 1},
                      {"auto_pad", padding == 1 ? "SAME_UPPER" : "VALID"},
                      {"strides", Ints{stride_h, stride_w}}});
}

// The side of the windows, which must be squares that tile the picture.
int window_side(const NodeContext& node) {
  constexpr int kMaxSide = 8;
  const auto [padding, stride_w, stride_h, width, height, activation] = raw_options<6>(node);
  if (node.shape().size() != 4) invalid_model("its input must have 4 axes");
  if (width < 1 || width > kMaxSide || height != width || stride_w != width || stride_h != width || activation != 0) {
    unsupported("only square windows of up to {} that do not overlap are supported, with no activation", kMaxSide);
  }
  return width;
}

// The second output is the position of each window's first maximum, as a float.
ValueIds convert_pool_with_positions(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const int side = window_side(node);
  if (node.shape()[1] % side > 0 || node.shape()[2] % side > 0) unsupported("its windows must tile the picture");
  const Ints window = {side, side};
  const ValueId greatest =
      graph.add("MaxPool", {node.input(0)}, {{"channels_last", 1}, {"kernel_shape", window}, {"strides", window}});
  // With miss = 1 where a tap is below the maximum, the position is miss0 * (1 + miss1 * (1 + ...)).
  ValueId position = kAbsent;
  for (int tap = std::max(side * side - 2, 0); tap >= 0; --tap) {
    const ValueId taps =
        graph.add("Slice", {node.input(0), graph.add_ints({tap / side, tap % side}),
                            graph.add_ints({kPastEnd, kPastEnd}), graph.add_ints({1, 2}), graph.add_ints(window)});
    const ValueId miss = graph.add("Sign", {graph.add("Sub", {greatest, taps})});
    position = position == kAbsent ? miss : graph.add("Mul", {miss, graph.add("Add", {position, graph.add_scalar(1)})});
  }
  return {greatest, position};
}

ValueIds convert_unpooling(const NodeContext& node) {
  ir::Graph& graph = node.graph;
  const int side = window_side(node);
  const ValueId position = graph.add("Floor", {node.input(1)});
  ValueIds taps;
  for (int tap = 0; tap < side * side; ++tap) {
    const ValueId distance =
        graph.add("Abs", {graph.add("Sub", {position, graph.add_scalar(static_cast<float>(tap))})});
    const ValueId hit = graph.add("HardSigmoid", {distance}, {{"alpha", -1.F}, {"beta", 1.F}});  // 1 at 0, 0 from 1 on
    taps.push_back(graph.add("Mul", {node.input(0), hit}));
  }
  return node.finish("DepthToSpace", {graph.add("Concat", taps, {{"axis", 3}})},
                     {{"channels_last", 1}, {"blocksize", side}});
}

}  // namespace

void add_mediapipe_converters(Converters& converters) {
  converters.insert({{"Convolution2DTransposeBias", convert_transposed_convolution_with_bias},
                     {"MaxPoolingWithArgmax2D", convert_pool_with_positions},
                     {"MaxUnpooling2D", convert_unpooling}});
}

}  // namespace tercel::tflite
