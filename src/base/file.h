// Whole files in and out. Errors do not name the path: callers wrap all of their reading in `in_file`.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/memory.h"

namespace tercel {

// Reads into memory rather than mapping, so that nothing that happens to the file later can be felt.
SharedBytes read_file(const std::filesystem::path& path);

// Writes `parts` one after another. An existing file is replaced only once the new one is complete.
// Exported for the command line's reports.
TERCEL_API void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

template <class Body>
decltype(auto) in_file(const std::filesystem::path& path, Body&& body) {
  return in_context([&] { return path.string(); }, std::forward<Body>(body));
}

}  // namespace tercel
