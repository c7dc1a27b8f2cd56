// Sums of products: Conv, ConvTranspose and MatMul. All have the inputs (data, weights, bias).
#include "graph/operators/families.h"
#include "graph/operators/window.h"
#include "graph/quantization.h"

namespace tercel::ir {
namespace {

// Float products are summed as doubles, so that the reference is closer to the truth than any kernel.
template <class T>
using Sum = std::conditional_t<std::is_integral_v<T>, int64_t, double>;

template <class T>
Sum<T> dot(const T* a, const T* b, int64_t count) {
  Sum<T> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<Sum<T>>(a[i]) * b[i];
  return sum;
}

void check_operands(const Call& call, int64_t channels) {
  call.expect_float(0);
  call.expect_float(1);
  if (!call.has(2)) return;
  call.expect_rank(2, 1, 1);
  same_length(call.shape(2)[0], channels, "the numbers of biases and of output channels");
  const auto& data = call.value(0).quantization;
  const auto& weights = call.value(1).quantization;
  if (is_float(call.dtype(2))) return;
  if (!is_integer(call.dtype(2)) || !data || data->per_axis() || !weights ||
      (weights->per_axis() && std::ssize(weights->scale) != channels)) {
    invalid_model("a bias of {} needs quantized data and weights", name_of(call.dtype(2)));
  }
}

// Runs `sum_products(data, weights, sums)` on integers or on real numbers, adds the bias and stores the result.
// `sums` starts at zero and has channels on its last axis; `last` says whether the output has too.
template <class SumProducts>
void evaluate_product(const Call& call, Tensor& output, int weight_channel_axis, int64_t channels, bool last,
                      const SumProducts& sum_products) {
  const Value& value = call.output();
  const Shape shape = as_channels_last(output.shape(), last);
  if (const auto product = integer_product(call, weight_channel_axis, channels)) {
    std::vector<int64_t> sums(output.size());
    const auto centred = [&](int input) { return centred_numbers(call.tensor(input), call.value(input)); };
    sum_products(std::int32_t{}, centred(0), centred(1), sums.data());
    std::vector<double> results(sums.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const float scaled =
          static_cast<float>(sums[i] + product->bias[i % channels]) * product->multiplier[i % channels];
      results[i] = value.quantization ? static_cast<double>(round_and_saturate(
                                            scaled, value.quantization->zero_point[0], range_of(value.dtype)))
                                      : scaled;
    }
    output = from_channels_last(cast(make_tensor(results, shape), value.dtype), last);
    return;
  }
  std::vector<double> sums(output.size());
  const auto real = [&](int input) { return real_numbers(call.tensor(input), call.value(input)); };
  sum_products(float{}, real(0), real(1), sums.data());
  const std::vector<float> bias = real_bias(call, channels);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += bias[i % channels];
  output = stored_numbers(from_channels_last(cast(make_tensor(sums, shape), DType::kFloat32), last), value);
}

// Channel counts. "Near" is the side of the weights' first axis: the output for Conv, the input for ConvTranspose.
struct Channels {
  int64_t groups;
  int64_t near;
  int64_t far_per_group;
};

Channels channels_of(const Call& call) {
  const Shape weights = as_channels_last(call.shape(1), channels_last(call.node()));
  const int64_t groups = call.attributes().integer("group", 1);
  if (groups < 1 || groups > kMaxElements || (weights[0] != kFreeAxis && weights[0] % groups != 0))
    invalid_model("{} channels cannot form {} groups", weights[0], groups);
  return {groups, weights[0], weights.back()};
}

Types infer_convolution(const Call& call) {
  const Window window = window_of(call);
  const auto [groups, near, far_per_group] = channels_of(call);
  const bool transposed = call.node().is("ConvTranspose");
  const int64_t far = element_count(Shape{groups, far_per_group});
  const int64_t outputs = transposed ? far : near;
  same_length(as_channels_last(call.shape(), channels_last(call.node())).back(), transposed ? near : far,
              "the channel counts of the input and of the weights");
  check_operands(call, outputs);
  return {{call.dtype(), window_output_shape(call, window, outputs)}};
}

void evaluate_convolution(const Call& call, std::span<Tensor> outputs) {
  const Window window = window_of(call);
  const Channels channels = channels_of(call);
  const bool last = channels_last(call.node());
  const bool transposed = call.node().is("ConvTranspose");
  const auto near_side = transposed ? &WindowAxis::input : &WindowAxis::output;
  const auto far_side = transposed ? &WindowAxis::output : &WindowAxis::input;
  const int64_t depth = channels.far_per_group;
  const int64_t far_channels = channels.groups * depth;
  const int64_t far_pixels = element_count(each(window, far_side));
  const int64_t taps = element_count(each(window, &WindowAxis::kernel));
  const int64_t near_per_group = channels.near / channels.groups;
  const auto sum_products = [&]<class T>(T, const Tensor& data_tensor, const Tensor& weight_tensor, Sum<T>* sums) {
    const Tensor data_last = as_channels_last(data_tensor, last);
    const Tensor weights_last = as_channels_last(weight_tensor, last);
    const T* data = data_last.values<T>().data();
    const T* weights = weights_last.values<T>().data();
    int64_t near = 0;  // the offset of this pixel on the near side
    for (int64_t image = 0; image < call.shape()[0]; ++image) {
      for_each_index(each(window, near_side), [&](const Ints& position) {
        for_each_tap(window, position, far_side, [&](int64_t tap, int64_t pixel) {
          for (int64_t group = 0, c = 0; group < channels.groups; ++group) {
            const int64_t far = (image * far_pixels + pixel) * far_channels + group * depth;
            for (const int64_t end = c + near_per_group; c < end; ++c) {
              const T* filter = weights + (c * taps + tap) * depth;
              if (!transposed) {
                sums[near + c] += dot(data + far, filter, depth);
                continue;
              }
              for (int64_t i = 0; i < depth; ++i) sums[far + i] += static_cast<Sum<T>>(data[near + c]) * filter[i];
            }
          }
        });
        near += channels.near;
      });
    }
  };
  // The scales of grouped, transposed weights line up with no axis of the output.
  const int weight_channel_axis = !transposed ? 0 : channels.groups > 1 ? -1 : last ? call.rank() - 1 : 1;
  evaluate_product(call, outputs[0], weight_channel_axis, transposed ? far_channels : channels.near, last,
                   sum_products);
}

int64_t convolution_macs(const Call& call) {
  const Shape& near = call.node().is("Conv") ? call.output().shape : call.shape();
  return element_count(near) * element_count(call.shape(1), 1, call.rank());
}

// MatMul's operands as stacks of matrices: [batch..., rows, depth] and [batch..., columns, depth].
struct Matrices {
  Shape left;
  Shape right;
  Ints right_permutation;  // which brings the weights into that order
  Shape batch;
};

Matrices matrices_of(const Call& call) {
  call.expect_rank(0, 1);
  call.expect_rank(1, 1);
  Matrices matrices{call.shape(0), call.shape(1), identity_permutation(call.rank(1)), {}};
  auto& [left, right, permutation, batch] = matrices;
  if (call.rank(1) > 1 && !call.attributes().flag("transpose_b"))
    std::swap(permutation.back(), permutation[call.rank(1) - 2]);
  right = permute(right, permutation);
  if (call.rank(0) == 1) left.insert(left.begin(), 1);
  if (call.rank(1) == 1) right.insert(right.begin(), 1);
  same_length(left.back(), right.back(), "the inner lengths of the matrices");
  batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  return matrices;
}

Types infer_matmul(const Call& call) {
  const Matrices matrices = matrices_of(call);
  check_operands(call, matrices.right.end()[-2]);
  Shape shape = matrices.batch;
  if (call.rank(0) > 1) shape.push_back(matrices.left.end()[-2]);
  if (call.rank(1) > 1) shape.push_back(matrices.right.end()[-2]);
  return {{call.dtype(), shape}};
}

void evaluate_matmul(const Call& call, std::span<Tensor> outputs) {
  const Matrices matrices = matrices_of(call);
  const int64_t depth = matrices.left.back();
  const int64_t rows = matrices.left.end()[-2];
  const int64_t columns = matrices.right.end()[-2];
  const Ints left_strides =
      broadcast_strides({matrices.left.begin(), matrices.left.end() - 2}, matrices.batch, rows * depth);
  const Ints right_strides =
      broadcast_strides({matrices.right.begin(), matrices.right.end() - 2}, matrices.batch, columns * depth);
  const auto sum_products = [&]<class T>(T, const Tensor& data, const Tensor& weights, Sum<T>* sums) {
    const Tensor ordered = transpose(weights, matrices.right_permutation);
    for_each_index(matrices.batch, [&](const Ints& index) {
      const T* left = data.values<T>().data() + offset_of(index, left_strides);
      const T* right = ordered.values<T>().data() + offset_of(index, right_strides);
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column)
          *sums++ = dot(left + row * depth, right + column * depth, depth);
      }
    });
  };
  const int weight_channel_axis = call.rank(1) > 1 ? static_cast<int>(matrices.right_permutation.end()[-2]) : -1;
  evaluate_product(call, outputs[0], weight_channel_axis, columns, true, sum_products);
}

}  // namespace

void define_products(OperatorTable& table) {
  Operator convolution{
      .name = "Conv",
      .kind = Kind::kStored,
      .min_inputs = 2,
      .max_inputs = 3,
      .attributes = {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides", "channels_last"},
      .infer = infer_convolution,
      .evaluate = evaluate_convolution,
      .macs = convolution_macs};
  table.push_back(convolution);
  convolution.name = "ConvTranspose";
  convolution.attributes.insert(convolution.attributes.end(), {"output_padding", "output_shape"});
  table.push_back(convolution);
  // Beyond ONNX: a bias for each column, and "transpose_b" for weights whose last two axes are [columns, depth].
  table.push_back({.name = "MatMul",
                   .kind = Kind::kStored,
                   .min_inputs = 2,
                   .max_inputs = 3,
                   .attributes = {"transpose_b"},
                   .infer = infer_matmul,
                   .evaluate = evaluate_matmul,
                   .macs = [](const Call& call) { return element_count(call.output().shape) * call.shape().back(); }});
}

}  // namespace tercel::ir
