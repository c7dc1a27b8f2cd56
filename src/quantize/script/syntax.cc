#include "quantize/script/syntax.h"

#include <algorithm>
#include <numeric>
#include <tao/pegtl.hpp>

#include "base/file.h"

namespace tercel {
namespace quantizer {
namespace {

constexpr std::size_t kLongestScript = 4 << 20;
constexpr std::size_t kDeepestList = 64;

namespace grammar {
using namespace tao::pegtl;

// A rule that must match. Where it does not, its `kExpected` is the message.
template <class Rule>
struct Missing : success {};
template <class Rule>
using Required = sor<Rule, Missing<Rule>>;

struct Comment : seq<one<'#'>, star<not_one<'\r', '\n'>>> {};
struct Gap : star<sor<space, Comment>> {};
struct Letter : seq<not_at<space>, not_one<'#', ',', '=', '(', ')', '[', ']', '{', '}', '"', '\'', '\0'>> {};

struct Value;
template <char Quote>
struct Quoted : star<not_one<Quote, '\r', '\n'>> {};
template <char Quote>
struct EndQuote : one<Quote> {
  static constexpr std::string_view kExpected = "the quote is not closed";
};
template <char Quote>
struct Text : seq<one<Quote>, Quoted<Quote>, Required<EndQuote<Quote>>> {};
struct Word : plus<Letter> {};
struct Glob : seq<Letter, star<sor<Letter, one<'[', ']'>>>> {};  // such as conv[0-9]*
template <char Bracket>
struct Open : one<Bracket> {};
template <char Bracket>
struct Close : one<Bracket> {
  static constexpr std::string_view kExpected = Bracket == ')'   ? "expected ',' or ')'"
                                                : Bracket == ']' ? "expected ',' or ']'"
                                                                 : "expected ',' or '}'";
};
template <char First, class Item, char Last>
struct Bracketed
    : seq<Open<First>, Gap, opt<Item, Gap, star<one<','>, Gap, Item, Gap>, opt<one<','>, Gap>>, Required<Close<Last>>> {
};
struct Value : sor<Word, Text<'"'>, Text<'\''>, Bracketed<'[', Value, ']'>, Bracketed<'(', Value, ')'>,
                   Bracketed<'{', sor<Glob, Value>, '}'>> {
  static constexpr std::string_view kExpected = "expected a value";
};

struct Key : plus<Letter> {};
struct Argument : sor<seq<at<Key, Gap, one<'='>>, Key, Gap, one<'='>, Gap, Required<Value>>, Value> {};
struct Arguments : Bracketed<'(', Argument, ')'> {
  static constexpr std::string_view kExpected = "expected '(' after the command's name";
};
struct Result : sor<plus<Letter>, string<'{', '}'>> {};
struct Results : seq<list<Result, seq<Gap, one<','>, Gap>>, Gap, one<'='>, Gap> {};
struct Command : plus<Letter> {
  static constexpr std::string_view kExpected = "expected a command, such as quantization_param(...)";
};
struct Line : seq<opt<at<Results>, Results>, Required<Command>, star<blank>, Required<Arguments>> {};
struct File : seq<opt<utf8::bom>, Gap, until<eof, Line, Gap>> {};

}  // namespace grammar

struct Parsed {
  const Script& script;
  std::vector<Statement> statements;
  Statement next;
  std::vector<Term> open;  // the lists that are not closed yet, outermost first
  std::string_view key;
  std::string_view last;  // the last word or bracket

  void add(Term term) {
    term.key = std::exchange(key, {});
    last = term.text;
    open.back().items.push_back(std::move(term));
  }
};

template <class Rule>
struct Action {};

template <class Rule>
struct Action<grammar::Missing<Rule>> {
  // What is missing at the end of a line is shown there, and not at whatever the next one starts with.
  static void apply(const auto& input, Parsed& parsed) {
    const char* end = parsed.last.data() + parsed.last.size();
    const bool line_ended =
        !parsed.open.empty() && std::string_view(end, input.begin()).find_first_of("\r\n") != std::string_view::npos;
    const char* place = line_ended ? end : input.begin();
    script_error(parsed.script, {place, place}, Rule::kExpected);
  }
};

template <>
struct Action<grammar::Result> {
  static void apply(const auto& input, Parsed& parsed) { parsed.next.results.push_back(input.string_view()); }
};

template <>
struct Action<grammar::Command> {
  static void apply(const auto& input, Parsed& parsed) { parsed.next.command = input.string_view(); }
};

template <>
struct Action<grammar::Key> {
  static void apply(const auto& input, Parsed& parsed) { parsed.key = input.string_view(); }
};

template <>
struct Action<grammar::Word> {
  static void apply(const auto& input, Parsed& parsed) { parsed.add({Term::Form::kWord, input.string_view()}); }
};

template <>
struct Action<grammar::Glob> : Action<grammar::Word> {};

template <char Quote>
struct Action<grammar::Quoted<Quote>> {
  static void apply(const auto& input, Parsed& parsed) { parsed.add({Term::Form::kText, input.string_view()}); }
};

template <char Bracket>
struct Action<grammar::Open<Bracket>> {
  static void apply(const auto& input, Parsed& parsed) {
    parsed.last = input.string_view();
    if (parsed.open.size() == kDeepestList)
      script_error(parsed.script, parsed.last, "lists are nested over 64 deep, the limit", ErrorKind::kLimit);
    parsed.open.push_back(
        {Bracket == '{' ? Term::Form::kGlobs : Term::Form::kList, parsed.last, {}, std::exchange(parsed.key, {})});
  }
};

template <char Bracket>
struct Action<grammar::Close<Bracket>> {
  static void apply(const auto& input, Parsed& parsed) {
    Term list = std::move(parsed.open.back());
    parsed.open.pop_back();
    list.text = {list.text.data(), input.end()};
    if (parsed.open.empty()) {
      parsed.next.arguments = std::move(list.items);
      parsed.statements.push_back(std::exchange(parsed.next, {}));
    } else {
      parsed.key = list.key;
      parsed.add(std::move(list));
    }
  }
};

// In characters, of UTF-8.
std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = std::exchange(diagonal, row[j + 1]) + (letter == b[j] ? 0 : 1);
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::vector<Statement> parse_script(const Script& script) {
  const std::string_view start = std::string_view(script.text).substr(0, 0);
  if (script.text.size() > kLongestScript)
    script_error(script, start, "the script is longer than 4 MB, the limit", ErrorKind::kLimit);
  if (script.text.find('\0') != std::string::npos)
    script_error(script, start, "this is UTF-16, or no text at all; save the script as UTF-8");
  Parsed parsed{script};
  tao::pegtl::memory_input<tao::pegtl::tracking_mode::lazy> input(script.text, "");
  tao::pegtl::parse<grammar::File, Action>(input, parsed);
  return std::move(parsed.statements);
}

std::string line_of(const Script& script, std::string_view place) {
  int line = 1;
  for (const char* at = script.text.c_str(); at < place.data(); ++at)
    if (*at == '\n' || (*at == '\r' && at[1] != '\n')) ++line;
  return fmt::format("{}:{}", script.path.empty() ? "<script>" : script.path.string(), line);
}

void script_error(const Script& script, std::string_view place, std::string_view message, ErrorKind kind) {
  constexpr std::size_t kShown = 200;  // bytes on each side
  const std::string_view text = script.text;
  std::string_view before = text.substr(0, place.data() - text.data());
  std::string_view after = text.substr(before.size());
  before.remove_prefix(before.find_last_of("\r\n") + 1);
  if (before.starts_with("\xEF\xBB\xBF")) before.remove_prefix(3);
  const std::size_t column = width_of(before) + 1;
  before.remove_prefix(before.size() - std::min(before.size(), kShown));
  after = after.substr(0, std::min(after.find_first_of("\r\n"), kShown));
  std::string line = fmt::format("{}{}", before, after);
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  const std::size_t marked = std::max<std::size_t>(width_of(place.substr(0, after.size())), 1);
  throw ScriptError(kind, fmt::format("{}:{}: {}\n  {}\n  {}^{}", line_of(script, place), column, message, line,
                                      std::string(width_of(before), ' '), std::string(marked - 1, '~')));
}

std::vector<std::string_view> nearest_words(std::string_view word, std::span<const std::string_view> choices,
                                            std::size_t count) {
  constexpr std::size_t kCompared = 200;
  std::vector<std::pair<std::size_t, std::string_view>> ranked;
  for (const std::string_view choice : choices) {
    // Exporters put long paths around the names that people know.
    const bool holds_it = word.size() > 3 && choice.find(word) != std::string_view::npos;
    const std::size_t distance = edit_distance(word.substr(0, kCompared), choice.substr(0, kCompared));
    ranked.emplace_back(holds_it ? std::min<std::size_t>(distance, 2) : distance, choice);
  }
  std::ranges::sort(ranked);
  std::vector<std::string_view> nearest;
  for (const auto& entry : std::span(ranked).first(std::min(count, ranked.size()))) nearest.push_back(entry.second);
  return nearest;
}

}  // namespace quantizer

Script Script::open(const std::filesystem::path& path) {
  return {std::string(in_file(path, [&] { return read_file(path); }).text()), path};
}

}  // namespace tercel
