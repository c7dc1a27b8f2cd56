// The lists in docs/operators.md are those of the tables. With TERCEL_UPDATE_DOCS set, this test writes them.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/file.h"
#include "formats/onnx/import.h"
#include "formats/openvino/import.h"
#include "formats/tflite/import.h"
#include "graph/operator.h"

namespace tercel {
namespace {

std::string as_paragraph(std::vector<std::string> names) {
  constexpr std::size_t kWidth = 120;
  std::ranges::sort(names);
  std::string text = fmt::format("\n\n{} operators:", names.size());
  for (const std::string& name : names) {
    const std::string word = fmt::format("`{}`{}", name, &name == &names.back() ? '.' : ',');
    text += (text.size() - text.rfind('\n') + word.size() > kWidth ? '\n' : ' ') + word;
  }
  return text + "\n\n";
}

std::vector<std::string> graph_operator_names() {
  std::vector<std::string> names;
  for (const ir::Operator& op : ir::all_operators()) names.emplace_back(op.name);
  return names;
}

TEST(OperatorPage, ListsWhatTheTablesHold) {
  const auto path = std::filesystem::path(__FILE__).parent_path() / "../../docs/operators.md";
  const std::string page(read_file(path).text());
  std::string current = page;
  for (const auto& [table, names] : {std::pair("ONNX", onnx::operator_names()),
                                     {"TFLite", tflite::operator_names()},
                                     {"OpenVINO", openvino::operator_names()},
                                     {"graph", graph_operator_names()}}) {
    const std::string marker = fmt::format("<!-- {} -->", table);
    ASSERT_NE(current.find(marker), std::string::npos) << marker;
    const std::size_t start = current.find(marker) + marker.size();
    current.replace(start, current.find("<!-- end -->", start) - start, as_paragraph(names));
  }
  if (std::getenv("TERCEL_UPDATE_DOCS") != nullptr) {  // NOLINT(concurrency-mt-unsafe)
    write_file(path, {current});
  } else {
    EXPECT_EQ(page, current) << "Run this test again with TERCEL_UPDATE_DOCS=1.";
  }
}

}  // namespace
}  // namespace tercel
