// Translating one ONNX node.
#pragma once

#include <string_view>
#include <unordered_map>

#include "formats/importing.h"
#include "graph/graph.h"

namespace tercel::onnx {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;

struct NodeContext {
  ir::Graph& graph;
  std::string_view type;
  int64_t opset;
  // The output of a quantizing operator keeps its quantization here, although to ONNX it is plain integers.
  ValueIds stored_inputs;
  std::size_t output_count;
  // A converter takes out each attribute that it deals with. Any that remains makes the node unsupported.
  ir::Attributes attributes;

  bool has(std::size_t index) const { return index < stored_inputs.size() && stored_inputs[index] != kAbsent; }
  ValueId stored(std::size_t index) const;
  // An input as ONNX means it.
  ValueId input(std::size_t index) const { return as_plain(graph, stored(index)); }
  ValueId optional_input(std::size_t index) const { return has(index) ? input(index) : kAbsent; }
  int rank(std::size_t index = 0) const { return graph[stored(index)].rank(); }
  // The contents of an input that must be known now.
  const Tensor& constant(std::size_t index) const;

  template <class T>
  T take(std::string_view name, T fallback) {
    T value = attributes.get(name, std::move(fallback));
    attributes.erase(name);
    return value;
  }
  int64_t take_integer(std::string_view name, int64_t fallback) { return take(name, fallback); }
  ir::Attributes take_all() { return std::exchange(attributes, {}); }
};

using Converter = ValueIds (*)(NodeContext&);
using Converters = std::unordered_map<std::string_view, Converter>;

// Null for an operator that has none. Outside ONNX's own domain, `type` is "domain.Type".
Converter find_converter(std::string_view type);

// The operator of the same name, with the node's inputs and remaining attributes.
ValueIds convert_directly(NodeContext& node);
// Gemm of these operands. `c` may be absent, and `output` is as for Graph::add.
ValueId add_gemm(NodeContext& node, ValueId a, ValueId b, ValueId c, ValueId output);
ValueId add_softmax(NodeContext& node, std::string_view type, ValueId input, int64_t opset);

// Each is defined in the file of its name.
void add_direct_converters(Converters& converters);
void add_composite_converters(Converters& converters);
void add_quantized_converters(Converters& converters);

}  // namespace tercel::onnx
