#include <gmock/gmock.h>

#include <bit>
#include <numeric>

#include "backends/cpu/harness.h"
#include "base/tensor.h"
#include "graph/operator.h"

namespace tercel::cpu {
namespace {

using ::testing::Each;
using ::testing::Not;

Shape random_shape(Network& network, int64_t rank) {
  Shape shape;
  while (std::ssize(shape) + 1 < rank) shape.push_back(network.between(1, 5));
  shape.push_back(network.one_of({1, 2, 3, 7, 16, 21, 33, 70, 130}));
  return shape;
}

Shape random_picture(Network& network) {
  return {network.between(1, 2), network.between(8, 14), network.between(5, 12), network.one_of({1, 3, 8, 21, 70})};
}

TEST(CpuKernels, EveryUnaryFunction) {
  for (const ir::Operator& op : ir::all_operators()) {
    if (!op.unary || op.name == "Quantize" || op.name == "Dequantize") continue;
    SCOPED_TRACE(op.name);
    check_random_networks(2, [&](Network& network) {
      const ir::ValueId input = network.input({network.between(20, 90)});
      if (network.storage == Storage::kFloat) {
        std::ranges::copy(
            std::array{0.F, -0.F, 0.5F, -1.5F, 2.5F, 1e-40F, 90.F, -110.F, 3e38F, kInfinity, -kInfinity, std::nanf("")},
            network.inputs[0].values<float>().begin());
      }
      network.output(network.apply(op.name, {input}));
    });
  }
}

TEST(CpuKernels, EveryBinaryFunction) {
  for (const ir::Operator& op : ir::all_operators()) {
    if (!op.binary) continue;
    SCOPED_TRACE(op.name);
    check_random_networks(10, [&](Network& network) {
      const Shape shape = random_shape(network, network.between(1, 4));
      const auto part = [&] {
        Shape lengths(shape.begin() + network.one_of({0, 0, network.between(0, rank_of(shape))}), shape.end());
        for (int64_t& length : lengths) length = network.one_of({length, length, length, 1});
        return lengths;
      };
      const ir::ValueId first = network.input(part());
      const ir::ValueId result =
          network.apply(op.name, {first, network.coin() ? network.input(part()) : network.constant(part())});
      network.output(network.shape(result).empty() ? result : network.random_followers(result));
    });
  }
}

TEST(CpuKernels, QuantizeAndDequantize) {
  check_random_networks(10, [](Network& network) {
    const Shape shape = random_shape(network, 2);
    const ir::ValueId stored = network.input(shape);
    network.output(network.graph.add("Dequantize", {stored}));
    if (network.storage == Storage::kFloat) return;
    network.inputs.push_back(network.random_tensor(DType::kFloat32, shape));
    network.inputs.back().values<float>()[0] = network.coin() ? std::nanf("") : 3e38F;
    network.output(network.apply("Quantize", {network.graph.add_input("real", DType::kFloat32, shape)},
                                 {{"divide", network.between(0, 1)}}));
  });
}

TEST(CpuKernels, Pools) {
  check_random_networks(40, [](Network& network) {
    const Ints kernel = {network.one_of({2, 3, 5}), network.one_of({2, 3, 4, 5})};
    ir::Attributes attributes = {
        {"channels_last", 1},
        {"kernel_shape", kernel},
        {"strides", Ints{network.between(1, 3), network.between(1, 2)}},
        {"dilations", Ints{network.one_of({1, 1, 2}), 1}},
        {"ceil_mode", network.between(0, 1)},
        {"pads", Ints{1, network.between(0, 1), network.between(0, 1), network.between(0, 1)}}};
    const bool average = network.coin();
    if (average) attributes.set("count_include_pad", network.between(0, 1));
    network.output(network.random_followers(
        network.apply(average ? "AveragePool" : "MaxPool", {network.input(random_picture(network))}, attributes)));
  });
}

TEST(CpuKernels, WorkAlongAxes) {
  for (const std::string_view type :
       {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "Softmax", "Normalize", "ArgMax", "ArgMin"}) {
    SCOPED_TRACE(type);
    check_random_networks(12, [&](Network& network) {
      Shape shape = random_shape(network, 4);
      const int64_t axis = network.between(0, 3);
      if (network.between(0, 5) == 0) shape[axis] = 300;
      const ir::ValueId input = network.input(shape);
      const ir::ValueId axes =
          network.graph.add_ints(axis < 3 && network.coin() ? Ints{axis, network.one_of({axis + 1, 3})} : Ints{axis});
      if (type.starts_with("Arg")) {
        network.output(network.graph.add(type, {input}, {{"axis", axis}}));
      } else {
        network.output(network.random_followers(type == "Softmax" ? network.apply(type, {input}, {{"axis", axis}})
                                                                  : network.apply(type, {input, axes})));
      }
    });
  }
}

TEST(CpuKernels, FunctionsBehindAFloatProduct) {
  for (const std::string_view type : {"Softmax", "Normalize", "Gelu", "Mish", "Tanh", "Sigmoid", "Elu", "Softplus"}) {
    SCOPED_TRACE(type);
    check_random_networks(2, [&](Network& network) {
      network.storage = Storage::kFloat;
      ir::ValueIds inputs = {network.convolve(network.input({1, 3, 7, 2}), {.outputs = network.between(17, 200)})};
      if (type == "Normalize") inputs.push_back(network.graph.add_ints({3}));
      network.output(network.apply(type, inputs));
    });
  }
}

TEST(CpuKernels, Resize) {
  check_random_networks(40, [](Network& network) {
    const ir::ValueId input = network.input(random_picture(network));
    Shape sizes = network.shape(input);
    const int64_t first = network.one_of({1, 1, 2});
    sizes[first] = sizes[first] * 2 + network.between(0, 3);
    if (network.coin()) sizes[first + 1] = network.between(1, 20);
    const std::array modes = {"nearest", "linear", "cubic"};
    const ir::ValueId result = network.apply("Resize", {input, ir::kAbsent, ir::kAbsent, network.graph.add_ints(sizes)},
                                             {{"mode", modes[network.between(0, 2)]}});
    network.output(network.random_followers(result));
  });
}

TEST(CpuKernels, Transpose) {
  check_random_networks(40, [](Network& network) {
    Shape shape = random_shape(network, network.between(2, 4));
    shape[network.between(0, rank_of(shape) - 2)] = network.one_of({2, 3, 4, 17, 40});
    Ints permutation = identity_permutation(rank_of(shape));
    for (int64_t& axis : permutation) std::swap(axis, permutation[network.between(0, rank_of(shape) - 1)]);
    network.output(network.graph.add_transpose(network.input(shape), permutation));
  });
}

TEST(CpuKernels, StridedSlice) {
  check_random_networks(20, [](Network& network) {
    ir::Graph& graph = network.graph;
    const ir::ValueId input = network.input({network.between(1, 3), network.between(2, 9), network.between(2, 90)});
    const ir::ValueId starts = graph.add_ints({0, network.between(0, 1), network.between(0, 1)});
    network.output(graph.add_alike("Slice", {input, starts, graph.add_ints({99, 99, 99}), ir::kAbsent,
                                             graph.add_ints({1, 2, network.one_of({2, 2, 3})})}));
  });
}

TEST(CpuKernels, MatMul) {
  check_random_networks(30, [](Network& network) {
    const int64_t depth = network.between(1, 40);
    const auto operand = [&](int64_t heads, int64_t rows, int64_t columns) {
      if (network.coin()) return network.input({2, heads, rows, columns});
      return network.graph.add_transpose(network.input({2, columns, heads, rows}), {0, 2, 3, 1});
    };
    const ir::ValueId left = operand(3, network.between(1, 20), depth);
    const ir::ValueId right = operand(network.one_of({1, 3}), depth, network.between(1, 70));
    network.output(network.random_followers(network.apply("MatMul", {left, right})));
  });
}

TEST(CpuKernels, LongIntegerMatMul) {
  for (const int64_t depth : {258, 259, 700}) {
    Network network(Storage::kUint8, 0);
    const ir::ValueId left = network.input({3, depth});
    const ir::ValueId right = network.input({depth, 20});
    for (const ir::ValueId id : {left, right}) network.graph[id].quantization->zero_point = {0};
    for (Tensor& input : network.inputs) {
      for (std::uint8_t& number : input.values<std::uint8_t>()) number |= 0xFC;
    }
    network.output(network.graph.add("MatMul", {left, right}));
    expect_like_reference(network, depth > 258);
  }
}

TEST(CpuKernels, RecurrentCells) {
  check_random_networks(6, [](Network& network) {
    network.storage = Storage::kFloat;
    const int64_t kind = network.between(0, 2);
    const int64_t size = network.between(1, 20);
    const int64_t width = size * std::array{1, 3, 4}.at(kind);
    const int64_t batch = network.between(1, 9);
    ir::Graph& graph = network.graph;
    const ir::ValueId gates =
        graph.add_reshape(network.convolve(network.input({1, 3, batch, 2}), {.outputs = width}), {3, batch, width});
    std::vector<std::string> activations(kind + 1, "Tanh");
    activations[0] = "Sigmoid";
    network.output(graph.add("Recurrence", {gates, network.constant({size, width})},
                             {{"cell", std::array{"RNN", "GRU", "LSTM"}.at(kind)},
                              {"activations", activations},
                              {"linear_before_reset", network.between(0, 1)}}));
  });
}

// Values lie inside each other here, and every kind of step reads and writes with a pitch.
TEST(CpuKernels, WebsOfConcatsAndSlices) {
  check_random_networks(120, [](Network& network) {
    ir::Graph& graph = network.graph;
    ir::ValueIds values = {network.input({network.between(1, 2), 5, 6, network.between(2, 20)})};
    const auto any = [&] {
      return values[network.between(std::max<int64_t>(std::ssize(values) - 4, 0), std::ssize(values) - 1)];
    };
    const auto slice = [&](ir::ValueId value, int64_t axis, int64_t start, int64_t end) {
      return graph.add_alike("Slice", {value, graph.add_ints({start}), graph.add_ints({end}), graph.add_ints({axis})});
    };
    while (values.size() < 12) {
      const ir::ValueId x = any();
      const int64_t channels = network.shape(x).back();
      const Ints pads = {1, 1, 1, 1};
      switch (network.between(0, 8)) {
        case 0: values.push_back(network.convolve(x, {.outputs = network.between(1, 20)})); break;
        case 1:
          values.push_back(network.convolve(
              x, {.outputs = channels, .kernel = {3, 3}, .pads = pads, .groups = network.coin() ? channels : 1}));
          break;
        case 2: values.push_back(network.apply("Concat", {x, any()}, {{"axis", 3}})); break;
        case 3:
          values.push_back(slice(x, 3, network.between(0, channels / 2), network.between(channels / 2 + 1, channels)));
          break;
        case 4: values.push_back(network.random_followers(x)); break;
        case 5:
          values.push_back(
              network.apply("MaxPool", {x}, {{"channels_last", 1}, {"kernel_shape", Ints{3, 3}}, {"pads", pads}}));
          break;
        case 6:
          values.push_back(graph.add_alike("Pad", {x, graph.add_ints({0, 0, 0, network.between(0, 2), 0, 0, 0, 3})}));
          break;
        case 7: values.push_back(slice(graph.add_alike("Concat", {x, x}, {{"axis", 1}}), 1, 2, 7)); break;
        default: {
          const ir::ValueId larger = graph.add_alike(
              "Resize", {x, ir::kAbsent, ir::kAbsent, graph.add_ints({network.shape(x)[0], 5, 9, channels})},
              {{"mode", network.coin() ? "linear" : "nearest"}});
          values.push_back(slice(larger, 2, 1, 7));
        }
      }
    }
    for (const ir::ValueId value : {values.back(), any(), values[network.between(0, 11)]}) network.output(value);
  });
}

TEST(CpuPlans, SplitAndConcatCopyNothing) {
  Network network(Storage::kFloat, 0);
  const ir::ValueId wide = network.convolve(network.input({1, 8, 8, 4}), {.outputs = 16});
  const ir::ValueId half = network.apply(
      "Slice", {wide, network.graph.add_ints({8}), network.graph.add_ints({16}), network.graph.add_ints({3})});
  network.output(network.apply("Concat", {wide, network.convolve(half, {.outputs = 8})}, {{"axis", 3}}));
  EXPECT_THAT(kernels_of(network), Each(Not(::testing::StartsWith("copy"))));
  expect_like_reference(network);
}

// The numbers lie within a few units in the last place of a tie, where a quotient that is off by one shows.
TEST(CpuKernels, QuantizingDividesExactly) {
  check_random_networks(20, [](Network& network) {
    const bool all_ones = network.between(0, 5) == 0;
    const float scale = std::ldexp(static_cast<float>(all_ones ? 0xFFFFFF : network.between(0x800000, 0xFFFFFF)),
                                   static_cast<int>(network.between(-100, 40)));
    const int64_t reach = network.storage == Storage::kFloat ? 32768 : 128;
    std::vector<float> numbers = {kInfinity, -kInfinity, std::nanf(""), 0, 1e-44F};
    for (int i = 0; i < 400; ++i) {
      const float tie = (static_cast<float>(network.between(-reach, reach)) + 0.5F) * scale;
      for (int away = -2; away <= 2; ++away)
        numbers.push_back(std::bit_cast<float>(std::bit_cast<std::int32_t>(tie) + away));
    }
    network.inputs = {make_tensor(numbers)};
    ir::Graph& graph = network.graph;
    network.output(graph.add("Quantize", {graph.add_input("x", DType::kFloat32, {std::ssize(numbers)})},
                             {{"divide", 1}},
                             graph.add_value({.dtype = reach == 128 ? DType::kInt8 : DType::kInt16,
                                              .quantization = Quantization{{scale}, {0}}})));
  });
}

TEST(CpuKernels, WidenEveryHalf) {
  Network network(Storage::kFloat, 0);
  Tensor halves(DType::kFloat16, {65535});
  std::iota(static_cast<std::uint16_t*>(halves.data()), static_cast<std::uint16_t*>(halves.data()) + halves.size(), 0);
  network.inputs = {halves};
  network.output(
      network.graph.add("Cast", {network.graph.add_input("x", DType::kFloat16, halves.shape())}, {{"to", "float32"}}));
  expect_like_reference(network);
}

TEST(CpuKernels, Attention) {
  check_random_networks(6, [](Network& network) {
    network.storage = Storage::kFloat;
    const auto [heads, rows, keys, depth] =
        std::array{network.between(1, 3), network.between(1, 60), network.between(17, 90), network.between(1, 20)};
    ir::Graph& graph = network.graph;
    const ir::ValueId turned_keys = graph.add_transpose(network.input({1, keys, heads, depth}), {0, 2, 3, 1});
    ir::ValueId scores = graph.add("MatMul", {network.input({1, heads, rows, depth}), turned_keys});
    if (network.coin())
      scores = graph.add("Add", {graph.add("Mul", {scores, graph.add_scalar(0.3F)}), network.input({keys})});
    const ir::ValueId shares = graph.add("Softmax", {scores}, {{"axis", -1}});
    network.output(
        graph.add("MatMul", {shares, network.input({1, network.one_of({1, heads}), keys, network.between(1, 70)})}));
    EXPECT_THAT(kernels_of(network), ::testing::Contains(::testing::StartsWith("attention")));
  });
}

TEST(CpuKernels, ChannelShuffle) {
  check_random_networks(10, [](Network& network) {
    const auto [pixels, half] = std::pair(network.between(2, 50), network.between(3, 70));
    network.output(network.graph.add_transpose(network.input({pixels, 2, half}), {0, 2, 1}));
  });
}

}  // namespace
}  // namespace tercel::cpu
