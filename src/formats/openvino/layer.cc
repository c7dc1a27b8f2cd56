#include "formats/openvino/layer.h"

#include <charconv>

#include "base/math.h"
#include "base/tensor.h"
#include "base/text.h"
#include "formats/onnx/import.h"
#include "graph/inference.h"

namespace tercel::openvino {
namespace {

template <class Number>
Number parse(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) invalid_model("'{}' is not a number that fits", text);
  return number;
}

template <class Number>
std::vector<Number> parse_list(pugi::xml_attribute attribute) {
  std::vector<Number> numbers;
  in_context([&] { return fmt::format("the attribute '{}'", attribute.name()); },
             [&] {
               for (const std::string& item : split_list(attribute.value())) numbers.push_back(parse<Number>(item));
             });
  return numbers;
}

template <class Number>
Number only(const std::vector<Number>& numbers, std::string_view what, std::optional<Number> fallback = {}) {
  if (numbers.empty() && fallback) return *fallback;
  if (numbers.size() != 1) invalid_model("{} must be one number", what);
  return numbers[0];
}

}  // namespace

std::string Settings::text(const char* name, const char* fallback) const {
  if (!has(name) && fallback == nullptr) invalid_model("the attribute '{}' is missing", name);
  return lower_case(element_.attribute(name).as_string(fallback));
}

int64_t Settings::integer(const char* name, std::optional<int64_t> fallback) const {
  return only(ints(name), fmt::format("the attribute '{}'", name), fallback);
}

float Settings::number(const char* name, std::optional<float> fallback) const {
  return only(floats(name), fmt::format("the attribute '{}'", name), fallback);
}

bool Settings::flag(const char* name, bool fallback) const {
  return has(name) ? !choice(name, {{"true", "1"}, {"1", "1"}, {"false", ""}, {"0", ""}}).empty() : fallback;
}

Ints Settings::ints(const char* name) const { return parse_list<int64_t>(element_.attribute(name)); }

Floats Settings::floats(const char* name) const {
  Floats numbers;
  for (const double number : parse_list<double>(element_.attribute(name))) {
    const bool fits = !(std::abs(number) > std::numeric_limits<float>::max());
    numbers.push_back(fits ? static_cast<float>(number) : number > 0 ? kInfinity : -kInfinity);
  }
  return numbers;
}

std::string Settings::choice(const char* name,
                             std::initializer_list<std::pair<std::string_view, std::string_view>> choices) const {
  if (!has(name)) return std::string(choices.begin()->second);
  const std::string given = text(name);
  for (const auto& [spelling, meaning] : choices) {
    if (spelling == given) return std::string(meaning);
  }
  unsupported("{} '{}' is not supported", name, given);
}

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items(1);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ',') {
      items.emplace_back();
    } else {
      items.back() += text[text.substr(i).starts_with("\\,") ? ++i : i];
    }
  }
  for (std::string& item : items) {
    item.erase(item.find_last_not_of(" \t\r\n") + 1);
    item.erase(0, item.find_first_not_of(" \t\r\n"));
  }
  std::erase(items, "");
  return items;
}

int64_t parse_length(std::string_view text) {
  if (text == "?" || text.find("..") != std::string_view::npos) return kFreeAxis;
  const auto length = parse<int64_t>(text);
  if (length < kFreeAxis) invalid_model("an axis has the length {}", length);
  return length;
}

std::optional<DType> find_type(std::string name) {
  name = lower_case(name);
  if (name == "boolean" || name == "bool") return DType::kBool;
  if (name.starts_with("fp")) name.erase(1, 1);
  for (const DType dtype : kAllDTypes) {
    if (name == fmt::format("{}{}", kind_of(dtype), 8 * size_of(dtype))) return dtype;
  }
  return std::nullopt;
}

ValueId Layer::input(std::size_t index) const {
  if (index >= inputs.size()) invalid_model("input {} is missing", index);
  return inputs[index];
}

Ints Layer::constant_ints(std::size_t index) const {
  return known_ints(graph, input(index), fmt::format("input {}", index));
}

int64_t Layer::constant_integer(std::size_t index) const {
  return only(constant_ints(index), fmt::format("input {}", index));
}

float Layer::constant_number(std::size_t index) const {
  const ir::Value& value = graph[input(index)];
  if (!fully_known(value)) unsupported("input {} ('{}') must be a constant", index, value.name);
  return only(to_vector<float>(value.constant ? *value.constant : *value.derived), fmt::format("input {}", index));
}

DType Layer::type(const char* name, const char* fallback) const {
  const std::optional<DType> dtype = find_type(text(name, fallback));
  if (!dtype) unsupported("the type {} is not supported", text(name, fallback));
  return working_type(*dtype);
}

ValueIds Layer::finish_as_onnx(std::string_view type, const ValueIds& operands, ir::Attributes attributes,
                               int output_count) const {
  return onnx::add_operator(graph, type, operands, std::move(attributes), output_count);
}

Converter direct(std::string_view type) {
  return [type](const Layer& layer) { return layer.finish_as_onnx(type, layer.inputs); };
}

const Converters& all_converters() {
  static const auto* const kConverters = [] {
    auto* converters = new Converters;
    for (const auto add : {add_arithmetic_converters, add_control_converters, add_detection_converters,
                           add_indexing_converters, add_normalization_converters, add_quantized_converters,
                           add_recurrent_converters, add_shaping_converters, add_window_converters}) {
      add(*converters);
    }
    return converters;
  }();
  return *kConverters;
}

}  // namespace tercel::openvino
