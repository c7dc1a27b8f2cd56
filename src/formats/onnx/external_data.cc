#include "formats/onnx/external_data.h"

#include <charconv>

#include "base/file.h"

namespace tercel::onnx {
namespace {

namespace fs = std::filesystem;

std::uint64_t number_in(const std::map<std::string_view, std::string_view>& entries, std::string_view key,
                        std::uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string_view text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) invalid_model("the {} of its data is '{}'", key, text);
  return number;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

// Links are followed before the check. Where the model is itself a link, as in a download cache, the folder that it
// really is in counts too.
fs::path ExternalData::resolve(std::string_view location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  if (!relative.empty() && relative.is_relative() && *relative.begin() != ".." &&
      location.find('\0') == std::string_view::npos) {
    std::error_code error;  // a failure gives an empty path, which is inside nothing
    const fs::path folder = fs::canonical(fs::absolute(model_, error).parent_path(), error);
    fs::path file = fs::weakly_canonical(folder / relative, error);
    if (is_inside(file, folder) || is_inside(file, fs::canonical(model_, error).parent_path())) return file;
  }
  invalid_model("its data is said to be in '{}', which is outside the model's folder; put the file beside the model",
                location);
}

Tensor ExternalData::read(const std::map<std::string_view, std::string_view>& entries, DType dtype,
                          const Shape& shape) {
  if (!entries.contains("location")) invalid_model("its data is in another file, which it does not name");
  const std::string_view location = entries.at("location");
  if (model_.empty())
    invalid_argument("its data is in the file '{}'; load the model by its path, not from bytes", location);
  const fs::path path = resolve(location);
  if (!files_.contains(path)) {
    files_[path] =
        in_context([&] { return fmt::format("its data file {}", path.string()); }, [&] { return read_file(path); });
  }
  const SharedBytes& file = files_[path];
  const std::uint64_t offset = number_in(entries, "offset", 0);
  const std::uint64_t length = number_in(entries, "length", element_count(shape) * size_of(dtype));
  if (offset > file.size || length > file.size - offset) {
    invalid_model("its data is {} bytes at {} in '{}', which has only {}; download or export that file again", length,
                  offset, location, file.size);
  }
  check_memory(bytes_read_ += length, "the model's data");
  return tensor_in(file, file.text().substr(offset, length), dtype, shape);
}

}  // namespace tercel::onnx
