// A web page of a model's layers, with their time and their noise. It needs no other file and no script.
#pragma once

#include <string>
#include <vector>

#include "tercel/compare.h"
#include "tercel/model.h"

namespace tercel::cli {

struct ReportPage {
  std::string title;
  std::vector<Step> steps;  // with their times
  std::vector<Difference> noise;
  // What to call the two sides of `noise`.
  std::string first;
  std::string second;
  std::string more;  // HTML, for the end of the page

  void write(const Graph& graph, const std::string& path) const;
};

}  // namespace tercel::cli
