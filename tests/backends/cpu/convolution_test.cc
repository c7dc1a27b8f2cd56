#include <gmock/gmock.h>

#include <bit>

#include "backends/cpu/backend.h"
#include "backends/cpu/harness.h"
#include "base/tensor.h"
#include "graph/evaluation.h"

namespace tercel::cpu {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::StartsWith;

int64_t awkward_channels(Network& network) {
  return network.one_of({1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 24, 31, 33, 40, 48, 64, 67});
}

// A window, and the shape of an input that it fits.
std::pair<ConvolutionSettings, Shape> random_window(Network& network, int64_t channels) {
  ConvolutionSettings settings;
  Shape shape = {network.one_of({1, 1, 2}), 0, 0, channels};
  for (int axis = 0; axis < 2; ++axis) {
    settings.kernel[axis] = network.one_of({1, 2, 3, 3, 3, 5, 7});
    settings.strides[axis] = network.one_of({1, 1, 2, 2, 3});
    settings.dilations[axis] = network.one_of({1, 1, 1, 2, 5});
    const int64_t extent = (settings.kernel[axis] - 1) * settings.dilations[axis] + 1;
    for (const int side : {axis, axis + 2}) settings.pads[side] = network.one_of({0, extent / 2, extent / 2, extent});
    shape[axis + 1] =
        std::max<int64_t>(extent - settings.pads[axis] - settings.pads[axis + 2], 1) + network.between(0, 11);
  }
  return {settings, shape};
}

ConvolutionSettings same_size(int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
                              int64_t dilation = 1) {
  const int64_t pad = kernel / 2 * dilation;
  return {outputs, {kernel, kernel}, {stride, stride}, {dilation, dilation}, {pad, pad, pad, pad}, groups};
}

ir::ValueId add_mobile_block(Network& network, ir::ValueId data, int64_t channels) {
  data = network.random_followers(
      network.convolve(data, same_size(channels, network.one_of({1, 1, 3}), network.one_of({1, 1, 2}))));
  data = network.random_followers(network.convolve(
      data,
      same_size(channels, network.one_of({3, 3, 5}), network.one_of({1, 2}), channels, network.one_of({1, 1, 2}))));
  return network.random_followers(network.convolve(data, {.outputs = awkward_channels(network)}));
}

TEST(CpuKernels, DenseConvolution) {
  check_random_networks(60, [](Network& network) {
    auto [settings, shape] = random_window(network, network.between(1, 19));
    settings.outputs = awkward_channels(network);
    network.output(network.random_followers(network.convolve(network.input(shape), settings)));
  });
}

TEST(CpuKernels, PointwiseConvolution) {
  check_random_networks(60, [](Network& network) {
    const ir::ValueId input =
        network.input({network.between(1, 2), network.between(1, 9), network.between(1, 9), awkward_channels(network)});
    const ir::ValueId result =
        network.convolve(input, {.outputs = network.between(1, 130), .float_output = network.between(0, 4) == 0});
    network.output(network.graph[result].quantization || network.storage == Storage::kFloat
                       ? network.random_followers(result)
                       : network.graph.add("Relu", {result}));
  });
}

TEST(CpuKernels, GroupedConvolution) {
  check_random_networks(40, [](Network& network) {
    const int64_t groups = network.between(2, 5);
    auto [settings, shape] = random_window(network, groups * network.one_of({1, 2, 3, 4, 9}));
    settings.groups = groups;
    settings.outputs = groups * network.one_of({1, 2, 3, 4, 8, 20});
    network.output(network.random_followers(network.convolve(network.input(shape), settings)));
  });
}

TEST(CpuKernels, DepthwiseConvolution) {
  check_random_networks(80, [](Network& network) {
    auto [settings, shape] = random_window(network, awkward_channels(network));
    settings.outputs = settings.groups = shape.back();
    network.output(network.random_followers(network.convolve(network.input(shape), settings)));
  });
}

TEST(CpuKernels, UsualDepthwiseConvolution) {
  check_random_networks(40, [](Network& network) {
    const int64_t channels = awkward_channels(network) * network.one_of({1, 1, 3});
    ConvolutionSettings settings = same_size(channels, network.one_of({3, 3, 5, 7}), network.between(1, 2), channels);
    const int64_t least = network.coin() ? 1 : settings.kernel[1];
    for (int64_t& pad : settings.pads) pad = least == 1 ? pad : network.between(0, pad);
    const Shape shape = {1, least + network.between(0, 12), least + network.between(0, 33), channels};
    if (least == 1 && network.between(0, 2) == 0)
      settings = same_size(channels, settings.kernel[0], 1, channels, network.between(2, 4));
    // Only a computed tensor has room behind it for reading whole vectors.
    const ir::ValueId data = network.coin() ? network.input(shape) : network.apply("Neg", {network.input(shape)});
    network.output(network.random_followers(network.convolve(data, settings)));
  });
}

TEST(CpuKernels, TransposedConvolution) {
  check_random_networks(40, [](Network& network) {
    const int64_t groups = network.one_of({1, 1, 3});
    ConvolutionSettings settings{.outputs = groups * network.between(1, 9), .groups = groups, .transposed = true};
    for (int axis = 0; axis < 2; ++axis) {
      settings.kernel[axis] = network.between(2, 5);
      settings.strides[axis] = network.between(1, 3);
      settings.dilations[axis] = network.one_of({1, 1, 2});
      for (const int side : {axis, axis + 2}) settings.pads[side] = network.between(0, settings.kernel[axis] / 2);
    }
    network.output(network.convolve(network.input({network.between(1, 2), network.between(2, 7), network.between(2, 7),
                                                   groups * network.between(1, 6)}),
                                    settings));
  });
}

TEST(CpuKernels, FusedBlock) {
  check_random_networks(50, [](Network& network) {
    const ir::ValueId input = network.input(
        {network.one_of({1, 1, 2}), network.between(1, 22), network.between(1, 22), network.between(1, 18)});
    network.output(add_mobile_block(network, input, network.one_of({8, 20, 48, 72, 133})));
  });
}

TEST(CpuKernels, FollowersMayChangeTheType) {
  check_random_networks(20, [](Network& network) {
    if (network.storage == Storage::kFloat) network.storage = Storage::kInt8;
    const int64_t channels = network.one_of({8, 20, 72, 133});
    ir::ValueId data = network.input({1, network.between(3, 18), network.between(3, 18), network.one_of({3, 16, 32})});
    for (ConvolutionSettings settings :
         {same_size(channels, network.one_of({1, 3})), same_size(channels, 3, network.between(1, 2), channels)}) {
      settings.float_output = true;
      data = network.apply("HardSwish", {network.convolve(data, settings)});
    }
    network.output(network.graph.add("Dequantize", {network.convolve(data, {.outputs = awkward_channels(network)})}));
  });
}

TEST(CpuLargeLayers, HaveLongSums) {
  check_random_networks(2, [](Network& network) {
    const ir::ValueId input =
        network.input({1, network.one_of({2, 16}), network.between(15, 17), network.between(930, 990)});
    network.output(network.random_followers(network.convolve(input, same_size(network.between(65, 70), 3, 1, 1, 9))));
  });
}

// Numbers that bfloat16 holds exactly give the results of float32.
TEST(CpuKernels, Bfloats) {
  check_random_networks(10, [](Network& network) {
    network.storage = Storage::kFloat;
    network.precision = "bf16";
    auto [settings, shape] = random_window(network, network.between(8, 40));
    settings.outputs = awkward_channels(network);
    const ir::ValueId result = network.convolve(network.input(shape), settings);
    for (Tensor* tensor :
         {network.inputs.data(), &network.graph[network.graph.nodes.back().inputs[1]].constant.value()}) {
      for (float& number : tensor->values<float>())
        number = std::bit_cast<float>(std::bit_cast<std::uint32_t>(number) & 0xFFFF0000U);
    }
    network.output(network.random_followers(result));
  });
}

TEST(CpuKernels, BfloatsRoundToEven) {
  const Shape shape = {1, 1, 1, 8};
  const std::vector<float> input = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x5p-9F, 0, 0, 0, 0, 0};
  ir::Graph graph;
  const ir::ValueId weights =
      graph.add_constant(make_tensor(std::vector<float>{1, 16, 256 + 0x1p-1F, 0, 0, 0, 0, 0}, shape));
  graph.outputs.push_back(
      {"y", graph.add("Conv", {graph.add_input("x", DType::kFloat32, shape), weights}, {{"channels_last", 1}})});
  for (const Isa isa : tested_isas()) {
    if (isa != Isa::kPortable && (isa != Isa::kAvx512Vnni || !isa_extras().bfloats)) continue;
    float result = 0;
    make_backend({.precision = "bf16"}, isa)
        ->plan(graph)
        ->run(std::array<const void*, 1>{input.data()}, std::array<void*, 1>{&result}, {});
    EXPECT_EQ(result, 1 + 16 * (1 + 0x1p-6F) + 256 * (1 + 0x1p-7F));
  }
}

TEST(CpuKernels, SixteenBitActivations) {
  check_random_networks(12, [](Network& network) {
    network.storage = Storage::kInt16;
    const ir::ValueId input =
        network.input({network.between(1, 2), network.between(5, 14), network.between(5, 14), network.between(1, 18)});
    const ir::ValueId result = add_mobile_block(network, input, network.one_of({8, 20, 133}));
    network.output(network.apply("MaxPool", {result},
                                 {{"channels_last", 1}, {"kernel_shape", Ints{2, 2}}, {"pads", Ints{1, 1, 0, 0}}}));
    network.output(network.convolve(result, {.outputs = 5, .float_output = true}));
  });
}

TEST(CpuKernels, Winograd) {
  check_random_networks(24, [](Network& network) {
    const ir::ValueId input = network.input(
        {network.one_of({1, 2}), network.between(3, 14), network.between(3, 14), network.one_of({16, 21, 32})});
    ConvolutionSettings settings = same_size(network.one_of({16, 29, 70}), 3, 1, 1, network.one_of({1, 1, 2}));
    if (settings.dilations[0] == 1)
      settings.pads = {network.between(0, 2), network.between(0, 1), network.between(0, 1), network.between(0, 2)};
    settings.float_output = network.between(0, 3) == 0;
    const ir::ValueId result = network.convolve(input, settings);
    network.output(settings.float_output ? result : network.random_followers(result));
  });
}

TEST(CpuLargeLayers, AreCutIntoManyTiles) {
  check_random_networks(3, [](Network& network) {
    ir::ValueId data = network.input({1, network.between(90, 130), network.between(150, 260), 3});
    data = add_mobile_block(network, data, 40);
    data = network.random_followers(network.convolve(data, same_size(48, 3, 2)));
    data = network.random_followers(network.convolve(data, same_size(150, 3)));
    network.output(network.convolve(data, {.outputs = 200}));
  });
}

TEST(CpuPlans, FuseADepthwiseLayerWithItsNeighbours) {
  for (const Storage storage : kStorages) {
    Network network(storage, 1);
    const ir::ValueId input = network.input({1, 112, 112, 24});
    const auto relu = [&](ir::ValueId value) { return network.graph.add_alike("Relu", {value}); };
    const ir::ValueId wide =
        relu(network.convolve(relu(network.convolve(input, {.outputs = 144})), same_size(144, 3, 1, 144)));
    network.output(network.apply("Add", {network.convolve(wide, {.outputs = 24}), input}));
    EXPECT_THAT(kernels_of(network), Contains(::testing::ContainsRegex("> depthwise|depthwise.* > conv")));
  }
}

TEST(CpuPlans, UseWinogradForWideFloatLayers) {
  Network network(Storage::kFloat, 1);
  network.output(network.convolve(network.input({1, 28, 28, 64}), same_size(64, 3)));
  EXPECT_THAT(kernels_of(network), ElementsAre(StartsWith("winograd")));
}

// A 1x1 convolution of one pixel of 255s, whose output is the bare sum unless it is quantized.
Network extreme_sum(const std::vector<std::int8_t>& weights, std::int32_t bias,
                    std::optional<Quantization> output = {}) {
  Network network(Storage::kUint8, 0);
  const Shape shape = {1, 1, 1, std::ssize(weights)};
  network.inputs = {make_tensor(std::vector<std::uint8_t>(weights.size(), 255), shape)};
  ir::Graph& graph = network.graph;
  const Quantization unit{{1}, {0}};
  network.output(graph.add(
      "Conv",
      {graph.add_input("x", DType::kUint8, shape, unit), graph.add_constant(make_tensor(weights, shape), unit),
       graph.add_constant(make_tensor(std::vector{bias}))},
      {{"channels_last", 1}}, graph.add_value({.dtype = DType::kUint8, .quantization = std::move(output)})));
  return network;
}

TEST(CpuKernels, SumsDoNotSaturate) {
  const Network network = extreme_sum({127, 127}, 0);
  EXPECT_THAT(to_vector<float>(ir::evaluate(network.graph, network.inputs)[0]), ElementsAre(64770));
  expect_like_reference(network);
  std::vector<std::int8_t> mostly_small(400, 1);
  std::fill_n(mostly_small.begin() + 8, 4, -128);
  expect_like_reference(extreme_sum(mostly_small, 0));
}

TEST(CpuKernels, RectifiedSumsAreExactAroundTheShift) {
  for (const std::int32_t sum :
       {-(1 << 25), -1, 0, 1, 65'535, (1 << 23) - 1, 1 << 23, (1 << 23) + 40'000, 1 << 25, 1 << 27}) {
    for (const float scale : {1.F, 513.F, 32'768.F, 40'000.F, 1e6F})
      expect_like_reference(extreme_sum({1, 0, 0, 0}, sum - 255, Quantization{{scale}, {0}}));
  }
}

TEST(CpuKernels, SumsPast32BitsAreExact) {
  expect_like_reference(extreme_sum({127, 127}, std::numeric_limits<std::int32_t>::max()));
  expect_like_reference(extreme_sum({127, 127}, 0, Quantization{{1e-6F}, {0}}));
  expect_like_reference(extreme_sum(std::vector<std::int8_t>(70'000, 127), 0), true);
}

// The first of these is the largest that F(4) can give, and the others need F(2).
TEST(CpuKernels, IntegerWinogradIsExactAtItsLimit) {
  for (const auto& [depth, weight] : {std::pair(114, -128), {115, -128}, {116, 127}}) {
    Network network(Storage::kUint8, 0);
    const Quantization unit{{1}, {0}};
    const Shape shape = {1, 12, 12, depth};
    const Shape filter = {16, 3, 3, depth};
    network.inputs = {make_tensor(std::vector<std::uint8_t>(element_count(shape), 255), shape)};
    ir::Graph& graph = network.graph;
    const ir::ValueId weights = graph.add_constant(
        make_tensor(std::vector(element_count(filter), static_cast<std::int8_t>(weight)), filter), unit);
    network.output(graph.add("Conv", {graph.add_input("x", DType::kUint8, shape, unit), weights},
                             {{"channels_last", 1}, {"pads", Ints{1, 1, 1, 1}}}));
    expect_like_reference(network);
  }
}

}  // namespace
}  // namespace tercel::cpu
