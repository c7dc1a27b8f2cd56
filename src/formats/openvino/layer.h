// Translating one layer of an OpenVINO IR file.
//
// Inside the graph, the file's float16 is float32 and its int32 is int64. Only inputs and outputs keep those types.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "formats/tensorflow.h"
#include "formats/widening.h"

namespace tercel::openvino {

using ir::kAbsent;
using ir::ValueId;
using ir::ValueIds;
using Floats = std::vector<float>;

struct Import;

// The attributes of one XML element. Each is refused if it cannot be read, or is missing and has no fallback.
class Settings {
 public:
  explicit Settings(pugi::xml_node element) : element_(element) {}

  bool has(const char* name) const { return !element_.attribute(name).empty(); }
  std::string text(const char* name, const char* fallback = nullptr) const;  // in lower case
  int64_t integer(const char* name, std::optional<int64_t> fallback = {}) const;
  float number(const char* name, std::optional<float> fallback = {}) const;
  bool flag(const char* name, bool fallback = false) const;
  // A missing list is empty.
  Ints ints(const char* name) const;
  Floats floats(const char* name) const;
  // What the text stands for. The first is the default, and any other text is unsupported.
  std::string choice(const char* name,
                     std::initializer_list<std::pair<std::string_view, std::string_view>> choices) const;

 private:
  pugi::xml_node element_;
};

// The items between commas, without the spaces around them. "\," is a comma inside an item.
std::vector<std::string> split_list(std::string_view text);
// A length in a shape, which may be "?", -1 or a range such as "1..8".
int64_t parse_length(std::string_view text);
// By either spelling, such as "f16" or "FP16".
std::optional<DType> find_type(std::string name);
inline DType working_type(DType dtype) { return dtype == DType::kFloat16 ? DType::kFloat32 : widened_integer(dtype); }

struct Layer : Settings {
  Import& import;
  ir::Graph& graph;
  pugi::xml_node xml;
  int64_t opset;
  ValueIds inputs;

  ValueId input(std::size_t index) const;
  ValueId optional_input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  const Shape& shape(std::size_t index = 0) const { return graph[input(index)].shape; }
  int rank(std::size_t index = 0) const { return rank_of(shape(index)); }
  int64_t output_count() const { return std::ranges::distance(xml.child("output").children("port")); }
  // The contents of an input that must be known now.
  Ints constant_ints(std::size_t index) const;
  int64_t constant_integer(std::size_t index) const;
  float constant_number(std::size_t index) const;
  // The working type for an attribute that names a type.
  DType type(const char* name, const char* fallback = nullptr) const;

  // The one output of a new node.
  ValueIds finish(std::string_view type, ValueIds operands, ir::Attributes attributes = {}) const {
    return {graph.add(type, std::move(operands), std::move(attributes))};
  }
  // The same for any operator of ONNX, composed as its importer does.
  ValueIds finish_as_onnx(std::string_view type, const ValueIds& operands, ir::Attributes attributes = {},
                          int output_count = 1) const;
};

using Converter = std::function<ValueIds(const Layer&)>;
using Converters = std::map<std::string_view, Converter>;
const Converters& all_converters();

// For an operator with the same inputs as one of ours or of ONNX's, and no attributes.
Converter direct(std::string_view type);

// Each is defined in the file of its name.
void add_arithmetic_converters(Converters& converters);
void add_control_converters(Converters& converters);
void add_detection_converters(Converters& converters);
void add_indexing_converters(Converters& converters);
void add_normalization_converters(Converters& converters);
void add_quantized_converters(Converters& converters);
void add_recurrent_converters(Converters& converters);
void add_shaping_converters(Converters& converters);
void add_window_converters(Converters& converters);

}  // namespace tercel::openvino
