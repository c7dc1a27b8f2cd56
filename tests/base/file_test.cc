#include "base/file.h"

#include <gtest/gtest.h>

#include "base/temporary_folder.h"

namespace tercel {
namespace {

TEST(File, IsReplacedWholeAndLeavesNothingBehind) {
  const TemporaryFolder folder;
  write_file(folder.path() / "a", {"a longer text"});
  const SharedBytes before = read_file(folder.path() / "a");
  write_file(folder.path() / "a", {"one", "", " two"});
  EXPECT_EQ(before.text(), "a longer text");
  EXPECT_EQ(read_file(folder.path() / "a").text(), "one two");

  std::filesystem::create_directory(folder.path() / "b");
  EXPECT_THROW(write_file(folder.path() / "b", {"text"}), Error);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

}  // namespace
}  // namespace tercel
