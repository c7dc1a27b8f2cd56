#include "base/labels.h"

#include <gmock/gmock.h>

#include "tercel/error.h"

namespace tercel {
namespace {

TEST(Labels, ReadTheSameHoweverTheyWereSaved) {
  for (const char* text : {"cat\nsea lion, seal\ndog", "cat\r\nsea lion, seal\r\ndog\r\n", "cat\rsea lion, seal\rdog\r",
                           "\xEF\xBB\xBF"
                           "cat\nsea lion, seal\ndog\n",
                           "\n cat \n\n\t\nsea lion, seal\ndog\n\n\n", "0 cat\n1 sea lion, seal\n2 dog",
                           "\xEF\xBB\xBF"
                           "0:cat\r\n1: sea lion, seal\r\n2 : dog\r\n",
                           "2\tdog\n00  cat\n1,sea lion, seal"}) {
    EXPECT_THAT(parse_labels(text), testing::ElementsAre("cat", "sea lion, seal", "dog")) << text;
  }
}

TEST(Labels, NumbersArePositionsOnlyWhereEveryLineHasOne) {
  using testing::ElementsAre;
  EXPECT_THAT(parse_labels("1 person\n3 car"), ElementsAre("", "person", "", "car"));
  EXPECT_THAT(parse_labels("20 km/h\n30 km/h"), ElementsAre("20 km/h", "30 km/h"));
  EXPECT_THAT(parse_labels("1 euro\nother"), ElementsAre("1 euro", "other"));
  EXPECT_THAT(parse_labels("1\n0\n2"), ElementsAre("1", "0", "2"));
  EXPECT_THAT(parse_labels("1st\n2nd"), ElementsAre("1st", "2nd"));
  EXPECT_THAT(parse_labels("[PAD]\n{"), ElementsAre("[PAD]", "{"));
}

TEST(Labels, RefusalsNameTheCause) {
  using namespace std::string_view_literals;
  for (const auto& [text, cause] : {std::pair("\r\n\r\n"sv, "no labels"),
                                    {"\xFF\xFE"
                                     "a\0\n\0"sv,
                                     "UTF-16"},
                                    {"[\n\"cat\",\n\"dog\"\n]", "JSON"},
                                    {"0 cat\n0 dog", "both 'cat' and 'dog'"},
                                    {"0 cat\n4000000000 dog", "limit"}}) {
    EXPECT_THAT([text = text] { parse_labels(text); }, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace tercel
