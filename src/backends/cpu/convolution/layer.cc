#include "backends/cpu/convolution/layer.h"

namespace tercel::cpu {

namespace {

// Null if there is none for the layer.
const SlideKernel* sliding_kernel_for(const Planner& planner, const Layer& layer) {
  const Kernels& kernels = planner.kernels();
  const ir::WindowAxis& y = layer.y;
  const ir::WindowAxis& x = layer.x;
  const int64_t overhang = x.source(x.output - 1, x.kernel - 1) + 1 - x.input;
  if (!layer.filter.is_depthwise() || std::max(x.pad_before, overhang) > x.kernel / 2 * x.dilation ||
      (x.dilation > 1 && x.stride > 1) || (y.dilation > 1 && y.stride > 1))
    return nullptr;
  const auto* found = std::ranges::find_if(kernels.slide, [&](const SlideKernel& kernel) {
    return kernel.arithmetic == layer.arithmetic && kernel.width == x.kernel && kernel.stride == x.stride;
  });
  if (found == kernels.slide.end() || (found->square && (y.kernel != x.kernel || y.stride != x.stride))) return nullptr;
  const bool suits = !in_integers(layer.arithmetic) ||
                     (layer.finish.kind == Finish::Kind::kActivations &&
                      (layer.filter.outputs() % (int64_t{4} * kernels.lanes) == 0 || planner.has_slack(layer.input)) &&
                      !may_be_wide(layer.filter));
  return suits ? found : nullptr;
}

}  // namespace

bool Layer::is_pointwise() const {
  const auto is_plain = [](const ir::WindowAxis& axis) {
    return axis.kernel == 1 && axis.pad_before == 0 && axis.input == axis.output &&
           (axis.stride == 1 || axis.input == 1);
  };
  return is_plain(y) && is_plain(x);
}

double Layer::cycles_per_pixel(const Kernels& kernels) const {
  const auto vectors = static_cast<double>(divide_up<int64_t>(filter.outputs(), kernels.lanes));
  const bool integer = in_integers(arithmetic);
  if (!filter.is_depthwise())
    return choose_form(kernels, arithmetic, filter).cycles * slowdown + vectors * (integer ? 2.0 : 1.5);
  const int64_t products = round_up<int64_t>(filter.rows(), elements_per_lane(arithmetic)) * filter.columns();
  return vectors * (static_cast<double>(products * kernels.lanes) / kernels.multiply(arithmetic).macs_per_cycle +
                    (!integer           ? 1.5
                     : slide != nullptr ? 2.5
                                        : 4.0));
}

std::optional<Layer> layer_of(const Planner& planner, const ir::Node& node) {
  if (!node.is("Conv") || !ir::channels_last(node)) return std::nullopt;
  const ir::Call call = planner.call(node);
  const ir::Value& weights = call.value(1);
  const ir::Value& output = call.output();
  // What a Tap can hold.
  constexpr int64_t kMostBytes = int64_t{1} << 29;
  if (call.rank() != 4 || !weights.constant || (call.has(2) && !call.value(2).constant) ||
      element_count(weights.shape, 1, 4) * 4 > kMostBytes || call.shape()[3] > kMostBytes ||
      std::max(weights.shape[1], weights.shape[2]) > std::numeric_limits<std::int16_t>::max())
    return std::nullopt;

  const ir::Window window = ir::window_of(call);
  Layer layer{node.inputs[0],
              call.shape()[0],
              window[0],
              window[1],
              {*weights.constant, node.attributes.integer("group", 1), window[1].dilation > 1}};
  Filter& filter = layer.filter;
  const bool bare = output.dtype == DType::kInt32 && !output.quantization;
  if (call.value(0).dtype == DType::kFloat32 && weights.dtype == DType::kFloat32 && output.dtype == DType::kFloat32) {
    filter.bias = ir::real_bias(call, filter.outputs());
  } else {
    if (!ir::is_8_bit_activation(call.value(0)) || !is_8_bit(weights.dtype) ||
        (output.dtype != DType::kFloat32 && !bare && !ir::is_8_bit_activation(output)))
      return std::nullopt;
    std::optional<ir::IntegerProduct> product = ir::integer_product(call, 0, filter.outputs());
    if (!product) return std::nullopt;
    filter.quantization = weights.quantization;
    filter.product = std::move(*product);
    filter.input_zero_point = call.value(0).quantization.value().zero_point[0];
    if (!sums_fit(planner.kernels(), filter)) return std::nullopt;
    if (bare) {
      std::ranges::fill(filter.product.multiplier, 0.F);
      layer.finish.kind = Finish::Kind::kSums;
    } else if (output.quantization) {
      const IntegerRange range = range_of(output.dtype);
      layer.finish = {.kind = Finish::Kind::kActivations,
                      .zero_point = output.quantization->zero_point[0],
                      .lowest = static_cast<int>(range.lowest),
                      .highest = static_cast<int>(range.highest)};
      filter.rectified = layer.finish.zero_point == layer.finish.lowest;
    }
  }
  const ArithmeticChoice choice = choose_arithmetic(planner.kernels(), filter);
  // Pictures keep their precision, and a few channels would not pay for being converted.
  const bool shortens = planner.machine().uses_bfloats && !filter.quantization && filter.depth() >= 8;
  layer.arithmetic = shortens ? Arithmetic::kBfloats : choice.arithmetic;
  layer.slowdown = choice.slowdown;
  layer.slide = sliding_kernel_for(planner, layer);
  layer.followers = followers_of(planner, node.output(),
                                 layer.finish.kind == Finish::Kind::kSums ? Follow::kInPlace : Follow::kByPixel);
  layer.output_size = static_cast<ptrdiff_t>(size_of(planner.graph()[layer.followers.output].dtype));
  layer.followers.nodes.insert(layer.followers.nodes.begin(), &node);

  return layer;
}

ptrdiff_t pitch_of(Planner& planner, ir::ValueId id) {
  const ir::Value& value = planner.graph()[id];
  return value.rank() < 2 ? static_cast<ptrdiff_t>(value.size_bytes()) : planner.place(id).pitch();
}

}  // namespace tercel::cpu
