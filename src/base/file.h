// Files in and out. Errors do not name the path: callers wrap all of their reading in `in_file`.
#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/memory.h"

namespace tercel {

struct FileCloser {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};

// An ordinary file, open for reading.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  std::uint64_t size() const { return size_; }
  SharedBytes read(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::unique_ptr<std::FILE, FileCloser> file_;
  std::uint64_t size_ = 0;
};

// Reads into memory rather than mapping, so that nothing that happens to the file later can be felt.
SharedBytes read_file(const std::filesystem::path& path);

// Writes `parts` one after another. An existing file is replaced only once the new one is complete.
// Exported for the command line's reports.
TERCEL_API void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& parts);

template <class Body>
decltype(auto) in_file(const std::filesystem::path& path, Body&& body) {
  return in_context([&] { return path.string(); }, std::forward<Body>(body));
}

}  // namespace tercel
