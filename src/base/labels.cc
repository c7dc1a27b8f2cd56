#include "base/labels.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"

namespace tercel {
namespace {

constexpr std::string_view kSpaces = " \t";
// Gaps between numbered labels take memory that the file's size does not bound.
constexpr std::size_t kMaxLabelNumber = 1'000'000;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::vector<std::string_view> filled_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    if (const std::string_view line = trimmed(text.substr(0, end)); !line.empty()) lines.push_back(line);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

struct NumberedLabel {
  std::size_t number = 0;
  std::string_view label;
};

std::optional<NumberedLabel> numbered_label(std::string_view line) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), number);
  const std::string_view rest = line.substr(end - line.data());
  std::string_view label = trimmed(rest);
  if (label.find_first_of(":,;") == 0) label = trimmed(label.substr(1));
  if (error != std::errc() || label.empty() || label.size() == rest.size()) return std::nullopt;
  return NumberedLabel{number, label};
}

std::vector<std::string> in_numbered_order(const std::vector<NumberedLabel>& entries) {
  const std::size_t highest = std::ranges::max(entries, {}, &NumberedLabel::number).number;
  if (highest > kMaxLabelNumber + entries.size()) {
    fail(ErrorKind::kLimit, "the label numbered {} leaves gaps past the limit of {}", highest, kMaxLabelNumber);
  }
  std::vector<std::string> labels(highest + 1);
  for (const auto& [number, label] : entries) {
    if (!labels[number].empty()) {
      invalid_argument("both '{}' and '{}' have the number {}; give each its own", labels[number], label, number);
    }
    labels[number] = label;
  }
  return labels;
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) {
    invalid_argument("this is not UTF-8 text (it may be UTF-16); save the labels as UTF-8, one a line");
  }
  const std::vector<std::string_view> lines = filled_lines(text);
  if (lines.empty()) invalid_argument("the file holds no labels; give one a line");
  if (lines[0].find_first_of("[{") == 0 && nlohmann::json::accept(text)) {
    unsupported("this is JSON; give a text file with one label a line");
  }
  std::vector<NumberedLabel> entries;
  for (const std::string_view line : lines) {
    if (const auto entry = numbered_label(line)) entries.push_back(*entry);
  }
  // Numbers that start higher belong to their labels, as in "20 km/h" and "30 km/h".
  if (entries.size() == lines.size() && std::ranges::min(entries, {}, &NumberedLabel::number).number <= 1) {
    return in_numbered_order(entries);
  }
  return {lines.begin(), lines.end()};
}

}  // namespace tercel
