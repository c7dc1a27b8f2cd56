#include "quantize/script/arguments.h"

#include <charconv>
#include <cmath>

namespace tercel::quantizer {

std::size_t find_word(const Script& script, std::string_view word, const Words& choices, std::string_view what) {
  constexpr std::size_t kListed = 12;
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return found - choices.begin();
  std::string message = fmt::format("unknown {} '{}'", what, word);
  if (!choices.empty()) message += fmt::format("; did you mean '{}'?", nearest_words(word, choices, 1)[0]);
  if (choices.size() > 1 && choices.size() <= kListed)
    message += fmt::format(" Valid are {}", fmt::join(choices, ", "));
  script_error(script, word, message);
}

Arguments::Arguments(const Script& script, std::string_view command, std::span<const Term> terms,
                     const Words& positional, const Words& optional)
    : script_(script), command_(command) {
  Words names = positional;
  names.insert(names.end(), optional.begin(), optional.end());
  std::size_t position = 0;
  for (const Term& term : terms) {
    if (term.key.empty() && position == positional.size())
      refuse(term.text, "this is one argument too many for {}; write it as name=value", command);
    const std::string_view name =
        term.key.empty() ? positional[position++] : names[find_word(script, term.key, names, "argument")];
    if (!terms_.emplace(name, &term).second) refuse(term.text, "'{}' is given twice", name);
  }
}

const Term* Arguments::find(std::string_view name) const {
  const auto found = terms_.find(name);
  return found != terms_.end() ? found->second : nullptr;
}

const Term& Arguments::get(std::string_view name) const {
  if (find(name) == nullptr) refuse(command_, "{} needs the argument '{}'", command_, name);
  return *find(name);
}

std::string_view Arguments::word(const Term& term) const {
  if (term.form != Term::Form::kWord && term.form != Term::Form::kText)
    refuse(term.text, "expected a word, not a list");
  return term.text;
}

std::size_t Arguments::choice(const Term& term, const Words& choices, std::string_view what) const {
  return find_word(script_, word(term), choices, what);
}

std::size_t Arguments::choice(std::string_view name, const Words& choices, std::size_t fallback) const {
  return find(name) != nullptr ? choice(get(name), choices, name) : fallback;
}

float Arguments::number(const Term& term) const {
  const std::string_view text = term.text.substr(term.text.starts_with('+') ? 1 : 0);
  float number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number))
    refuse(term.text, "expected a number");
  return number;
}

int64_t Arguments::integer(const Term& term, int64_t least, int64_t most) const {
  const double given = number(term);
  if (given != std::floor(given) || given < static_cast<double>(least) || given > static_cast<double>(most))
    refuse(term.text, "expected a whole number from {} to {}", least, most);
  return static_cast<int64_t>(given);
}

std::vector<float> Arguments::numbers(const Term& term) const {
  if (term.form != Term::Form::kList) return {number(term)};
  std::vector<float> list;
  for (const Term& item : term.items) list.push_back(number(item));
  return list;
}

Range Arguments::range(const Term& term) const {
  const std::vector<float> bounds = numbers(term);
  if (bounds.size() != 2 || bounds[0] >= bounds[1]) refuse(term.text, "expected [least, most], such as [0, 6]");
  return {bounds[0], bounds[1]};
}

}  // namespace tercel::quantizer
