#include "capture/modules/aravis/features.h"

#include <algorithm>

#include "base/text.h"

namespace tercel {
namespace {

void collect_names(ArvGc* genicam, const char* name, int depth, std::vector<std::string>& names) {
  ArvGcNode* node = arv_gc_get_node(genicam, name);
  if (!ARV_IS_GC_CATEGORY(node)) {
    names.emplace_back(name);
  } else if (depth < 8) {
    for (const GSList* item = arv_gc_category_get_features(ARV_GC_CATEGORY(node)); item != nullptr; item = item->next) {
      collect_names(genicam, static_cast<const char*>(item->data), depth + 1, names);
    }
  }
}

ArvGcFeatureNode* feature_named(ArvCamera* camera, const std::string& name) {
  if (ArvGcFeatureNode* node = find_feature(camera, name)) return node;
  std::vector<std::string> names;
  collect_names(arv_device_get_genicam(arv_camera_get_device(camera)), "Root", 0, names);
  const std::string stem = lower_case(name.substr(0, 4));
  std::erase_if(names, [&](const std::string& other) { return lower_case(other).find(stem) == std::string::npos; });
  names.resize(std::min<std::size_t>(names.size(), 8));
  invalid_argument("the camera has no feature '{}'; {}`arv-tool-0.8 features` lists them all", name,
                   names.empty() ? "" : fmt::format("it has {}, and ", fmt::join(names, ", ")));
}

void write_choice(ArvGcEnumeration* node, const std::string& name, const std::string& text, Failure& failure) {
  guint count = 0;
  const Owned<const char*, g_free> names(arv_gc_enumeration_dup_available_string_values(node, &count, failure.out()));
  check(failure, "cannot read " + name);
  const std::span choices(names.get(), count);
  if (std::ranges::find(choices, text) == choices.end()) {
    invalid_argument("{} is '{}'; give one of {}", name, text, fmt::join(choices, ", "));
  }
  arv_gc_enumeration_set_string_value(node, text.c_str(), failure.out());
}

// Aravis's converters may give the bounds in either order.
void check_bounds(const std::string& name, double value, double one, double other) {
  const auto [least, most] = std::minmax(one, other);
  // The largest size depends on offsets and binning, and the camera has the last word on it.
  if (value >= least && (value <= most || name == "Width" || name == "Height")) return;
  invalid_argument(
      "{} is {}, and the camera takes {:g} to {:g}; if it is wrong in that, set the option check_range "
      "to false",
      name, value, least, most);
}

void write_integer(ArvGcInteger* node, const std::string& name, const Setting& value, bool check_range,
                   Failure& failure) {
  const double number = number_of(name, value, -9e18, 9e18);
  if (number != std::floor(number)) invalid_argument("{} is {}; give a whole number", name, number);
  if (check_range) {
    check_bounds(name, number, static_cast<double>(arv_gc_integer_get_min(node, nullptr)),
                 static_cast<double>(arv_gc_integer_get_max(node, nullptr)));
  }
  const auto* exact = std::get_if<std::int64_t>(&value);
  arv_gc_integer_set_value(node, exact != nullptr ? *exact : static_cast<std::int64_t>(number), failure.out());
}

}  // namespace

void check(const Failure& failure, std::string_view what) {
  if (!failure) return;
  const bool refused = failure->domain == ARV_GC_ERROR ||
                       failure.is(ARV_DEVICE_ERROR, ARV_DEVICE_ERROR_PROTOCOL_ERROR) ||
                       failure.is(ARV_DEVICE_ERROR, ARV_DEVICE_ERROR_INVALID_PARAMETER);
  fail(refused ? ErrorKind::kInvalidArgument : ErrorKind::kDevice, "{}: {}", what, failure->message);
}

ArvGcFeatureNode* find_feature(ArvCamera* camera, const std::string& name) {
  for (const std::string& candidate : {name, name + "Abs"}) {
    ArvGcNode* node = arv_device_get_feature(arv_camera_get_device(camera), candidate.c_str());
    if (ARV_IS_GC_FEATURE_NODE(node)) return ARV_GC_FEATURE_NODE(node);
  }
  return nullptr;
}

Setting read_feature(ArvCamera* camera, const std::string& name) {
  ArvGcFeatureNode* node = feature_named(camera, name);
  Failure failure;
  Setting value;
  // An enumeration is an integer and a string too, so it goes first.
  if (ARV_IS_GC_ENUMERATION(node) || ARV_IS_GC_STRING(node)) {
    const char* text = arv_gc_feature_node_get_value_as_string(node, failure.out());
    value = text == nullptr ? "" : text;
  } else if (ARV_IS_GC_BOOLEAN(node)) {
    value = arv_gc_boolean_get_value(ARV_GC_BOOLEAN(node), failure.out()) != 0;
  } else if (ARV_IS_GC_INTEGER(node)) {
    value = std::int64_t{arv_gc_integer_get_value(ARV_GC_INTEGER(node), failure.out())};
  } else if (ARV_IS_GC_FLOAT(node)) {
    value = arv_gc_float_get_value(ARV_GC_FLOAT(node), failure.out());
  } else {
    invalid_argument("{} has no value{}", name, ARV_IS_GC_COMMAND(node) ? ": it is a command to execute" : "");
  }
  check(failure, "cannot read " + name);
  return value;
}

void write_feature(ArvCamera* camera, const std::string& name, const Setting& value, bool check_range) {
  ArvGcFeatureNode* node = feature_named(camera, name);
  if (ARV_IS_GC_COMMAND(node)) return run_command(camera, name);
  // Many cameras take a rate without complaint, and ignore it until it is switched on.
  if (name == "AcquisitionFrameRate" && find_feature(camera, "AcquisitionFrameRateEnable") != nullptr) {
    arv_camera_set_boolean(camera, "AcquisitionFrameRateEnable", TRUE, nullptr);
  }
  if (arv_gc_feature_node_get_actual_access_mode(node) == ARV_GC_ACCESS_MODE_RO) {
    invalid_argument("{} can only be read", name);
  }
  Failure failure;
  if (ARV_IS_GC_ENUMERATION(node)) {
    write_choice(ARV_GC_ENUMERATION(node), name, text_of(value), failure);
  } else if (ARV_IS_GC_BOOLEAN(node)) {
    arv_gc_boolean_set_value(ARV_GC_BOOLEAN(node), truth_of(name, value) ? TRUE : FALSE, failure.out());
  } else if (ARV_IS_GC_INTEGER(node)) {
    write_integer(ARV_GC_INTEGER(node), name, value, check_range, failure);
  } else if (ARV_IS_GC_FLOAT(node)) {
    auto* real = ARV_GC_FLOAT(node);
    const double number = number_of(name, value);
    if (check_range)
      check_bounds(name, number, arv_gc_float_get_min(real, nullptr), arv_gc_float_get_max(real, nullptr));
    arv_gc_float_set_value(real, number, failure.out());
  } else {
    arv_gc_feature_node_set_value_from_string(node, text_of(value).c_str(), failure.out());
  }
  check(failure, fmt::format("the camera does not take {} as {}", text_of(value), name));
}

void run_command(ArvCamera* camera, const std::string& name) {
  ArvGcFeatureNode* node = feature_named(camera, name);
  if (!ARV_IS_GC_COMMAND(node)) invalid_argument("{} is not a command; set it as a feature", name);
  Failure failure;
  arv_gc_command_execute(ARV_GC_COMMAND(node), failure.out());
  check(failure, "cannot execute " + name);
}

bool needs_stop(ArvCamera* camera, const std::string& name) {
  ArvGcFeatureNode* node = feature_named(camera, name);
  if (ARV_IS_GC_COMMAND(node)) invalid_argument("{} is a command; execute it", name);
  return name == "Width" || name == "Height" || name == "PixelFormat" || name.starts_with("Binning") ||
         name.starts_with("Decimation") || arv_gc_feature_node_is_locked(node, nullptr) != 0;
}

std::optional<std::string> difference(ArvCamera* camera, const std::string& name, const Setting& wanted) {
  ArvGcFeatureNode* node = feature_named(camera, name);
  if (ARV_IS_GC_ENUMERATION(node) || !(ARV_IS_GC_INTEGER(node) || ARV_IS_GC_FLOAT(node)) ||
      arv_gc_feature_node_get_actual_access_mode(node) == ARV_GC_ACCESS_MODE_WO) {
    return std::nullopt;
  }
  const Setting actual = read_feature(camera, name);
  const double number = number_of(name, wanted);
  const double tolerance = std::holds_alternative<double>(actual) ? 0.01 * std::abs(number) : 0;
  if (std::abs(number_of(name, actual) - number) <= tolerance) return std::nullopt;
  return fmt::format("{} was set to {}, and the camera made it {}", name, number, text_of(actual));
}

}  // namespace tercel
