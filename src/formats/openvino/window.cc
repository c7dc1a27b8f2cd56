// OpenVINO's convolutions, pools and resizes.
#include "graph/operators/window.h"
#include "base/tensor.h"
#include "formats/openvino/layer.h"

namespace tercel::openvino {
namespace {

Ints both_pads(const Layer& layer) {
  Ints pads = layer.ints("pads_begin");
  for (const int64_t pad : layer.ints("pads_end")) pads.push_back(pad);
  return pads;
}

ir::Attributes window_attributes(const Layer& layer) {
  const std::string auto_pad = layer.choice("auto_pad", {{"explicit", "NOTSET"},
                                                         {"notset", "NOTSET"},
                                                         {"valid", "VALID"},
                                                         {"same_upper", "SAME_UPPER"},
                                                         {"auto", "SAME_UPPER"},
                                                         {"same_lower", "SAME_LOWER"}});
  ir::Attributes attributes = {{"auto_pad", auto_pad}, {"strides", layer.ints("strides")}};
  if (auto_pad == "NOTSET") attributes.set("pads", both_pads(layer));
  if (layer.has("dilations")) attributes.set("dilations", layer.ints("dilations"));
  return attributes;
}

// Grouped weights have an axis of groups in front, which joins the next.
ValueId weights_of(const Layer& layer, ir::Attributes& attributes) {
  if (!std::string_view(layer.xml.attribute("type").value()).starts_with("Group")) return layer.input(1);
  const Shape& shape = layer.shape(1);
  if (shape.size() < 4) invalid_model("its weights {} have too few axes", describe(shape));
  attributes.set("group", shape[0]);
  Shape joined(shape.begin() + 1, shape.end());
  joined[0] = element_count(shape, 0, 2);
  return layer.graph.add_reshape(layer.input(1), joined);
}

ValueIds convert_convolution(const Layer& layer) {
  ir::Attributes attributes = window_attributes(layer);
  const ValueId weights = weights_of(layer, attributes);
  return layer.finish("Conv", {layer.input(0), weights}, attributes);
}

// Automatic padding counts only with a third input, which gives the output's size.
ValueIds convert_transposed_convolution(const Layer& layer) {
  ir::Attributes attributes = window_attributes(layer);
  const ValueIds operands = {layer.input(0), weights_of(layer, attributes)};
  attributes.set("output_padding", layer.ints("output_padding"));
  const bool same = attributes.get<std::string>("auto_pad").starts_with("SAME");
  if (layer.inputs.size() == 2) {
    if (same) attributes.set("auto_pad", "VALID");
    return layer.finish("ConvTranspose", operands, attributes);
  }
  // Its two automatic modes put the odd pixel on the other side than ONNX's do.
  if (same) attributes.set("auto_pad", layer.text("auto_pad") == "same_lower" ? "SAME_UPPER" : "SAME_LOWER");
  const ValueId usual = layer.graph.add("ConvTranspose", operands, attributes);
  const Shape& shape = layer.graph[usual].shape;
  const Ints wanted = layer.constant_ints(2);
  if (std::ranges::equal(std::span(shape).subspan(2), wanted)) return {usual};  // which can take any size
  if (same) {
    attributes.set("output_shape", wanted);
    return layer.finish("ConvTranspose", operands, attributes);
  }
  if (wanted.size() + 2 != shape.size()) invalid_model("its output's size has {} lengths", wanted.size());
  // With given pads, the far ends are cut or filled with zeros.
  ValueId x = usual;
  for (int axis = 2; axis < rank_of(shape); ++axis) {
    if (shape[axis] == kFreeAxis) unsupported("a given size of output needs a fixed size of input");
    const int64_t change = std::clamp<int64_t>(wanted[axis - 2], 0, kMaxElements) - shape[axis];
    x = layer.graph.add("Pad", {x, layer.graph.add_ints({0, change}), kAbsent, layer.graph.add_ints({axis})});
  }
  return {x};
}

ValueIds convert_deformable_convolution(const Layer& layer) {
  if (!layer.flag("bilinear_interpolation_pad")) unsupported("only bilinear_interpolation_pad is supported");
  ir::Attributes attributes = window_attributes(layer);
  if (!attributes.has("pads")) unsupported("automatic padding is not supported");
  attributes.erase("auto_pad");
  attributes.set("group", layer.integer("group", 1));
  attributes.set("offset_group", layer.integer("deformable_group", 1));
  return layer.finish_as_onnx(
      "DeformConv", {layer.input(0), layer.input(2), layer.input(1), kAbsent, layer.optional_input(3)}, attributes);
}

// Rounding up is padding the far ends by less than a stride, which an average counts like any other padding.
void round_up_by_padding(const ir::Window& window, bool keeps_empty_windows, ir::Attributes& attributes) {
  Ints pads = each(window, &ir::WindowAxis::pad_before);
  for (const ir::WindowAxis& axis : window) {
    const int64_t end = axis.pad_before + axis.input;
    if (keeps_empty_windows && axis.input != kFreeAxis &&
        round_up(end + axis.pad_after - axis.extent(), axis.stride) >= end) {
      unsupported("its last window lies wholly outside its input");
    }
    pads.push_back(std::min(axis.pad_after + axis.stride, axis.extent()) - 1);
  }
  attributes.set("pads", pads);
  attributes.erase("ceil_mode");
}

Converter pool(std::string_view type) {
  return [type](const Layer& layer) {
    ir::Attributes attributes = window_attributes(layer);
    attributes.set("kernel_shape", layer.ints("kernel"));
    if (type == "AveragePool") {
      // With no pads, not even those that rounding up adds are counted.
      const Ints pads = attributes.get("pads", Ints{});
      const bool padded = attributes.get<std::string>("auto_pad").starts_with("SAME") ||
                          std::ranges::count(pads, 0) != std::ssize(pads);
      attributes.set("count_include_pad", padded && !layer.flag("exclude-pad", layer.flag("exclude_pad")) ? 1 : 0);
    }
    const std::string rounding =
        layer.choice("rounding_type", {{"floor", ""}, {"ceil", "up"}, {"ceil_torch", "torch"}});
    if (!rounding.empty() && !attributes.get<std::string>("auto_pad").starts_with("SAME")) {
      attributes.erase("auto_pad");
      attributes.set("ceil_mode", 1);
      const ir::Node node{.op = &ir::operator_named(type), .inputs = {layer.input(0)}, .attributes = attributes};
      round_up_by_padding(window_of(ir::Call(layer.graph, node)), rounding == "up", attributes);
    }
    return layer.finish(type, {layer.input(0)}, attributes);
  };
}

// Pools one axis after another. Output i covers the inputs from floor(i * ratio) up to ceil((i + 1) * ratio).
Converter adaptive_pool(std::string_view reduction, std::string_view window_pool) {
  return [=](const Layer& layer) {
    ir::Graph& graph = layer.graph;
    const Ints sizes = layer.constant_ints(1);
    if (rank_of(sizes) + 2 != layer.rank() || sizes.empty() || std::ranges::min(sizes) < 1) {
      invalid_model("it cannot pool {} to [{}]", describe(layer.shape()), fmt::join(sizes, ", "));
    }
    Ints axes = identity_permutation(layer.rank());
    axes.erase(axes.begin(), axes.begin() + 2);
    ValueId x = layer.input(0);
    if (std::ranges::max(sizes) == 1) return ValueIds{add_reduction(graph, reduction, x, axes)};
    for (const int64_t axis : axes) {
      const int64_t length = layer.shape()[axis];
      const int64_t size = sizes[axis - 2];
      if (length == kFreeAxis || size > kMaxUnrolled) {
        unsupported("axis {} must have a fixed length, and be pooled to at most {}", axis, kMaxUnrolled);
      }
      if (length % size == 0) {
        Ints window(sizes.size(), 1);
        window[axis - 2] = length / size;
        x = graph.add(window_pool, {x}, {{"kernel_shape", window}, {"strides", window}});
        continue;
      }
      ValueIds parts;
      for (int64_t i = 0; i < size; ++i) {
        const ValueId part = add_slice(graph, x, axis, i * length / size, divide_up((i + 1) * length, size));
        parts.push_back(add_reduction(graph, reduction, part, {axis}));
      }
      x = graph.add("Concat", parts, {{"axis", axis}});
    }
    return ValueIds{x};
  };
}

// Version 1 has the inputs (data, sizes), 4 has (data, sizes, scales, axes), and 11 (data, sizes or scales, axes).
ValueIds convert_interpolate(const Layer& layer) {
  ir::Graph& graph = layer.graph;
  const bool first = layer.opset < 4;
  const std::string mode = layer.choice("mode", {{"nearest", "nearest"},
                                                 {"linear", "linear"},
                                                 {"linear_onnx", "linear"},
                                                 {"cubic", "cubic"},
                                                 {"bilinear_pillow", "linear"},
                                                 {"bicubic_pillow", "cubic"}});
  ir::Attributes attributes = {{"mode", mode}, {"cubic_coeff_a", layer.number("cube_coeff", -0.75F)}};
  const bool pillow = layer.text("mode", "").ends_with("pillow");
  if (pillow || (layer.flag("antialias") && layer.text("mode", "") == "linear")) {
    attributes.set("antialias", 1);
    attributes.set("exclude_outside", 1);
  }
  std::string transform = layer.text("coordinate_transformation_mode", "half_pixel");
  if (first) transform = layer.flag("align_corners", true) ? "align_corners" : "asymmetric";
  attributes.set("coordinate_transformation_mode", pillow ? "half_pixel" : transform);
  const std::size_t axes_input = layer.opset < 11 ? 3 : 2;
  if (first) attributes.set("axes", layer.ints("axes"));
  if (layer.inputs.size() > axes_input) attributes.set("axes", layer.constant_ints(axes_input));

  ValueIds operands = {layer.input(0), kAbsent, kAbsent, layer.input(1)};
  if (layer.choice("shape_calculation_mode", {{"sizes", "sizes"}, {"scales", ""}}).empty()) {
    operands = {layer.input(0), kAbsent, layer.input(axes_input - 1)};
  }
  if (const Ints pads = both_pads(layer); std::ranges::count(pads, 0) != std::ssize(pads)) {
    if (rank_of(pads) != 2 * layer.rank()) unsupported("it must have pads for every axis, or none");
    operands[0] = graph.add("Pad", {operands[0], graph.add_ints(pads)});
  }
  const std::string rounding = layer.text("nearest_mode", first ? "simple" : "round_prefer_floor");
  attributes.set("nearest_mode", rounding == "simple" ? "floor" : rounding);
  const ValueId resized = graph.add("Resize", operands, attributes);
  if (rounding != "simple" || mode != "nearest") return {resized};
  // "simple" rounds up where it shrinks, and down where it enlarges.
  const auto never = [&](auto compare) {
    return std::ranges::equal(graph[resized].shape, graph[operands[0]].shape, compare);
  };
  if (never([](int64_t after, int64_t before) { return after >= before || after == kFreeAxis; })) return {resized};
  if (!never(std::less_equal{})) unsupported("it must not both shrink and enlarge");
  attributes.set("nearest_mode", "ceil");
  return layer.finish("Resize", operands, attributes);
}

ValueIds convert_grid_sample(const Layer& layer) {
  return layer.finish_as_onnx(
      "GridSample", layer.inputs,
      {{"align_corners", layer.flag("align_corners") ? 1 : 0},
       {"mode", layer.choice("mode", {{"bilinear", "linear"}, {"bicubic", "cubic"}, {"nearest", "nearest"}})},
       {"padding_mode", layer.text("padding_mode", "zeros")}});
}

}  // namespace

void add_window_converters(Converters& converters) {
  converters.insert({{"AdaptiveAvgPool", adaptive_pool("ReduceMean", "AveragePool")},
                     {"AdaptiveMaxPool", adaptive_pool("ReduceMax", "MaxPool")},
                     {"AvgPool", pool("AveragePool")},
                     {"Convolution", convert_convolution},
                     {"ConvolutionBackpropData", convert_transposed_convolution},
                     {"DeformableConvolution", convert_deformable_convolution},
                     {"GridSample", convert_grid_sample},
                     {"GroupConvolution", convert_convolution},
                     {"GroupConvolutionBackpropData", convert_transposed_convolution},
                     {"Interpolate", convert_interpolate},
                     {"MaxPool", pool("MaxPool")}});
}

}  // namespace tercel::openvino
