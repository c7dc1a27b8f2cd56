// A node's named settings.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/shape.h"
#include "tercel/tensor.h"

namespace tercel::ir {

struct Graph;

using Attribute = std::variant<int64_t, float, std::string, Ints, std::vector<float>, std::vector<std::string>, Tensor,
                               std::shared_ptr<const Graph>>;

class Attributes {
 public:
  using Map = std::map<std::string, Attribute, std::less<>>;

  Attributes() = default;
  Attributes(std::initializer_list<Map::value_type> entries) : entries_(entries) {}

  bool has(std::string_view name) const { return entries_.contains(name); }
  template <class T>
  bool holds(std::string_view name) const {
    return has(name) && std::holds_alternative<T>(entries_.find(name)->second);
  }

  template <class T>
  const T& get(std::string_view name) const {
    const auto entry = entries_.find(name);
    if (entry == entries_.end()) invalid_model("the attribute '{}' is missing", name);
    const T* value = std::get_if<T>(&entry->second);
    if (value == nullptr) invalid_model("the attribute '{}' has the wrong type", name);
    return *value;
  }

  template <class T>
  T get(std::string_view name, T fallback) const {
    if (has(name)) return get<T>(name);
    return fallback;
  }
  int64_t integer(std::string_view name, int64_t fallback) const { return get(name, fallback); }
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }

  // The position in `choices` of a text attribute. The first is the default, and any other text is refused.
  template <class Enum = int>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
    const auto text = get(name, std::string(*choices.begin()));
    for (const std::string_view& candidate : choices) {
      if (candidate == text) return static_cast<Enum>(&candidate - choices.begin());
    }
    unsupported("{} '{}' is not supported, only {}", name, text, fmt::join(choices, ", "));
  }

  void set(std::string_view name, Attribute value) { entries_.insert_or_assign(std::string(name), std::move(value)); }
  void erase(std::string_view name) { entries_.erase(std::string(name)); }

  Map::const_iterator begin() const { return entries_.begin(); }
  Map::const_iterator end() const { return entries_.end(); }

 private:
  Map entries_;
};

}  // namespace tercel::ir
