// Changing the type and layout in which an input is given, or an output comes.
#include <algorithm>

#include "graph/edits.h"
#include "graph/inference.h"
#include "graph/operator.h"
#include "graph/ports.h"

namespace tercel::ir {
namespace {

// The axis that holds the channels, as the model's operators show it, or else as the lengths suggest.
std::optional<int> channel_axis(const TensorInfo& port) {
  if (!port.layout.empty()) return port.layout == "NCHW" ? 1 : 3;
  if (port.shape.size() != 4) return std::nullopt;
  const auto like_colors = [&](int axis) { return port.shape[axis] == 1 || port.shape[axis] == 3; };
  if (like_colors(1) == like_colors(3)) return std::nullopt;
  return like_colors(1) ? 1 : 3;
}

// Takes the port's own layout to `layout`.
Ints permutation_to(const TensorInfo& port, const std::string& layout) {
  if (layout.empty()) return identity_permutation(rank_of(port.shape));
  if (layout != "NHWC" && layout != "NCHW") invalid_argument("there is no layout '{}'; give NHWC or NCHW", layout);
  const std::optional<int> axis = channel_axis(port);
  if (!axis) {
    invalid_argument("nothing shows which axis of '{}', {}, holds the channels; add a Transpose node instead",
                     port.name, describe(port.dtype, port.shape));
  }
  if ((*axis == 3) == (layout == "NHWC")) return identity_permutation(4);
  return *axis == 1 ? channels_last_permutation(4) : inverse(channels_last_permutation(4));
}

// How `dtype` stores the same real numbers as the quantized `value`, if it can.
std::optional<Quantization> quantization_as(const Value& value, DType dtype) {
  if (!value.quantization || value.quantization->per_axis() || !is_integer(dtype) ||
      size_of(dtype) != size_of(value.dtype)) {
    return value.dtype == dtype ? value.quantization : std::nullopt;
  }
  Quantization shifted = *value.quantization;
  shifted.zero_point[0] += static_cast<std::int32_t>(range_of(dtype).lowest - range_of(value.dtype).lowest);
  return shifted;
}

// The quantized value that an input is, or that all its readers make of it. Some may take it with more bits than
// `dtype`.
const Value* quantized_form_of_input(const Graph& graph, ValueId input, DType dtype) {
  if (graph[input].quantization) return &graph[input];
  const Value* form = nullptr;
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, input) == 0 || node.is("Shape")) continue;
    if (!node.is("Quantize")) return nullptr;
    if (size_of(graph[node.output()].dtype) != size_of(dtype)) continue;
    if (form != nullptr && !same_storage(*form, graph[node.output()])) return nullptr;
    form = &graph[node.output()];
  }
  return form;
}

// The quantized value that an output is, or is dequantized from, or else the last that is made from it.
std::optional<ValueId> quantized_form_of_output(const Graph& graph, ValueId output) {
  ValueId source = output;
  std::optional<ValueId> rounded;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend() && !graph[source].quantization; ++node) {
    if (!rounded && node->is("Quantize") && node->inputs[0] == output) rounded = node->output();
    if ((node->is("Identity") || node->is("Dequantize")) && node->output() == source) source = node->inputs[0];
  }
  return graph[source].quantization ? source : rounded;
}

// `value` as `dtype`, with `quantization` or without.
ValueId add_conversion(Graph& graph, ValueId value, DType dtype, const std::optional<Quantization>& quantization) {
  if (graph[value].dtype == dtype && graph[value].quantization == quantization) return value;
  if (graph[value].quantization && !quantization) value = graph.add("Dequantize", {value});
  const DType plain = quantization ? DType::kFloat32 : dtype;
  if (graph[value].logical_dtype() != plain) value = graph.add("Cast", {value}, {{"to", std::string(name_of(plain))}});
  if (!quantization) return value;
  return graph.add("Quantize", {value}, {}, graph.add_value({.dtype = dtype, .quantization = quantization}));
}

bool changes_pixels(const Preprocess& preprocess) {
  return preprocess.mean != Preprocess().mean || preprocess.std != Preprocess().std;
}

// (pixels - mean) / std, for pixels in the layout of `port`.
ValueId add_pixel_scaling(Graph& graph, ValueId pixels, const TensorInfo& port, const Preprocess& preprocess) {
  const auto add_numbers = [&](const std::array<float, 3>& numbers) {
    const std::optional<int> axis = channel_axis(port);
    if (std::ranges::count(numbers, numbers[0]) == 3 || (axis && port.shape[*axis] == 1)) {
      return graph.add_scalar(numbers[0]);
    }
    if (!axis || port.shape[*axis] != 3) {
      invalid_argument("mean and std have three entries, but '{}' is {}, which does not have three channels", port.name,
                       describe(port.dtype, port.shape));
    }
    Shape shape(4, 1);
    shape[*axis] = 3;
    return graph.add_constant(make_tensor(std::vector(numbers.begin(), numbers.end()), shape));
  };
  const ValueId real = add_conversion(graph, pixels, DType::kFloat32, std::nullopt);
  return graph.add("Div", {graph.add("Sub", {real, add_numbers(preprocess.mean)}), add_numbers(preprocess.std)});
}

void check_numbers(const Preprocess& preprocess) {
  const auto is_finite = [](float number) { return std::isfinite(number); };
  if (!std::ranges::all_of(preprocess.mean, is_finite) || !std::ranges::all_of(preprocess.std, is_finite) ||
      std::ranges::count(preprocess.std, 0.F) > 0) {
    invalid_argument("mean and std must be finite, and std must not be 0");
  }
}

// Gives the port's name to `value`, which takes the place of the port's own.
void hand_over(Graph& graph, Port& port, ValueId value) {
  if (graph[port.value].name == port.name) graph[port.value].name += "/inner";
  if (graph[value].name.empty()) graph[value].name = port.name;
  port.value = value;
}

}  // namespace

void set_input(Graph& graph, const std::string& name, const InputOptions& options) {
  const std::size_t position = find_port(graph.inputs, name, "input");
  const TensorInfo old = describe_ports(graph, graph.inputs)[position];
  const ValueId inner = graph.inputs[position].value;
  const DType dtype = options.dtype.value_or(old.dtype);
  const Ints permutation = permutation_to(old, options.layout);
  if (options.preprocess) check_numbers(*options.preprocess);

  // Such an input takes pixels as they are, which a calibrated grid does only roughly.
  const bool takes_pixels = position == 0 && graph.preprocess && is_float(old.dtype) && dtype == DType::kUint8 &&
                            (options.layout.empty() ? old.layout : options.layout) == "NHWC";
  const Value* quantized = takes_pixels ? nullptr : quantized_form_of_input(graph, inner, dtype);
  std::optional<Quantization> quantization = dtype == old.dtype ? old.quantization : std::nullopt;
  if (dtype != old.dtype && !options.preprocess && quantized != nullptr)
    quantization = quantization_as(*quantized, dtype);
  // The graph holds the convention of its first input only.
  std::optional<Preprocess> preprocess = options.preprocess || position > 0 ? options.preprocess : graph.preprocess;
  // Integers cannot hold scaled pixels, so then the model scales them itself.
  const bool scales = preprocess && changes_pixels(*preprocess) && !is_float(dtype) && !quantization &&
                      (options.preprocess || dtype != old.dtype);
  if (scales && !is_float(old.dtype) && !old.quantization) {
    invalid_argument("input '{}' is {}, and cannot hold pixels that mean and std have scaled; leave those out", name,
                     name_of(old.dtype));
  }
  if (options.preprocess && position > 0 && !scales) {
    unsupported("only the first input can keep a preprocess, and '{}' is input {}", name, position);
  }

  std::deque<Node> nodes = std::exchange(graph.nodes, {});
  graph.origin = old.name;
  if (quantization && quantization->per_axis()) {
    quantization->axis = static_cast<int>(inverse(permutation)[quantization->axis]);
  }
  const ValueId outer = graph.add_value(
      {.typed = true, .dtype = dtype, .shape = permute(old.shape, permutation), .quantization = quantization});
  ValueId value = graph.add_transpose(outer, inverse(permutation));
  if (scales) {
    value = add_pixel_scaling(graph, value, old, *preprocess);
    preprocess->mean = Preprocess().mean;
    preprocess->std = Preprocess().std;
  }
  if (add_conversion(graph, value, old.dtype, old.quantization) != outer) {
    graph.nodes.back().outputs = {inner};
    hand_over(graph, graph.inputs[position], outer);
  }
  std::ranges::move(nodes, std::back_inserter(graph.nodes));
  if (position == 0) graph.preprocess = preprocess;
}

void set_output(Graph& graph, const std::string& name, const OutputOptions& options) {
  const std::size_t position = find_port(graph.outputs, name, "output");
  const TensorInfo old = describe_ports(graph, graph.outputs)[position];
  Port& port = graph.outputs[position];
  if (!graph[port.value].typed) unsupported("an unsupported operator hides the type of output '{}'", name);
  const DType dtype = options.dtype.value_or(old.dtype);
  graph.origin = old.name;
  ValueId value = port.value;
  if (dtype != old.dtype) {
    std::optional<Quantization> quantization;
    if (!is_float(dtype) && (is_float(old.dtype) || old.quantization)) {
      value = quantized_form_of_output(graph, value).value_or(value);
      quantization = quantization_as(graph[value], dtype);
      if (!quantization) {
        invalid_argument(
            "output '{}' holds real numbers that the model has no {} form of; add a Cast or QuantizeLinear "
            "node to make one",
            name, name_of(dtype));
      }
    }
    value = add_conversion(graph, value, dtype, quantization);
  }
  value = graph.add_transpose(value, permutation_to(old, options.layout));
  if (value != port.value) hand_over(graph, port, value);
}

}  // namespace tercel::ir
