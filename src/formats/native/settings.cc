#include "formats/native/settings.h"

#include <algorithm>
#include <utility>

#include "graph/task.h"

namespace tercel::native {
namespace {

using Numbers = std::vector<float>;

// Each kind of field, to an attribute and back.
template <class Enum>
  requires std::is_enum_v<Enum>
ir::Attribute stored(Enum choice) {
  return std::string(name_of(choice));
}
ir::Attribute stored(const std::string& text) { return text; }
ir::Attribute stored(float number) { return number; }
ir::Attribute stored(int number) { return int64_t{number}; }
ir::Attribute stored(const Size& size) { return Ints{size.width, size.height}; }
ir::Attribute stored(const std::vector<int>& numbers) { return Ints(numbers.begin(), numbers.end()); }
template <std::size_t N>
ir::Attribute stored(const std::array<float, N>& numbers) {
  return Numbers(numbers.begin(), numbers.end());
}
// Each row's length, and then its numbers.
template <class Row>
ir::Attribute stored(const std::vector<Row>& rows) {
  Numbers numbers;
  for (const Row& row : rows) {
    numbers.push_back(static_cast<float>(row.size()));
    numbers.insert(numbers.end(), row.begin(), row.end());
  }
  return numbers;
}
template <class T>
ir::Attribute stored(const std::optional<T>& field) {
  return stored(field.value());
}

template <class T>
const T& held(const ir::Attribute& attribute) {
  if (!std::holds_alternative<T>(attribute)) invalid_model("it has the wrong type");
  return std::get<T>(attribute);
}

void restore(const ir::Attribute& from, Color& to) { to = color_named(held<std::string>(from)); }
void restore(const ir::Attribute& from, Fit& to) { to = fit_named(held<std::string>(from)); }
void restore(const ir::Attribute& from, Interpolation& to) { to = interpolation_named(held<std::string>(from)); }
void restore(const ir::Attribute& from, Align& to) { to = align_named(held<std::string>(from)); }
void restore(const ir::Attribute& from, TaskKind& to) { to = task_named(held<std::string>(from)); }
void restore(const ir::Attribute& from, std::string& to) { to = held<std::string>(from); }
void restore(const ir::Attribute& from, float& to) { to = held<float>(from); }
void restore(const ir::Attribute& from, Numbers& to) { to = held<Numbers>(from); }
void restore(const ir::Attribute& from, int& to) {
  if (!std::in_range<int>(held<int64_t>(from))) invalid_model("it is too large");
  to = static_cast<int>(held<int64_t>(from));
}
void restore(const ir::Attribute& from, std::vector<int>& to) {
  for (const int64_t number : held<Ints>(from)) restore(number, to.emplace_back());
}
void restore(const ir::Attribute& from, Size& to) {
  std::vector<int> lengths;
  restore(from, lengths);
  if (lengths.size() != 2) invalid_model("it is not a width and a height");
  to = {lengths[0], lengths[1]};
}
template <std::size_t N>
void restore(const ir::Attribute& from, std::array<float, N>& to) {
  if (held<Numbers>(from).size() != N) invalid_model("it is not {} numbers", N);
  std::ranges::copy(held<Numbers>(from), to.begin());
}
template <class Row>
void restore(const ir::Attribute& from, std::vector<Row>& to) {
  const auto& numbers = held<Numbers>(from);
  for (auto next = numbers.begin(); next != numbers.end();) {
    const double length = *next++;
    const bool fits = length >= 0 && length <= static_cast<double>(numbers.end() - next);
    if (!fits) invalid_model("a row is cut short");
    const auto first = std::exchange(next, next + static_cast<std::ptrdiff_t>(length));
    restore(Numbers(first, next), to.emplace_back());
  }
}
template <class T>
void restore(const ir::Attribute& from, std::optional<T>& to) {
  restore(from, to.emplace());
}

void for_each_setting(Preprocess& preprocess, const auto& body) {
  body("color", preprocess.color);
  body("mean", preprocess.mean);
  body("std", preprocess.std);
  body("resize", preprocess.resize);
  body("pad", preprocess.pad);
  body("size", preprocess.size);
  body("interpolation", preprocess.interpolation);
  body("align", preprocess.align);
}

void for_each_setting(TaskInfo& task, const auto& body) {
  body("kind", task.kind);
  body("decoder", task.options.decoder);
  body("label_offset", task.options.label_offset);
  body("threshold", task.options.threshold);
  body("iou", task.options.iou);
  body("classes", task.options.classes);
  body("max_results", task.options.max_results);
  body("max_results_per_class", task.options.max_results_per_class);
  body("anchors", task.options.anchors);
  body("priors", task.options.priors);
  body("box_scales", task.options.box_scales);
}

template <class T>
ir::Attributes all_stored(std::optional<T> whole) {
  ir::Attributes settings;
  if (!whole) return settings;
  for_each_setting(*whole, [&](std::string_view name, const auto& field) {
    if constexpr (requires { field.has_value(); }) {
      if (!field) return;
    }
    settings.set(name, stored(field));
  });
  return settings;
}

// A setting that is passed over could ruin the answer, so an unknown one is refused.
template <class T>
std::optional<T> all_restored(const ir::Attributes& settings) {
  if (settings.begin() == settings.end()) return std::nullopt;
  T whole;
  for (const auto& entry : settings) {
    bool known = false;
    for_each_setting(whole, [&](std::string_view name, auto& field) {
      if (name != entry.first) return;
      known = true;
      in_context([&] { return fmt::format("the setting '{}'", name); }, [&] { restore(entry.second, field); });
    });
    if (!known) unsupported("the setting '{}' is from a newer Tercel; upgrade to use this file", entry.first);
  }
  return whole;
}

}  // namespace

ir::Attributes settings_of(const std::optional<Preprocess>& preprocess) { return all_stored(preprocess); }
ir::Attributes settings_of(const std::optional<TaskInfo>& task) { return all_stored(task); }

std::optional<Preprocess> preprocess_from(const ir::Attributes& settings) { return all_restored<Preprocess>(settings); }

std::optional<TaskInfo> task_from(const ir::Attributes& settings) {
  std::optional<TaskInfo> task = all_restored<TaskInfo>(settings);
  if (task) ir::check_task(task->kind, task->options);
  return task;
}

}  // namespace tercel::native
