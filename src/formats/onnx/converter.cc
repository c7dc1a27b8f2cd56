#include "formats/onnx/converter.h"

#include "graph/inference.h"

namespace tercel::onnx {

ValueId NodeContext::stored(std::size_t index) const {
  if (!has(index)) invalid_model("input {} is missing", index);
  return stored_inputs[index];
}

const Tensor& NodeContext::constant(std::size_t index) const {
  const ir::Value& value = graph[stored(index)];
  if (value.constant) return *value.constant;
  if (!value.derived || !fully_known(value)) unsupported("input {} ('{}') must be a constant", index, value.name);
  return *value.derived;
}

Converter find_converter(std::string_view type) {
  static const auto* const kConverters = [] {
    auto* converters = new Converters;
    add_direct_converters(*converters);
    add_composite_converters(*converters);
    add_quantized_converters(*converters);
    return converters;
  }();
  const auto found = kConverters->find(type);
  return found == kConverters->end() ? nullptr : found->second;
}

}  // namespace tercel::onnx
