// The arguments of a script's command, by name and by type. Whatever does not fit is an error that points at it.
#pragma once

#include <algorithm>

#include "base/error.h"
#include "quantize/options.h"
#include "quantize/script/syntax.h"

namespace tercel::quantizer {

using Words = std::vector<std::string_view>;

class Arguments {
 public:
  // Those without a key take the `positional` names in turn. `optional` ones need their key.
  Arguments(const Script& script, std::string_view command, std::span<const Term> terms, const Words& positional,
            const Words& optional = {});

  const Term* find(std::string_view name) const;
  const Term& get(std::string_view name) const;

  // The position in `choices` of a word. `what` names it in the error.
  std::size_t choice(const Term& term, const Words& choices, std::string_view what) const;
  std::size_t choice(std::string_view name, const Words& choices, std::size_t fallback) const;
  std::string_view word(const Term& term) const;
  float number(const Term& term) const;
  int64_t integer(const Term& term, int64_t least, int64_t most) const;
  // A list, or one number.
  std::vector<float> numbers(const Term& term) const;
  Range range(const Term& term) const;

  template <class... Values>
  [[noreturn]] void refuse(std::string_view place, fmt::format_string<Values...> format, Values&&... values) const {
    script_error(script_, place, fmt::format(format, std::forward<Values>(values)...));
  }

 private:
  const Script& script_;
  std::string_view command_;
  std::map<std::string_view, const Term*> terms_;
};

// The position of `word` in `choices`, or else an error that names the nearest.
std::size_t find_word(const Script& script, std::string_view word, const Words& choices, std::string_view what);

}  // namespace tercel::quantizer
