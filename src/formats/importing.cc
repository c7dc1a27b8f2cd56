#include "formats/importing.h"

#include <algorithm>

#include "base/log.h"
#include "base/tensor.h"
#include "graph/operator.h"

namespace tercel {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;

ValueIds import_node(ir::Graph& graph, SourceNode source, const Conversion& convert) {
  if (source.name.empty() && !source.outputs.empty()) source.name = source.outputs.front().name;
  graph.origin = source.name;
  ir::Node opaque{.name = source.name, .inputs = source.inputs, .opaque_type = source.type};
  const std::size_t node_count = graph.nodes.size();
  const auto first_new_value = static_cast<ValueId>(graph.values.size());
  if (!convert) {
    opaque.opaque_reason = "no such operator is implemented";
  } else if (std::ranges::all_of(source.inputs, [&](ValueId id) { return id == kAbsent || graph[id].typed; })) {
    try {
      ValueIds outputs = convert();
      if (outputs.size() < source.outputs.size()) unsupported("output {} is not supported", outputs.size());
      outputs.resize(source.outputs.size());
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        outputs[i] = name_output(graph, outputs[i], first_new_value, source.outputs[i].name);
      }
      return outputs;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) fail(error.kind(), "{}: {}", describe(opaque), error.what());
      opaque.opaque_reason = error.what();
      graph.nodes.resize(node_count);
    }
  }
  for (ir::Value& output : source.outputs) opaque.outputs.push_back(graph.add_value(std::move(output)));
  return graph.add_node(std::move(opaque)).outputs;
}

ValueId name_output(ir::Graph& graph, ValueId value, ValueId first_new_value, const std::string& name) {
  if (value < first_new_value || (!graph[value].name.empty() && graph[value].name != name))
    value = graph.add_alike("Identity", {value});
  graph[value].name = name;
  return value;
}

void add_output(ir::Graph& graph, ValueId value, const ir::Value& declared) {
  const Shape& derived = graph[value].shape;
  if (graph[value].typed && !declared.shape.empty() && !ir::may_be_same(derived, declared.shape)) {
    warn(fmt::format("the file gives output '{}' the shape {}, but its operators give {}, which is used", declared.name,
                     describe(declared.shape), describe(derived)));
  }
  graph.outputs.push_back({declared.name, value});
}

ValueId as_plain(ir::Graph& graph, ValueId value) {
  if (value == kAbsent || !graph[value].quantization) return value;
  return graph[value].constant ? graph.add_constant(*graph[value].constant) : graph.add("Reinterpret", {value});
}

ValueId as_quantized(ir::Graph& graph, ValueId value, const Quantization& quantization) {
  if (graph[value].quantization == quantization) return value;
  if (const auto& constant = graph[value].constant) return graph.add_constant(*constant, quantization);
  return graph.add("Reinterpret", {value}, {},
                   graph.add_value({.dtype = graph[value].dtype, .quantization = quantization}));
}

ValueId add_number_like(ir::Graph& graph, ValueId model, double number) {
  return graph.add_constant(cast(make_scalar(number), graph[model].logical_dtype()));
}

ValueId add_cast(ir::Graph& graph, ValueId value, DType dtype) {
  if (graph[value].logical_dtype() == dtype) return value;
  return graph.add("Cast", {value}, {{"to", std::string(name_of(dtype))}});
}

ValueId add_reduction(ir::Graph& graph, std::string_view type, ValueId value, const Ints& axes) {
  return graph.add(type, {value, graph.add_ints(axes)}, {{"noop_with_empty_axes", 1}});
}

ValueId add_normalization(ir::Graph& graph, ValueId x, const Ints& axes, float epsilon, ValueId scale, ValueId bias) {
  const ValueId normalized = graph.add("Normalize", {x, graph.add_ints(axes)}, {{"epsilon", epsilon}});
  const ValueId scaled = graph.add("Mul", {normalized, scale});
  return bias == kAbsent ? scaled : graph.add("Add", {scaled, bias});
}

ValueId add_l2_normalization(ir::Graph& graph, ValueId x, const Ints& axes, float floor) {
  const ValueId norm = graph.add("Sqrt", {add_reduction(graph, "ReduceSum", graph.add("Mul", {x, x}), axes)});
  return graph.add("Div", {x, graph.add("Max", {norm, add_number_like(graph, x, floor)})});
}

ValueId add_response_normalization(ir::Graph& graph, ValueId x, int axis, int64_t size, float bias, float alpha,
                                   float beta) {
  constexpr int64_t kMaxSize = 255;
  if (size < 1 || size > kMaxSize)
    unsupported("a window of {} channels is not supported, only 1 to {}", size, kMaxSize);
  const ValueId axes = graph.add_ints({axis});
  const ValueId squares =
      graph.add("Pad", {graph.add("Mul", {x, x}), graph.add_ints({(size - 1) / 2, size / 2}), kAbsent, axes});
  ValueId sum = kAbsent;
  for (int64_t start = 0; start < size; ++start) {
    const int64_t end = start + 1 == size ? kMaxElements : start + 1 - size;
    const ValueId part = graph.add("Slice", {squares, graph.add_ints({start}), graph.add_ints({end}), axes});
    sum = start == 0 ? part : graph.add("Add", {sum, part});
  }
  const auto number = [&](float value) { return add_number_like(graph, x, value); };
  const ValueId base = graph.add("Add", {graph.add("Mul", {sum, number(alpha)}), number(bias)});
  return graph.add("Mul", {x, graph.add("Exp", {graph.add("Mul", {graph.add("Log", {base}), number(-beta)})})});
}

}  // namespace tercel
