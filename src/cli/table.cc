#include "cli/table.h"

#include <algorithm>

#include "cli/printing.h"

namespace tercel::cli {

std::string Table::text() const {
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - std::min(widths[i], cell.size()), ' ');
      text += i < number_columns ? padding + cell : cell + padding;
      text += i + 1 < row.size() ? "  " : "\n";
    }
  }
  return text;
}

std::string Table::html() const {
  std::string html = "<table>\n";
  for (const auto& row : rows) {
    html += "<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                          i < number_columns ? " class=\"number\"" : "", html_escaped(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string html_escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text)) {
    const bool markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    html += markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return html;
}

std::string html_page(std::string_view title, std::string_view body) {
  constexpr std::string_view kStyle =
      "body { font: 14px system-ui, sans-serif; margin: 2em } table { border-collapse: collapse; margin: 2em 0 } "
      "th, td { padding: 2px 10px; text-align: left } tr:nth-child(even) { background: #8882 } "
      ".number { text-align: right; font-variant-numeric: tabular-nums }";
  return fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{0}</title>\n<style>{1}</style>\n"
      "<h1>{0}</h1>\n{2}</html>\n",
      html_escaped(title), kStyle, body);
}

}  // namespace tercel::cli
