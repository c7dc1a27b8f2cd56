// Enumerations by name.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "base/error.h"

namespace tercel {

// `names` are in the order of `Enum`. `option` says in an error what was being chosen.
template <class Enum>
Enum choice_named(std::span<const std::string_view> names, std::string_view name, std::string_view option) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) invalid_argument("{} is '{}'; choose from {}", option, name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace tercel
