#include "backends/cpu/harness.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <sstream>

#include "backends/cpu/backend.h"
#include "backends/opencl/backend.h"
#include "graph/evaluation.h"
#include "passes/passes.h"

namespace tercel::cpu {
namespace {

// A tensor that ends right before a page that may not be touched.
Tensor guarded_tensor(DType dtype, const Shape& shape) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t bytes = element_count(shape) * size_of(dtype);
  const std::size_t length = round_up(bytes, page) + page;
  auto* memory =
      static_cast<std::byte*>(mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + length - page, page, PROT_NONE);
  return {dtype, shape, std::shared_ptr<void>(memory + length - page - bytes, [=](void*) { munmap(memory, length); })};
}

void expect_same(const Tensor& actual, const Tensor& expected, bool exact) {
  const auto got = to_vector<double>(actual);
  const auto wanted = to_vector<double>(expected);
  double range = 0;
  for (const double number : wanted) range = std::max(range, std::abs(number));
  for (std::size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    ASSERT_TRUE(same || (!exact && std::abs(got[i] - wanted[i]) <= 2e-5 * std::max(range, 1.0)))
        << "element " << i << " of " << describe(actual.dtype(), actual.shape()) << " is " << got[i] << ", not "
        << wanted[i];
  }
}

std::vector<std::string> step_kernels(const Plan& plan) {
  std::vector<std::string> kernels;
  for (const StepInfo& step : plan.info().steps) kernels.push_back(step.kernel);
  return kernels;
}

ir::Graph optimized(const Network& network) {
  ir::Graph graph = network.graph;
  ir::optimize(graph);
  return graph;
}

}  // namespace

int64_t Network::between(int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(random_() % (highest - lowest + 1));
}

Tensor Network::random_tensor(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (dtype == DType::kFloat32) {
    for (float& number : tensor.values<float>()) number = static_cast<float>(between(-20000, 20000)) / 10000;
  } else {
    std::generate_n(bytes_of(tensor), tensor.size_bytes(), [&] { return static_cast<std::byte>(random_()); });
  }
  return tensor;
}

ir::ValueId Network::activation() {
  if (storage == Storage::kFloat) return graph.add_value({});
  if (storage == Storage::kInt16) {
    const bool is_signed = coin();
    const auto zero_point = static_cast<std::int32_t>(between(-900, 900) + (is_signed ? 0 : 32768));
    return graph.add_value({.dtype = is_signed ? DType::kInt16 : DType::kUint16,
                            .quantization = Quantization{{static_cast<float>(between(50, 90)) / 1e6F}, {zero_point}}});
  }
  const bool is_signed = storage == Storage::kInt8;
  const auto zero_point =
      static_cast<std::int32_t>((between(0, 2) == 0 ? 0 : between(90, 160)) - (is_signed ? 128 : 0));
  return graph.add_value({.dtype = is_signed ? DType::kInt8 : DType::kUint8,
                          .quantization = Quantization{{static_cast<float>(between(12, 24)) / 1000}, {zero_point}}});
}

ir::ValueId Network::input(const Shape& shape) {
  const ir::Value model = graph[activation()];
  inputs.push_back(random_tensor(model.dtype, shape));
  return graph.add_input(std::to_string(inputs.size()), model.dtype, shape, model.quantization);
}

ir::ValueId Network::constant(const Shape& shape) {
  const ir::Value model = graph[activation()];
  return graph.add_constant(random_tensor(model.dtype, shape), model.quantization);
}

ir::ValueId Network::apply(std::string_view type, ir::ValueIds operands, ir::Attributes attributes) {
  if (ir::operator_named(type).selects() && coin())
    return graph.add_alike(type, std::move(operands), std::move(attributes));
  return graph.add(type, std::move(operands), std::move(attributes), activation());
}

ir::ValueId Network::convolve(ir::ValueId data, const ConvolutionSettings& settings) {
  const int64_t depth = shape(data).back() / settings.groups;
  Shape filter = {settings.outputs, settings.kernel[0], settings.kernel[1], depth};
  const float gain = 1 / std::sqrt(static_cast<float>(element_count(filter, 1, 4)));
  if (settings.transposed) filter = {shape(data).back(), filter[1], filter[2], settings.outputs / settings.groups};
  Tensor weights = random_tensor(storage == Storage::kFloat   ? DType::kFloat32
                                 : storage == Storage::kUint8 ? DType::kUint8
                                                              : DType::kInt8,
                                 filter);
  Tensor bias = random_tensor(DType::kFloat32, {settings.outputs});
  std::optional<Quantization> quantization;
  if (storage == Storage::kFloat) {
    for (float& weight : weights.values<float>()) weight *= gain;
  } else {
    quantization = {{gain / 80},
                    {storage == Storage::kUint8 ? static_cast<std::int32_t>(between(100, 150)) : 0},
                    settings.transposed ? 3 : 0};
    for (int64_t c = 1;
         c < settings.outputs && storage != Storage::kUint8 && (!settings.transposed || settings.groups == 1); ++c) {
      quantization->scale.push_back(gain / static_cast<float>(between(60, 100)));
      quantization->zero_point.push_back(0);
    }
    // Mostly small weights with a few large ones, as training leaves them, take another path than even ones.
    if (coin()) {
      for (std::byte& weight : std::span(bytes_of(weights), weights.size())) {
        if (between(0, 200) > 0) weight = static_cast<std::byte>(quantization->zero_point[0] + between(-60, 60));
      }
    }
  }
  return graph.add(settings.transposed ? "ConvTranspose" : "Conv",
                   {data, graph.add_constant(weights, quantization), graph.add_constant(bias)},
                   {{"channels_last", 1},
                    {"strides", settings.strides},
                    {"dilations", settings.dilations},
                    {"pads", settings.pads},
                    {"group", settings.groups}},
                   settings.float_output ? ir::kAbsent : activation());
}

ir::ValueId Network::random_followers(ir::ValueId data) {
  // A computed operand lies in the arena, where the result may take its place. It comes before the node that makes
  // `data`.
  const ir::ValueId residual = apply("Neg", {input(shape(data))});
  if (graph.nodes.size() > 1) std::iter_swap(graph.nodes.end() - 1, graph.nodes.end() - 2);
  for (int64_t count = between(0, 2); count > 0; --count) {
    switch (between(0, 6)) {
      case 0: data = graph.add_alike("Relu", {data}); break;
      case 1: data = graph.add_alike("Clip", {data, graph.add_scalar(-0.5F), graph.add_scalar(1)}); break;
      case 2: data = apply(std::array{"HardSwish", "Swish", "LeakyRelu"}[between(0, 2)], {data}); break;
      case 3: data = apply("Add", {coin() ? input(shape(data)) : residual, data}); break;
      case 4: data = apply("Sub", {input({shape(data).back()}), data}); break;
      case 5:
        data = apply("PRelu", {data, graph.add_constant(random_tensor(DType::kFloat32, {shape(data).back()}))});
        break;
      default: {
        Shape per_pixel = shape(data);
        per_pixel.back() = 1;
        data = apply("Mul", {data, input(per_pixel)});
      }
    }
  }
  return data;
}

std::vector<Isa> tested_isas() {
  const char* names = std::getenv("TERCEL_TEST_VARIANTS");  // NOLINT(concurrency-mt-unsafe)
  if (names == nullptr) return usable_isas();
  std::vector<Isa> isas;
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, ',');) isas.push_back(isa_named(name));
  return isas;
}

const char* tested_device() { return std::getenv("TERCEL_TEST_DEVICE"); }  // NOLINT(concurrency-mt-unsafe)

void expect_like_reference(const Network& network, bool allow_reference) {
  const ir::Graph graph = optimized(network);
  const bool exact = std::ranges::none_of(
      graph.nodes, [&](const ir::Node& node) { return node.op->macs && !graph[node.inputs[0]].quantization; });
  const std::vector<Tensor> expected = ir::evaluate(graph, network.inputs);
  std::vector<Tensor> inputs;
  std::vector<const void*> sources;
  for (const Tensor& input : network.inputs) {
    Tensor& copy = inputs.emplace_back(guarded_tensor(input.dtype(), input.shape()));
    sources.push_back(std::memcpy(copy.data(), input.data(), input.size_bytes()));
  }
  const auto check = [&](const Plan& plan, int threads) {
    SCOPED_TRACE(fmt::format("on {} threads: {}", threads, fmt::join(step_kernels(plan), ", ")));
    for (const StepInfo& step : plan.info().steps) {
      // The CPU's recurrent kernel is only for numbers that it knows to come from a float product.
      const bool is_behind_device = step.device == "cpu" && step.kernel == "reference Recurrence";
      ASSERT_TRUE(allow_reference || is_behind_device || !step.kernel.starts_with("reference"));
      if (step.device != "cpu") continue;
      ASSERT_THAT(step.reason, ::testing::ContainsRegex("kernel for (Softmax|Normalize|Arg|Recurrence)|kernels for "
                                                        "(u?int16|float16)|too long|too little work"));
    }
    std::vector<Tensor> outputs;
    std::vector<void*> targets;
    for (const Tensor& output : expected) {
      targets.push_back(std::memset(outputs.emplace_back(guarded_tensor(output.dtype(), output.shape())).data(), 0xFF,
                                    output.size_bytes()));
    }
    plan.run(sources, targets, {.threads = threads});
    for (std::size_t i = 0; i < outputs.size(); ++i)
      ASSERT_NO_FATAL_FAILURE(expect_same(outputs[i], expected[i], exact));
  };
  if (const char* device = tested_device()) {
    check(*opencl::make_backend(device, {}, {})->plan(graph), 1);
    return;
  }
  for (const Isa isa : tested_isas()) {
    SCOPED_TRACE(name_of(isa));
    for (const int threads : {1, 3}) {
      ASSERT_NO_FATAL_FAILURE(
          check(*make_backend({.threads = threads, .precision = network.precision}, isa)->plan(graph), threads));
    }
  }
}

std::vector<std::string> kernels_of(const Network& network) {
  return step_kernels(*make_backend({}, tested_isas().back())->plan(optimized(network)));
}

void check_random_networks(int count, const std::function<void(Network&)>& build) {
  // TERCEL_TEST_EFFORT is a percentage: emulators run fewer networks, and a hunt for faults runs more.
  const char* effort = std::getenv("TERCEL_TEST_EFFORT");  // NOLINT(concurrency-mt-unsafe)
  if (effort != nullptr) count = divide_up(count * std::stoi(effort), 100);
  for (int seed = 0; seed < count; ++seed) {
    for (const Storage storage : kStorages) {
      SCOPED_TRACE(fmt::format("seed {}, storage {}", seed, static_cast<int>(storage)));
      Network network(storage, seed * 3 + static_cast<int>(storage));
      build(network);
      ASSERT_NO_FATAL_FAILURE(expect_like_reference(network));
    }
  }
}

}  // namespace tercel::cpu
