// OpenVINO's two ways to write a quantized value: FakeQuantize, which rounds floats to a grid, and 8-bit integers that
// Convert, Subtract and Multiply turn into floats. Both become quantized values wherever zero is on the grid.
#include <cmath>

#include "formats/openvino/network.h"
#include "graph/quantization.h"

namespace tercel::openvino {
namespace {

using Doubles = std::vector<double>;

// Constants that are broadcast against a value, as a list each, with an entry for each of its channels.
struct ChannelLists {
  Shape shape;  // the value's, with the axes that the constants vary along joined into `axis`
  int axis = 0;
  std::vector<Doubles> lists;

  std::size_t count() const { return lists[0].size(); }
};

// Empty unless all are constants that vary only along neighbouring axes; for an activation, along one.
std::optional<ChannelLists> channel_lists(const ir::Graph& graph, ValueId value, const ValueIds& constants) {
  const Shape& shape = graph[value].shape;
  Shape varying(shape.size(), 1);
  for (const ValueId id : constants) {
    if (!graph[id].constant || graph[id].rank() > rank_of(shape)) return std::nullopt;
    varying = broadcast(varying, graph[id].shape);
  }
  int first = 0;
  int end = rank_of(shape);
  while (first < end && varying[first] == 1) ++first;
  while (first < end && varying[end - 1] == 1) --end;
  if (!std::equal(shape.begin() + first, shape.begin() + end, varying.begin() + first) || element_count(varying) == 0 ||
      (end - first > 1 && !graph[value].constant)) {
    return std::nullopt;
  }
  ChannelLists channels{shape, first};
  if (first < end) {
    channels.shape.erase(channels.shape.begin() + first + 1, channels.shape.begin() + end);
    channels.shape[first] = element_count(varying);
  }
  for (const ValueId id : constants) {
    const Tensor& tensor = *graph[id].constant;
    const Ints strides = broadcast_strides(tensor.shape(), varying, static_cast<int64_t>(size_of(tensor.dtype())));
    channels.lists.push_back(to_vector<double>(copy_of({tensor.data(), tensor.dtype(), varying, strides})));
  }
  return channels;
}

// With one scale, if all channels have the same.
Quantization simplified(Quantization grid) {
  const auto uniform = [](const auto& list) { return std::ranges::count(list, list[0]) == std::ssize(list); };
  return uniform(grid.scale) && uniform(grid.zero_point) ? Quantization{{grid.scale[0]}, {grid.zero_point[0]}} : grid;
}

bool is_usable_scale(double scale) {
  return scale >= std::numeric_limits<float>::min() && scale <= std::numeric_limits<float>::max();
}

// The grid that has `steps` steps from each low to its high, if zero is on it.
std::optional<Quantization> grid_of(const Doubles& lows, const Doubles& highs, int64_t steps, int axis) {
  // Bounds that were saved as float16 move the zero of 255 steps by up to 255 / 4 / 1024.
  constexpr double kZeroTolerance = 0.0625;
  Quantization grid{.axis = axis};
  for (std::size_t c = 0; c < lows.size(); ++c) {
    const double scale = (highs[c] - lows[c]) / static_cast<double>(steps);
    const double zero = std::nearbyint(-lows[c] / scale);
    if (!is_usable_scale(scale) || !(std::abs(zero + lows[c] / scale) <= kZeroTolerance) || zero < 0 || zero > 255) {
      return std::nullopt;
    }
    grid.scale.push_back(static_cast<float>(scale));
    grid.zero_point.push_back(static_cast<std::int32_t>(zero));
  }
  return simplified(grid);
}

// The same grid for int8 in place of uint8, or with any other `shift`.
Quantization shifted(Quantization grid, std::int32_t shift) {
  for (std::int32_t& zero_point : grid.zero_point) zero_point -= shift;
  return grid;
}

// Rounds constant weights now. They are int8 with no zero point where they fit that.
std::optional<ValueId> add_rounded_weights(ir::Graph& graph, const Tensor& weights, ChannelLists ranges,
                                           int64_t steps) {
  std::vector<Doubles>& lists = ranges.lists;
  // A channel of zeros may have an empty range. It borrows that of another.
  std::vector<bool> is_empty;
  for (std::size_t c = 0; c < ranges.count(); ++c) is_empty.push_back(lists[2][c] == 0 && lists[3][c] == 0);
  const std::size_t model = std::ranges::find(is_empty, false) - is_empty.begin();
  for (std::size_t c = 0; c < ranges.count() && model < ranges.count(); ++c) {
    if (is_empty[c]) std::tie(lists[2][c], lists[3][c]) = std::pair(lists[2][model], lists[3][model]);
    if (!is_empty[c] && !(lists[0][c] < lists[1][c])) return std::nullopt;
  }
  const std::optional<Quantization> grid = grid_of(lists[2], lists[3], steps, ranges.axis);
  if (!grid) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(grid->zero_point);
  const bool is_signed = lowest == highest && lowest <= 128 && steps - lowest <= 127;
  const std::int32_t shift = is_signed ? lowest : 0;
  Floats numbers = to_vector<float>(weights);
  const int64_t run = ranges.count() == 1 ? std::ssize(numbers) : dense_strides(ranges.shape)[ranges.axis];
  for (int64_t first = 0; first < std::ssize(numbers); first += run) {
    const int64_t c = first / run % static_cast<int64_t>(ranges.count());
    const auto low = static_cast<float>(lists[0][c]);
    const float extent = static_cast<float>(lists[1][c]) - low;
    const auto top = static_cast<float>(steps);
    const auto zero = static_cast<float>(ir::zero_point_at(*grid, c));
    for (float& number : std::span(numbers).subspan(first, run)) {
      const float level = std::nearbyint(std::clamp((number - low) / extent * top, 0.F, top));
      number = (is_empty[c] ? zero : level) - static_cast<float>(shift);
    }
  }
  return graph.add_constant(cast(make_tensor(numbers, ranges.shape), is_signed ? DType::kInt8 : DType::kUint8),
                            shifted(*grid, shift));
}

// x * factor + offset, where `ranges` takes x from its input range to its output range.
ValueId add_range_mapping(ir::Graph& graph, ValueId x, const ChannelLists& ranges) {
  Floats factors;
  Floats offsets;
  for (std::size_t c = 0; c < ranges.count(); ++c) {
    const double factor = (ranges.lists[3][c] - ranges.lists[2][c]) / (ranges.lists[1][c] - ranges.lists[0][c]);
    factors.push_back(static_cast<float>(factor));
    offsets.push_back(static_cast<float>(ranges.lists[2][c] - ranges.lists[0][c] * factor));
  }
  Shape shape(graph[x].rank() - ranges.axis, 1);
  if (!shape.empty()) shape[0] = std::ssize(factors);
  if (std::ranges::count(factors, 1.F) != std::ssize(factors))
    x = graph.add("Mul", {x, graph.add_constant(make_tensor(factors, shape))});
  if (std::ranges::count(offsets, 0.F) != std::ssize(offsets))
    x = graph.add("Add", {x, graph.add_constant(make_tensor(offsets, shape))});
  return x;
}

ValueId add_rounding(ir::Graph& graph, ValueId x, DType dtype, const Quantization& grid) {
  return graph.add("Quantize", {x}, {}, graph.add_value({.dtype = dtype, .quantization = grid}));
}

// Activations are uint8, unless the output range is that of int8 itself.
std::optional<Rounded> add_rounded_activation(const Layer& layer, const ChannelLists& ranges, int64_t steps) {
  ir::Graph& graph = layer.graph;
  const std::vector<Doubles>& lists = ranges.lists;
  std::optional<Quantization> before = grid_of(lists[0], lists[1], steps, ranges.axis);
  std::optional<Quantization> after = grid_of(lists[2], lists[3], steps, ranges.axis);
  if (!after || !std::ranges::equal(lists[0], lists[1], std::less{})) return std::nullopt;
  const DType dtype = after == Quantization{{1}, {128}} ? DType::kInt8 : DType::kUint8;
  if (dtype == DType::kInt8) {
    after = shifted(*after, 128);
    if (before) before = shifted(*before, 128);
  }
  ValueId x = layer.input(0);
  if (steps < 255) x = graph.add("Min", {x, layer.input(2)});
  const bool same_integers = before && !before->per_axis() && !after->per_axis();
  const ValueId stored = same_integers ? as_quantized(graph, add_rounding(graph, x, dtype, *before), *after)
                                       : add_rounding(graph, add_range_mapping(graph, x, ranges), dtype, *after);
  return Rounded{x, before, stored};
}

// As OpenVINO defines it, for any ranges.
ValueId add_fake_quantization(const Layer& layer, int64_t steps) {
  ir::Graph& graph = layer.graph;
  const auto apply = [&](std::string_view type, ValueId a, ValueId b) { return graph.add(type, {a, b}); };
  const ValueId x = layer.input(0);
  const ValueId low = layer.input(1);
  const ValueId high = layer.input(2);
  const ValueId top = add_number_like(graph, x, static_cast<double>(steps));
  const ValueId level =
      graph.add("Round", {apply("Mul", apply("Div", apply("Sub", x, low), apply("Sub", high, low)), top)});
  const ValueId step = apply("Div", apply("Sub", layer.input(4), layer.input(3)), top);
  const auto is_ordered = [&] {
    const std::optional<ChannelLists> range = channel_lists(graph, x, {low, high});
    return range && std::ranges::equal(range->lists[0], range->lists[1], std::less{});
  };
  const ValueId zero = add_number_like(graph, x, 0);
  const ValueId held =
      is_ordered()
          ? graph.add("Clip", {level, zero, top})
          : graph.add("Where", {apply("LessOrEqual", x, apply("Min", low, high)), zero,
                                graph.add("Where", {apply("Greater", x, apply("Max", low, high)), top, level})});
  return apply("Add", apply("Mul", held, step), layer.input(3));
}

ValueId add_real_numbers(ir::Graph& graph, ValueId stored, const Shape& shape) {
  return graph.add_reshape(graph.add("Dequantize", {stored}), shape);
}

// The inputs are the data, the two ends of its range, and those of the output's.
ValueIds convert_fake_quantize(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const int64_t levels = layer.integer("levels");
  if (levels < 2) invalid_model("it has {} levels", levels);
  const ir::Value& x = graph[layer.input(0)];
  const std::optional<ChannelLists> ranges =
      channel_lists(graph, layer.input(0), {layer.input(1), layer.input(2), layer.input(3), layer.input(4)});
  std::optional<Rounded> rounded;
  if (ranges && levels <= 256 && x.dtype == DType::kFloat32) {
    if (!x.constant) {
      rounded = add_rounded_activation(layer, *ranges, levels - 1);
    } else if (const auto stored = add_rounded_weights(graph, *x.constant, *ranges, levels - 1)) {
      rounded = Rounded{kAbsent, std::nullopt, *stored};
    }
  }
  if (!rounded) return {add_fake_quantization(layer, levels - 1)};
  const ValueId output = add_real_numbers(graph, rounded->stored, x.shape);
  layer.import.rounded.emplace(output, *rounded);
  return {output};
}

ValueIds finish_conversion(const Layer& layer, DType dtype) {
  ir::Graph& graph = layer.graph;
  const ValueId x = layer.input(0);
  if (const auto found = layer.import.rounded.find(x); found != layer.import.rounded.end()) {
    const Rounded rounded = found->second;
    const ir::Value& stored = graph[rounded.stored];
    if (stored.dtype == dtype && stored.quantization == Quantization{{1}, {0}} && stored.shape == graph[x].shape) {
      const ValueId plain = as_plain(graph, rounded.stored);
      layer.import.rounded.emplace(plain, rounded);
      return {plain};
    }
  }
  const std::optional<Tensor>& constant = graph[x].constant;
  const ValueId output = constant ? graph.add_constant(cast(*constant, dtype)) : add_cast(graph, x, dtype);
  if (is_8_bit(graph[x].dtype) && dtype == DType::kFloat32) layer.import.counted.emplace(output, Counted{x});
  return {output};
}

// An Add of a negative constant is written for a Subtract too.
Converter offset(std::string_view type) {
  return [type](const Layer& layer) {
    ValueIds outputs = layer.finish(type, layer.inputs);
    const auto found = layer.import.counted.find(layer.input(0));
    const std::optional<Tensor>& constant = layer.graph[layer.input(1)].constant;
    if (found == layer.import.counted.end() || found->second.zero_point != kAbsent || !constant) return outputs;
    Floats zero_points = to_vector<float>(*constant);
    if (type == "Add") std::ranges::transform(zero_points, zero_points.begin(), std::negate{});
    layer.import.counted.emplace(
        outputs[0],
        Counted{found->second.stored, layer.graph.add_constant(make_tensor(zero_points, constant->shape()))});
    return outputs;
  };
}

bool is_nearly(const Quantization& a, const Quantization& b) {
  return a.zero_point == b.zero_point && a.axis == b.axis &&
         std::ranges::equal(a.scale, b.scale, [](float x, float y) { return std::abs(x - y) <= 1e-5F * y; });
}

// (stored - zero point) * scale, as a quantized value.
std::optional<ValueId> add_scaled_integers(const Layer& layer, const Counted& counted, ValueId scale) {
  ir::Graph& graph = layer.graph;
  const ir::Value& stored = graph[counted.stored];
  const ValueId zero_point = counted.zero_point == kAbsent ? graph.add_scalar(0) : counted.zero_point;
  const std::optional<ChannelLists> channels = channel_lists(graph, counted.stored, {scale, zero_point});
  if (!channels) return std::nullopt;
  const IntegerRange range = range_of(stored.dtype);
  Quantization grid{.axis = channels->axis};
  for (std::size_t c = 0; c < channels->count(); ++c) {
    const double step = channels->lists[0][c];
    const double zero = channels->lists[1][c];
    if (!(stored.constant ? std::isfinite(step) : is_usable_scale(step)) || zero != std::floor(zero) ||
        zero < static_cast<double>(range.lowest) || zero > static_cast<double>(range.highest)) {
      return std::nullopt;
    }
    grid.scale.push_back(static_cast<float>(step));
    grid.zero_point.push_back(static_cast<std::int32_t>(zero));
  }
  grid = simplified(grid);
  if (stored.constant) return graph.add_constant(reshape(*stored.constant, channels->shape), grid);
  const auto found = layer.import.rounded.find(counted.stored);
  if (found != layer.import.rounded.end() && found->second.grid && is_nearly(*found->second.grid, grid)) {
    return add_rounding(graph, found->second.real, stored.dtype, grid);
  }
  if (grid.per_axis()) return std::nullopt;  // such as the normalization of a picture
  return as_quantized(graph, counted.stored, grid);
}

ValueIds convert_multiply(const Layer& layer) {
  for (std::size_t side = 0; side < 2; ++side) {
    const auto found = layer.import.counted.find(layer.input(side));
    if (found == layer.import.counted.end() || layer.graph[layer.input(1 - side)].dtype != DType::kFloat32) continue;
    if (const auto stored = add_scaled_integers(layer, found->second, layer.input(1 - side))) {
      return {add_real_numbers(layer.graph, *stored, layer.shape(side))};
    }
  }
  return layer.finish("Mul", layer.inputs);
}

}  // namespace

void add_quantized_converters(Converters& converters) {
  converters.insert(
      {{"Add", offset("Add")},
       {"Convert", [](const Layer& layer) { return finish_conversion(layer, layer.type("destination_type")); }},
       {"ConvertLike", [](const Layer& layer) { return finish_conversion(layer, layer.graph[layer.input(1)].dtype); }},
       {"FakeQuantize", convert_fake_quantize},
       {"Multiply", convert_multiply},
       {"Subtract", offset("Sub")}});
}

}  // namespace tercel::openvino
