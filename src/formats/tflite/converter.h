// Translating one TFLite operator.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "formats/tensorflow.h"
#include "formats/tflite/flat.h"

namespace tercel::tflite {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;

// TensorFlow writes a dilated convolution as SPACE_TO_BATCH_ND, a plain convolution and BATCH_TO_SPACE_ND. This says of
// a value between them what the last would make of it.
struct Batched {
  Ints block;
  bool convolved = false;
  std::function<ValueId(ValueId crops)> unbatch;
};

struct NodeContext {
  ir::Graph& graph;
  std::map<ValueId, Batched>& batched;
  const schema::Operator& op;
  ValueIds inputs;
  std::vector<ir::Value> declared_outputs;
  // Adds the operators of one of the file's subgraphs to a graph, given its inputs, and returns its outputs.
  std::function<ValueIds(ir::Graph&, std::size_t index, const ValueIds&)> add_subgraph;

  ValueId input(std::size_t index) const;
  ValueId optional_input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  const Shape& shape(std::size_t index = 0) const { return graph[input(index)].shape; }
  // The contents of an input that must be known now.
  Ints constant_ints(std::size_t index) const;
  int64_t constant_integer(std::size_t index) const;

  // A new value, stored as the file stores that output.
  ValueId output(std::size_t index = 0) const;
  // Adds the node that gives the first output, and then the activation that TFLite fuses into it.
  ValueIds finish(std::string_view type, ValueIds operands, ir::Attributes attributes = {}, int activation = 0) const;
  // Makes `value`, which holds the right numbers, the first output.
  ValueIds finish(ValueId value, int activation = 0) const;
  // The same, for an operator that moves stored integers as they are, whatever the output's scale.
  ValueIds finish_moved(ValueId value) const;
  // Adds a node that gives all outputs.
  ValueIds finish_all(std::string_view type, ValueIds operands, ir::Attributes attributes) const;
};

template <class Options>
const Options& required(const Options* options) {
  if (options == nullptr) invalid_model("its options are missing");
  return *options;
}

// Such as "CONV_2D", or a custom operator's own name.
std::string operator_name(const schema::OperatorCode& code);

using Converter = std::function<ValueIds(const NodeContext&)>;
using Converters = std::map<std::string_view, Converter>;
const Converters& all_converters();

// Each is defined in the file of its name.
void add_layer_converters(Converters& converters);
void add_arithmetic_converters(Converters& converters);
void add_shaping_converters(Converters& converters);
void add_indexing_converters(Converters& converters);
void add_detection_converters(Converters& converters);
void add_mediapipe_converters(Converters& converters);
void add_recurrent_converters(Converters& converters);
void add_control_converters(Converters& converters);

}  // namespace tercel::tflite
