#include "backends/opencl/operators.h"

namespace tercel::opencl {
namespace {

// A place that gives stored numbers less their zero point, or floats.
Place centred(Place place) {
  place.scale = 1;
  return place;
}

// Takes the sums to the node's stored numbers, and adds the kernel.
void add_product(Builder& builder, Kernel kernel, const Chain& chain) {
  const ir::Call call(builder.graph(), *chain.front());
  if (std::optional<ir::IntegerProduct> product = integer_product_of(call)) {
    product->bias.resize(product->bias.size() + 3);  // for the last quad
    kernel.parameters.table = builder.add_constant(make_tensor(product->bias)).offset;
    builder.append_binary(kernel, Binary::kMul, product->multiplier);
    kernel.info.integer = true;
  } else if (call.has(2)) {
    builder.append_binary(kernel, Binary::kAdd, ir::real_bias(call, kernel.parameters.channels));
  }
  Builder::append_rounding(kernel, call.output(), !kernel.info.integer);
  kernel.info.macs = call.node().op->macs(call);
  builder.add(std::move(kernel), chain);
}

// From [output][tap][input] to the order of kernels/convolve.cl.
Tensor packed_weights(const Tensor& weights, int64_t groups) {
  const Shape& shape = weights.shape();
  const int64_t width = shape[0] / groups;
  const int64_t taps = shape[1] * shape[2];
  const int64_t depth = shape[3];
  const int64_t quads = divide_up(width, 4);
  const int64_t steps = divide_up(depth, 4);
  Tensor packed = zeros(DType::kFloat32, {taps, steps, groups * quads, 4, 4});
  const float* source = weights.values<float>().data();
  float* target = packed.values<float>().data();
  for (int64_t output = 0; output < shape[0]; ++output) {
    const int64_t quad = output / width * quads + output % width / 4;
    for (int64_t tap = 0; tap < taps; ++tap) {
      float* first = target + (tap * steps * groups * quads + quad) * 16 + output % width % 4;
      for (int64_t i = 0; i < depth; ++i) first[i / 4 * groups * quads * 16 + i % 4 * 4] = *source++;
    }
  }
  return packed;
}

}  // namespace

std::optional<ir::IntegerProduct> integer_product_of(const ir::Call& call) {
  // The weights of a MatMul here have one scale.
  return ir::integer_product(call, 0, call.output().shape.back());
}

void add_convolution(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Call call(builder.graph(), node);
  const Place input = centred(builder.place(node.inputs[0]));
  const bool integer = call.value(0).quantization.has_value();
  const Tensor weights = integer ? cast(ir::centred_numbers(call.tensor(1), call.value(1)), DType::kFloat32)
                                 : ir::real_numbers(call.tensor(1), call.value(1));
  const int64_t channels = call.shape(1)[0];
  const int64_t taps = element_count(call.shape(1), 1, 3);
  const int64_t depth = call.shape(1)[3];
  const int64_t groups = node.attributes.integer("group", 1);
  const int64_t rows = element_count(call.output().shape) / channels;
  const DType real_type = input.type == kHalves ? DType::kFloat16 : DType::kFloat32;

  Kernel kernel(Program::kSlide, "depthwise", rows, channels);
  Parameters& p = kernel.parameters;
  p.input = input;
  set_window(kernel, call);
  Tensor arranged;
  if (depth == 1 && groups == channels && (!integer || taps <= kLongestFloatSum)) {
    p.mode = kWeightedSum;
    arranged = cast(transpose(reshape(weights, {channels, taps}), {1, 0}), real_type);
  } else {
    constexpr int kMostSlices = 16;
    kernel.program = integer ? Program::kConvolveBytes
                             : (input.type == kHalves ? Program::kConvolveHalves : Program::kConvolveFloats);
    kernel.info.kernel = "conv";
    arranged = cast(packed_weights(weights, groups), integer ? DType::kInt16 : real_type);
    p.depth = static_cast<int>(depth);
    p.groups = static_cast<int>(groups);
    kernel.items = divide_up<int64_t>(rows, kTileRows) * groups * divide_up(channels / groups, 4);
    for (p.slices = 1; kernel.items < builder.busy_items() && p.slices < kMostSlices && p.slices * 8 <= p.depth;
         p.slices *= 2)
      kernel.items *= 2;
  }
  p.weights = builder.add_constant(arranged);
  kernel.info.bytes = static_cast<int64_t>(arranged.size_bytes());
  add_product(builder, std::move(kernel), chain);
}

void add_matmul(Builder& builder, const Chain& chain) {
  const ir::Node& node = *chain.front();
  const ir::Call call(builder.graph(), node);
  const Shape& shape = call.output().shape;
  const int64_t columns = shape.back();
  const int64_t height = shape.end()[-2];
  const int64_t depth = call.shape().back();
  const Shape stack(shape.begin(), shape.end() - 2);
  const auto stack_strides = [&](int input, int64_t size) {
    return broadcast_strides({call.shape(input).begin(), call.shape(input).end() - 2}, stack, size);
  };
  const std::array strides = {stack_strides(0, height * depth), stack_strides(1, depth * columns)};

  Kernel kernel(Program::kMatMul, "matmul", element_count(shape) / columns, columns);
  kernel.items = element_count(stack) * divide_up<int64_t>(height, kTileRows) * divide_up(columns, 4);
  Parameters& p = kernel.parameters;
  p.input = centred(builder.place(node.inputs[0]));
  p.weights = builder.place(node.inputs[1]);
  if (call.value(0).quantization) p.weights = centred(p.weights);
  p.depth = static_cast<int>(depth);
  p.y.output = static_cast<int>(height);
  const bool transposed = node.attributes.flag("transpose_b");
  p.strides[1][0] = transposed ? p.depth : 1;
  p.strides[1][1] = transposed ? 1 : p.channels;
  p.rank = 2;
  for (int axis = rank_of(stack); axis-- > 0; ++p.rank) {
    p.shape[p.rank] = static_cast<int>(stack[axis]);
    for (const int view : {0, 1}) p.strides[view][p.rank] = static_cast<int>(strides.at(view)[axis]);
  }
  add_product(builder, std::move(kernel), chain);
}

}  // namespace tercel::opencl
