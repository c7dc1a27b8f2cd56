#include "cli/printing.h"

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace tercel::cli {
namespace {

std::string escaped(std::string_view text, bool keep_lines) {
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0; };
    if (byte(i) == 0xC2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xA0) {  // U+0080 to U+009F
      result += fmt::format("\\x{:02x}", byte(++i));
    } else if ((byte(i) < ' ' || byte(i) == 0x7F) && (!keep_lines || text[i] != '\n')) {
      result += fmt::format("\\x{:02x}", byte(i));
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, false); }

void tell(std::string_view message) {
  static_cast<void>(std::fflush(stdout));
  static_cast<void>(std::fprintf(stderr, "tercel: %s\n", escaped(message, true).c_str()));
}

void print_json(const Json& json) { fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace)); }

double shortest(float number) { return std::strtod(fmt::format("{}", number).c_str(), nullptr); }

std::string type_text(DType dtype, const Shape& shape) {
  std::vector<std::string> lengths;
  for (const std::int64_t length : shape) lengths.push_back(length == kFreeAxis ? "?" : std::to_string(length));
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(lengths, ", "));
}

Json tensor_json(const TensorInfo& info) {
  Json json = {{"name", info.name},
               {"shape", Json::array()},
               {"dtype", name_of(info.dtype)},
               {"layout", info.layout.empty() ? Json() : Json(info.layout)},
               {"quantization", nullptr}};
  for (const std::int64_t length : info.shape) json["shape"].push_back(length == kFreeAxis ? Json() : Json(length));
  if (const auto& quantization = info.quantization) {
    std::vector<double> scales;
    for (const float scale : quantization->scale) scales.push_back(shortest(scale));
    json["quantization"] =
        quantization->per_axis()
            ? Json{{"scale", scales}, {"zero_point", quantization->zero_point}, {"axis", quantization->axis}}
            : Json{{"scale", scales[0]}, {"zero_point", quantization->zero_point[0]}, {"axis", nullptr}};
  }
  return json;
}

}  // namespace tercel::cli
