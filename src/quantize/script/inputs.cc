// The commands that put work before a model.
#include <cmath>

#include "base/tensor.h"
#include "graph/ports.h"
#include "quantize/script/commands.h"

namespace tercel::quantizer {
namespace {

using ir::ValueId;

// A new input in place of an old one. Between them, work is done on real numbers with their channels last.
class Preamble {
 public:
  Preamble(const Context& context, std::size_t position)
      : graph_(context.graph), position_(position), old_(describe_ports(graph_, graph_.inputs)[position]) {
    const int rank = rank_of(old_.shape);
    if (!is_float(old_.dtype) && (old_.quantization || !is_8_bit(old_.dtype))) {
      invalid_argument("input '{}' is {}, but this needs real numbers or pixels; give the float model", old_.name,
                       describe(old_.dtype, old_.shape));
    }
    const auto like_colors = [&](int axis) { return old_.shape[axis] == 1 || old_.shape[axis] == 3; };
    const bool first = old_.layout.empty() ? rank == 4 && like_colors(1) && !like_colors(3) : old_.layout == "NCHW";
    to_last_ = first ? channels_last_permutation(rank) : identity_permutation(rank);
  }

  const TensorInfo& old() const { return old_; }
  // That of the old input.
  Shape shape() const { return permute(old_.shape, to_last_); }
  // Refuses an input that is no picture, and returns its shape.
  Shape picture_shape(std::optional<int64_t> channels = {}) const {
    if (old_.shape.size() != 4 || shape()[3] != channels.value_or(shape()[3])) {
      invalid_argument("input '{}' is {}, but this needs a picture{}", old_.name, describe(old_.dtype, old_.shape),
                       channels ? fmt::format(" of {} channels", *channels) : "");
    }
    return shape();
  }

  // Puts `work(new input)` in front. With `as_frame`, the new input's axes are as given, whatever the model's layout.
  void insert(const Shape& shape, bool as_frame, const std::function<ValueId(ValueId)>& work) {
    const Ints order = as_frame ? identity_permutation(rank_of(shape)) : to_last_;
    std::deque<ir::Node> nodes = std::exchange(graph_.nodes, {});
    ir::Port& port = graph_.inputs[position_];
    const ValueId inner = std::exchange(
        port.value,
        graph_.add_value(
            {.name = port.name, .typed = true, .dtype = old_.dtype, .shape = permute(shape, inverse(order))}));
    ValueId value = graph_.add_transpose(port.value, order);
    if (old_.dtype != DType::kFloat32) value = graph_.add("Cast", {value}, {{"to", "float32"}});
    value = graph_.add_transpose(work(value), inverse(to_last_));
    if (!is_float(old_.dtype)) value = graph_.add("Round", {value});
    if (old_.dtype != DType::kFloat32) graph_.add("Cast", {value}, {{"to", std::string(name_of(old_.dtype))}});
    graph_.nodes.back().outputs = {inner};
    graph_[inner].name = graph_.origin;
    std::ranges::move(nodes, std::back_inserter(graph_.nodes));
  }

 private:
  ir::Graph& graph_;
  std::size_t position_;
  TensorInfo old_;
  Ints to_last_;
};

// The position of the port that a layer is, if it is one.
std::optional<std::size_t> port_of(const std::vector<ir::Port>& ports, const Layer& layer) {
  const auto found = std::ranges::find(ports, layer.values.back(), &ir::Port::value);
  return found != ports.end() ? std::optional<std::size_t>(found - ports.begin()) : std::nullopt;
}

// Those that `term` names, or else all.
std::vector<std::size_t> inputs_named(const Context& context, const Term* term) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < context.graph.inputs.size() && term == nullptr; ++i) positions.push_back(i);
  for (const Layer& layer : term != nullptr ? find_layers(context, *term) : std::vector<Layer>()) {
    const std::optional<std::size_t> position = port_of(context.graph.inputs, layer);
    if (!position) script_error(context.script, term->text, "this is no input of the model; give input_layer1, say");
    positions.push_back(*position);
  }
  return positions;
}

bool is_color_order(std::string_view format) { return format == "rgb" || format == "bgr"; }
bool is_plain(const Preprocess& own) { return own.mean == Preprocess().mean && own.std == Preprocess().std; }

void make_plain(Preprocess& preprocess) {
  preprocess.mean = Preprocess().mean;
  preprocess.std = Preprocess().std;
}

void swap_colors(Preprocess& preprocess) {
  preprocess.color = preprocess.color == Color::kRgb ? Color::kBgr : Color::kRgb;
  std::ranges::reverse(preprocess.mean);
  std::ranges::reverse(preprocess.std);
}

// From now on the model scales its pixels itself, which nobody else may do too.
void take_over_scaling(const Context& context, const std::vector<float>& mean, const std::vector<float>& deviation) {
  for (std::optional<Preprocess>* stated : {&context.graph.preprocess, &context.state.preprocess}) {
    if (!*stated || is_plain(**stated)) continue;
    for (std::size_t c = 0; c < 3; ++c) {
      const auto agrees = [&](float own, const std::vector<float>& numbers) {
        return std::abs(own - numbers[c % numbers.size()]) <= 0.005F * (std::abs(own) + 1);
      };
      if (agrees((*stated)->mean[c], mean) && agrees((*stated)->std[c], deviation)) continue;
      invalid_argument("this conflicts with the preprocessing {} ({}); keep only one of the two",
                       stated == &context.state.preprocess ? "given" : "that the model states", describe(**stated));
    }
    make_plain(**stated);
  }
}

ValueId add_slice(ir::Graph& graph, ValueId value, int64_t axis, int64_t first, int64_t end, int64_t step = 1) {
  return graph.add(
      "Slice", {value, graph.add_ints({first}), graph.add_ints({end}), graph.add_ints({axis}), graph.add_ints({step})});
}

ValueId add_resize(ir::Graph& graph, ValueId value, const Ints& axes, const Ints& sizes, ir::Attributes attributes) {
  attributes.set("axes", axes);
  return graph.add("Resize", {value, ir::kAbsent, ir::kAbsent, graph.add_ints(sizes)}, std::move(attributes));
}

// Y, U and V for each pixel, from a frame in `format` as OpenCV shapes it.
ValueId add_unpacking(ir::Graph& graph, ValueId frame, std::string_view format, int64_t height, int64_t width) {
  const auto shaped = [&](ValueId value, const Ints& shape) {
    return graph.add("Reshape", {value, graph.add_ints(shape)});
  };
  ValueId luma = ir::kAbsent;
  ValueId chroma = ir::kAbsent;
  if (format == "yuy2") {
    luma = add_slice(graph, frame, 3, 0, 1);
    chroma = shaped(add_slice(graph, frame, 3, 1, 2), {0, height, width / 2, 2});
  } else {
    luma = shaped(add_slice(graph, frame, 1, 0, height), {0, height, width, 1});
    chroma = add_slice(graph, frame, 1, height, height / 2 * 3);
    chroma = format == "i420" ? graph.add_transpose(shaped(chroma, {0, 2, height / 2, width / 2}), {0, 2, 3, 1})
                              : shaped(chroma, {0, height / 2, width / 2, 2});
    if (format == "nv21") chroma = add_slice(graph, chroma, 3, 1, -3, -1);
  }
  return graph.add("Concat", {luma, add_resize(graph, chroma, {1, 2}, {height, width}, {})}, {{"axis", 3}});
}

// BT.601, with luma from 16 to 235.
ValueId add_yuv_to_rgb(ir::Graph& graph, ValueId yuv) {
  const std::array<std::vector<float>, 3> shares = {
      {{1.164F, 1.164F, 1.164F}, {0, -0.392F, 2.017F}, {1.596F, -0.813F, 0}}};
  const ValueId centred = graph.add("Sub", {yuv, graph.add_constant(make_tensor<float>({16, 128, 128}))});
  ValueId rgb = ir::kAbsent;
  for (int c = 0; c < 3; ++c) {
    const ValueId part =
        graph.add("Mul", {add_slice(graph, centred, 3, c, c + 1), graph.add_constant(make_tensor(shares[c]))});
    rgb = c == 0 ? part : graph.add("Add", {rgb, part});
  }
  return graph.add("Clip", {rgb, graph.add_scalar(0), graph.add_scalar(255)});
}

void convert_input(const Context& context, std::size_t position, std::string_view from, std::string_view to) {
  ir::Graph& graph = context.graph;
  Preamble preamble(context, position);
  const Shape picture = preamble.picture_shape(3);
  Shape shape = picture;
  const bool packed = from == "yuy2" || from == "nv12" || from == "nv21" || from == "i420";
  if (packed && (shape[1] < 0 || shape[2] < 0 || shape[2] % 2 != 0 || (from != "yuy2" && shape[1] % 2 != 0)))
    invalid_argument("{} needs a fixed, even size, but the input is {}", from, describe(preamble.old().shape));
  if (packed)
    shape = from == "yuy2" ? Shape{shape[0], shape[1], shape[2], 2} : Shape{shape[0], shape[1] / 2 * 3, shape[2]};
  if (from == "tf_rgbx") shape[3] = 4;
  const bool from_yuv = packed || from == "yuv";
  preamble.insert(shape, packed || from == "tf_rgbx", [&](ValueId value) {
    if (packed) value = add_unpacking(graph, value, from, picture[1], picture[2]);
    if (from_yuv && to != "hailo_yuv") value = add_yuv_to_rgb(graph, value);
    if (from == "tf_rgbx") value = add_slice(graph, value, 3, 0, 3);
    return from == "bgr" || to == "bgr" ? add_slice(graph, value, 3, 2, -4, -1) : value;
  });
  if (position > 0) return;
  std::optional<Preprocess>& stated = graph.preprocess;
  if (!stated) return;
  if (is_color_order(from)) return swap_colors(*stated);
  if (!is_plain(*stated))
    invalid_argument("the model takes scaled pixels ({}); write its normalization above this line", describe(*stated));
  stated.reset();
}

}  // namespace

void state_preprocess(ScriptState& state) {
  std::optional<Preprocess>& stated = state.graph.preprocess;
  if (!std::ranges::all_of(state.formats, is_color_order)) {
    stated.reset();
  } else if (state.takes_pixels && state.graph[state.graph.inputs[0].value].rank() > 2) {
    stated = state.preprocess.value_or(stated.value_or(Preprocess()));
    make_plain(*stated);
    if (!state.preprocess) stated->color = color_named(state.formats.empty() ? "rgb" : state.formats.back());
  } else if (stated && state.formats.size() % 2 == 1) {
    swap_colors(*stated);
  }
}

void normalization(const Context& context) {
  const Arguments arguments = context.arguments({"mean", "std", "layer"});
  const std::vector<float> mean = arguments.numbers(arguments.get("mean"));
  const std::vector<float> deviation = arguments.numbers(arguments.get("std"));
  if (std::ranges::count(deviation, 0.F) > 0) arguments.refuse(arguments.get("std").text, "std must not be 0");
  ir::Graph& graph = context.graph;
  for (const std::size_t position : inputs_named(context, arguments.find("layer"))) {
    Preamble preamble(context, position);
    const Shape shape = preamble.shape();
    if (!is_float(preamble.old().dtype) || shape.empty())
      invalid_argument("input '{}' is {}, and cannot hold normalized pixels", preamble.old().name,
                       describe(preamble.old().dtype, shape));
    for (const auto& [name, count] : {std::pair("mean", std::ssize(mean)), {"std", std::ssize(deviation)}}) {
      if (count == 1 || (count == shape.back() && count > 0)) continue;
      arguments.refuse(arguments.get(name).text, "{} has {} numbers, but input '{}' has {} channel(s)", name, count,
                       preamble.old().name, shape.back());
    }
    preamble.insert(shape, false, [&](ValueId pixels) {
      const ValueId centred = graph.add("Sub", {pixels, graph.add_constant(make_tensor(mean))});
      return graph.add("Div", {centred, graph.add_constant(make_tensor(deviation))});
    });
    if (position == 0) {
      take_over_scaling(context, mean, deviation);
      context.state.takes_pixels = true;
    }
  }
}

void input_conversion(const Context& context) {
  const Words conversions = {"bgr_to_rgb",          "rgb_to_bgr",        "yuv_to_rgb",        "yuv_to_bgr",
                             "yuy2_to_rgb",         "yuy2_to_bgr",       "nv12_to_rgb",       "nv12_to_bgr",
                             "nv21_to_rgb",         "nv21_to_bgr",       "i420_to_rgb",       "i420_to_bgr",
                             "yuy2_to_hailo_yuv",   "nv12_to_hailo_yuv", "nv21_to_hailo_yuv", "i420_to_hailo_yuv",
                             "tf_rgbx_to_hailo_rgb"};
  const Arguments arguments = context.arguments(
      context.unnamed_arguments() > 1 ? Words{"layer", "conversion"} : Words{"conversion"}, {"emulator_support"});
  const std::string_view conversion =
      conversions[arguments.choice(arguments.get("conversion"), conversions, "conversion")];
  const std::size_t middle = conversion.find("_to_");
  const std::string_view from = conversion.substr(0, middle);
  for (const std::size_t position : inputs_named(context, arguments.find("layer"))) {
    convert_input(context, position, from, conversion.substr(middle + 4));
    if (position == 0) context.state.formats.push_back(from);
  }
}

void resize(const Context& context) {
  const Arguments arguments = context.arguments({"layer"}, {"resize_shapes", "resize_method", "pixels_mode", "engine"});
  const Term& shapes = arguments.get("resize_shapes");
  if (shapes.items.size() != 2) arguments.refuse(shapes.text, "expected [height, width]");
  const Ints size = {arguments.integer(shapes.items[0], 1, 1 << 16), arguments.integer(shapes.items[1], 1, 1 << 16)};
  const std::array transformations = {"half_pixel", "align_corners", "asymmetric"};
  const ir::Attributes attributes = {
      {"mode", arguments.choice("resize_method", {"bilinear", "nearest_neighbor"}, 0) == 0 ? "linear" : "nearest"},
      {"coordinate_transformation_mode",
       transformations.at(arguments.choice("pixels_mode", {"half_pixels", "align_corners", "disabled"}, 0))}};
  ir::Graph& graph = context.graph;
  const Term* named = arguments.find("layer");
  for (const Layer& layer : named != nullptr ? find_layers(context, *named) : std::vector<Layer>()) {
    const std::optional<std::size_t> position = port_of(graph.outputs, layer);
    if (!position) continue;
    const TensorInfo output = describe_ports(graph, graph.outputs)[*position];
    if (output.layout.empty()) arguments.refuse(named->text, "output '{}' is no picture", output.name);
    const Ints axes = output.layout == "NCHW" ? Ints{2, 3} : Ints{1, 2};
    replace_output(graph, layer.values.back(), add_resize(graph, layer.values.back(), axes, size, attributes));
    named = nullptr;
  }
  if (named != arguments.find("layer")) return;
  for (const std::size_t position : inputs_named(context, named)) {
    Preamble preamble(context, position);
    const Shape own = preamble.picture_shape();
    if (own[1] < 0 || own[2] < 0) invalid_argument("the input has no size to resize to; give it a shape first");
    preamble.insert({own[0], size[0], size[1], own[3]}, false,
                    [&](ValueId value) { return add_resize(graph, value, {1, 2}, {own[1], own[2]}, attributes); });
    if (position == 0 && graph.preprocess) graph.preprocess->size.reset();
  }
}

}  // namespace tercel::quantizer
