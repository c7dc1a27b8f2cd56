#include "cli/option_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "base/error.h"

namespace tercel::cli {
namespace {

// Empty unless all of `text` is finite numbers with one of `separators` between them.
template <class Number>
std::vector<Number> number_list(std::string_view text, std::string_view separators) {
  std::vector<Number> numbers;
  for (const char *at = text.data(), *last = at + text.size();; ++at) {
    while (at != last && *at == ' ') ++at;
    const auto [end, error] = std::from_chars(at, last, numbers.emplace_back());
    if (error != std::errc() || !std::isfinite(numbers.back())) return {};
    if (end == last) return numbers;
    if (separators.find(*end) == std::string_view::npos) return {};
    at = end;
  }
}

std::vector<int> length_list(std::string_view text, std::string_view separators) {
  const std::vector<int> lengths = number_list<int>(text, separators);
  return std::ranges::all_of(lengths, [](int length) { return length > 0; }) ? lengths : std::vector<int>();
}

// Without the spaces around each.
std::vector<std::string_view> parts_of(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    std::string_view part = text.substr(start, end - start);
    part.remove_prefix(std::min(part.find_first_not_of(' '), part.size()));
    parts.push_back(part.substr(0, part.find_last_not_of(' ') + 1));
  }
  return parts;
}

}  // namespace

int parse_count(std::string_view text) {
  const std::vector<int> counts = length_list(text, "");
  if (counts.empty()) invalid_argument("'{}' is not a whole number of at least 1", text);
  return counts[0];
}

float parse_number(std::string_view text) {
  const std::vector<float> numbers = number_list<float>(text, "");
  if (numbers.empty()) invalid_argument("'{}' is not a number", text);
  return numbers[0];
}

float parse_fraction(std::string_view text) {
  const float number = parse_number(text);
  if (number < 0 || number > 1) invalid_argument("'{}' is not a number from 0 to 1", text);
  return number;
}

double parse_seconds(std::string_view text) {
  const float seconds = parse_number(text);
  if (seconds <= 0) invalid_argument("'{}' is not a positive number of seconds", text);
  return seconds;
}

std::array<float, 3> parse_channel_numbers(std::string_view text) {
  const std::vector<float> numbers = number_list<float>(text, ",");
  if (numbers.size() == 1) return {numbers[0], numbers[0], numbers[0]};
  if (numbers.size() != 3)
    invalid_argument("'{}' is not one number or three, such as 127.5 or 103.5,116.3,123.7", text);
  return {numbers[0], numbers[1], numbers[2]};
}

Size parse_size(std::string_view text) {
  const std::vector<int> lengths = length_list(text, "xX");
  if (lengths.empty() || lengths.size() > 2)
    invalid_argument("'{}' is not a width and a height, such as 640x480", text);
  return {lengths.front(), lengths.back()};
}

void add_shape(std::string_view text, Shapes& shapes) {
  const std::size_t equals = text.rfind('=');
  const std::string name(equals == std::string_view::npos ? "" : text.substr(0, equals));
  const std::vector<int> lengths = length_list(text.substr(equals + 1), "xX,");
  if (lengths.empty()) invalid_argument("'{}' is not a shape, such as data=1x3x256x344", text);
  if (!shapes.try_emplace(name, lengths.begin(), lengths.end()).second) {
    invalid_argument("'{}' is a second shape for one input", text);
  }
}

void add_classes(std::string_view text, TaskOptions& options) {
  for (const std::string_view part : parts_of(text, ',')) {
    if (part.empty()) invalid_argument("'{}' is not a list of ids or labels, such as 0,2 or person,car", text);
    if (const std::vector<int> id = number_list<int>(part, ""); id.empty()) {
      options.class_labels.emplace_back(part);
    } else {
      options.classes.push_back(id[0]);
    }
  }
}

std::vector<std::vector<float>> parse_anchors(std::string_view text) {
  std::vector<std::vector<float>> grids;
  for (const std::string_view part : parts_of(text, ';')) {
    if (grids.emplace_back(number_list<float>(part, ",")).empty()) {
      invalid_argument("'{}' is not widths and heights for each grid, such as 10,13,16,30;30,61,62,45", text);
    }
  }
  return grids;
}

}  // namespace tercel::cli
