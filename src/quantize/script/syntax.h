// A model script as statements, and errors that point into it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/quantize.h"

namespace tercel::quantizer {

// Every view is a part of the script's text.
struct Term {
  enum class Form : std::uint8_t { kWord, kText, kList, kGlobs };

  Form form = Form::kWord;
  std::string_view text;    // a word may be a number; quotes are left out
  std::vector<Term> items;  // of [a list] or of {globs}
  std::string_view key;     // in key=value
};

// results = command(arguments)
struct Statement {
  std::vector<std::string_view> results;
  std::string_view command;
  std::vector<Term> arguments;
};

std::vector<Statement> parse_script(const Script& script);

class ScriptError : public Error {
 public:
  using Error::Error;
};

// Throws "file:line:column: message", the line, and a caret under `place`.
[[noreturn]] void script_error(const Script& script, std::string_view place, std::string_view message,
                               ErrorKind kind = ErrorKind::kInvalidArgument);
// "file:line".
std::string line_of(const Script& script, std::string_view place);

// Up to `count` of `choices`, those that take the fewest edits to reach from `word` first.
std::vector<std::string_view> nearest_words(std::string_view word, std::span<const std::string_view> choices,
                                            std::size_t count);

}  // namespace tercel::quantizer
