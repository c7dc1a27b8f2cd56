// Translating one ONNX node.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "formats/importing.h"
#include "formats/term.h"
#include "graph/graph.h"

namespace tercel::onnx {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;

// What converters leave for later ones, about the values of one graph.
struct Notes {
  // A sequence exists only here, as a list of tensors. In the graph, a constant that holds its length stands for it.
  std::unordered_map<ValueId, ValueIds> sequences;
  // For an integer value, one that equals its cast to float32 and is cheaper to compute.
  std::unordered_map<ValueId, ValueId> as_float;
  // The positions of the first `indexed` nodes, by their outputs.
  std::unordered_map<ValueId, std::size_t> producers;
  std::size_t indexed = 0;
};

struct NodeContext {
  ir::Graph& graph;
  Notes& notes;
  std::string_view type;
  int64_t opset;
  // The output of a quantizing operator keeps its quantization here, although to ONNX it is plain integers.
  ValueIds stored_inputs;
  std::size_t output_count;
  std::size_t outputs_read;  // those after them need not be made
  // A converter takes out each attribute that it deals with. Any that remains makes the node unsupported.
  ir::Attributes attributes;
  // The values that the node's subgraphs read from outside, but for constants.
  ValueIds captured;
  // Imports a subgraph whose own inputs are like `parameters`. The captured values are its further inputs.
  std::function<ir::Graph(std::string_view name, const std::vector<ir::Value>& parameters)> subgraph;

  bool has(std::size_t index) const { return index < stored_inputs.size() && stored_inputs[index] != kAbsent; }
  Term stored(std::size_t index) const;
  // An input as ONNX means it.
  Term input(std::size_t index) const { return term(as_plain(graph, stored(index))); }
  ValueId optional_input(std::size_t index) const { return has(index) ? ValueId{input(index)} : kAbsent; }
  void set_input(std::size_t index, ValueId value);
  int rank(std::size_t index = 0) const { return stored(index).rank(); }
  Term term(ValueId value) const { return {graph, value}; }
  Term integer(int64_t number) const;

  // The contents of a value that is a constant, or a few steps away from constants.
  std::optional<Tensor> contents(ValueId value, int most_steps = 4) const;
  // The contents of an input that must be known now.
  Tensor constant(std::size_t index) const;

  template <class T>
  T take(std::string_view name, T fallback) {
    T value = attributes.get(name, std::move(fallback));
    attributes.erase(name);
    return value;
  }
  int64_t take_integer(std::string_view name, int64_t fallback) { return take(name, fallback); }
  bool take_flag(std::string_view name, bool fallback = false) { return take_integer(name, fallback ? 1 : 0) != 0; }
  int take_axis(int64_t fallback) { return normalize_axis(take_integer("axis", fallback), rank()); }
  int take_choice(std::string_view name, std::initializer_list<std::string_view> choices);
  // A list with a number for each of `count` axes.
  Ints take_list(std::string_view name, std::size_t count, int64_t fallback);
  ir::Attributes take_all() { return std::exchange(attributes, {}); }
  // Newer opsets turned many attributes into inputs.
  void move_to_input(std::string_view name, std::size_t index);
};

using Converter = std::function<ValueIds(NodeContext&)>;
// By type. Outside ONNX's own domain, that is "domain.Type".
using Converters = std::map<std::string_view, Converter>;
const Converters& all_converters();

// Runs a converter, and refuses what it has left of the attributes.
ValueIds convert(const Converter& converter, NodeContext& node);

// Lets a composition work in float32 where the file has float16, so that its constants are not rounded.
Converter in_float32(Converter converter);

// The operator of the same name, with the node's inputs and remaining attributes.
ValueIds convert_directly(NodeContext& node);
// Gemm of these operands. `c` may be absent, and `output` is as for Graph::add.
ValueId add_gemm(NodeContext& node, Term a, Term b, ValueId c, ValueId output);
ValueId add_softmax(NodeContext& node, std::string_view type, Term input, int64_t opset);
// The exact int32 result of a Conv or MatMul of 8-bit integers, less their zero points, which may be absent.
Term add_integer_product(NodeContext& node, std::string_view type, Term x, ValueId x_zero, Term w, ValueId w_zero);
// A cast to float32, by way of Notes::as_float.
Term as_float(const NodeContext& node, Term value);

// Each is defined in the file of its name.
void add_direct_converters(Converters& converters);
void add_arithmetic_converters(Converters& converters);
void add_normalization_converters(Converters& converters);
void add_product_converters(Converters& converters);
void add_attention_converters(Converters& converters);
void add_indexing_converters(Converters& converters);
void add_spatial_converters(Converters& converters);
void add_recurrent_converters(Converters& converters);
void add_control_converters(Converters& converters);
void add_quantized_converters(Converters& converters);

}  // namespace tercel::onnx
