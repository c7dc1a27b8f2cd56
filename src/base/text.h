// Names without regard to case.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tercel {

// Only ASCII letters change, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return result;
}

// Such as ".jpg", for "A.JPG".
inline std::string lower_extension(const std::filesystem::path& path) { return lower_case(path.extension().string()); }

}  // namespace tercel
