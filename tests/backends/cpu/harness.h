// Builds small random networks, and checks the CPU backend against the reference on every instruction set.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "backends/backend.h"
#include "graph/graph.h"
#include "simd/isa.h"

namespace tercel::cpu {

// How a network's activations and weights are stored.
enum class Storage : std::uint8_t {
  kFloat,
  kUint8,  // with one scale and a zero point for all weights
  kInt8,   // with a scale for each channel
  kInt16,  // activations, signed or not, beside weights as for kInt8
};
inline constexpr std::array kStorages = {Storage::kFloat, Storage::kUint8, Storage::kInt8};

struct ConvolutionSettings {
  int64_t outputs = 1;
  Ints kernel = {1, 1};
  Ints strides = {1, 1};
  Ints dilations = {1, 1};
  Ints pads = {0, 0, 0, 0};
  int64_t groups = 1;
  bool transposed = false;
  bool float_output = false;
};

// Tensors have channels last. Scales are chosen so that results spread over their range, and a few saturate.
class Network {
 public:
  Network(Storage storage, unsigned seed) : storage(storage), random_(seed) {}

  int64_t between(int64_t lowest, int64_t highest);
  int64_t one_of(const Ints& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  bool coin() { return between(0, 1) == 1; }

  // Real numbers within about [-2, 2], or any stored ones.
  Tensor random_tensor(DType dtype, const Shape& shape);
  ir::ValueId input(const Shape& shape);
  ir::ValueId constant(const Shape& shape);
  // A value for a node to fill.
  ir::ValueId activation();
  ir::ValueId apply(std::string_view type, ir::ValueIds operands, ir::Attributes attributes = {});
  ir::ValueId convolve(ir::ValueId data, const ConvolutionSettings& settings);
  // Nothing, or one or two elementwise operators.
  ir::ValueId random_followers(ir::ValueId data);
  void output(ir::ValueId value) { graph.outputs.push_back({std::to_string(graph.outputs.size()), value}); }

  const Shape& shape(ir::ValueId value) const { return graph[value].shape; }

  Storage storage;
  std::string precision = "fp32";
  ir::Graph graph;
  std::vector<Tensor> inputs;

 private:
  std::mt19937 random_;
};

// Those of this CPU, or those that TERCEL_TEST_VARIANTS lists.
std::vector<Isa> tested_isas();

// The OpenCL device that TERCEL_TEST_DEVICE names, which is then checked in place of the CPU. Else null.
const char* tested_device();

// Outputs must have the reference's bits, on 1 and 3 threads. Only floats that follow a float product may differ, by
// 2e-5 of their range. No step may be the reference itself, unless that is allowed.
void expect_like_reference(const Network& network, bool allow_reference = false);

// The kernels of the network's steps, on the best instruction set.
std::vector<std::string> kernels_of(const Network& network);

// Calls `build(network)` and checks the result, for each storage and `count` seeds.
void check_random_networks(int count, const std::function<void(Network&)>& build);

}  // namespace tercel::cpu
