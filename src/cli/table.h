// A table for a terminal or a web page.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tercel::cli {

struct Table {
  std::size_t number_columns = 0;              // these come first, and are aligned right
  std::vector<std::vector<std::string>> rows;  // the first holds the headings

  std::string text() const;
  std::string html() const;
};

std::string html_escaped(std::string_view text);
// A whole page around `body`, which is HTML.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace tercel::cli
