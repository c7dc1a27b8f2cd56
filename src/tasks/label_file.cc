#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/labels.h"
#include "base/log.h"
#include "tercel/tasks.h"

namespace tercel {
namespace {

bool is_utf8(std::string_view text) {
  try {
    return !nlohmann::json(text).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  return in_file(path, [&] {
    const SharedBytes file = read_file(path);
    std::vector<std::string> labels = parse_labels(file.text());
    if (!is_utf8(file.text())) {
      warn(fmt::format("{}: some labels are not UTF-8 and will look wrong; save the file as UTF-8", path.string()));
    }
    return labels;
  });
}

}  // namespace tercel
