#include "capture/address.h"

#include <gmock/gmock.h>

#include <random>

#include "base/module.h"

namespace tercel {
namespace {

TEST(Address, PasswordsAreHidden) {
  for (const auto& [text, shown] : std::vector<std::pair<const char*, const char*>>{
           {"rtsp://admin:hunter2@cam:554/live", "rtsp://admin:***@cam:554/live"},
           {"rtsp://admin:p@ss/w#rd 1@cam/live", "rtsp://admin:***@cam/live"},
           {"rtsp://me@example.org:hunter2@cam", "rtsp://me@example.org:***@cam"},
           {"http://cam/video?user=a&PWD=hunter2&x=1", "http://cam/video?user=a&PWD=***&x=1"},
           {"rtsp://cam/user=admin_password=hunter2", "rtsp://cam/user=admin_password=***"},
           {"rtspsrc location=rtsp://a:b@cam user-pw = \"x \\\" y\" ! fakesink",
            "rtspsrc location=rtsp://a:***@cam user-pw = *** ! fakesink"},
           {"rtsp://a:b@one rtsp://c:d@two", "rtsp://a:***@one rtsp://c:***@two"},
           {"rtsp://cam:554/live: no answer", "rtsp://cam:554/live: no answer"},
           {"expected key=value", "expected key=value"},
           {"videos/a@b:c.mp4", "videos/a@b:c.mp4"},
       }) {
    EXPECT_EQ(without_passwords(text), shown);
    EXPECT_EQ(without_passwords(shown), shown);
  }
}

TEST(Address, APastedPasswordStaysOutOfTheUrlAndOfTheName) {
  constexpr std::string_view kLetters = "ab1@:/?#!&= ";
  std::mt19937 random(3);
  for (int round = 0; round < 2000; ++round) {
    std::string password = "X";
    for (auto count = random() % 8; count > 0; --count) password += kLetters[random() % kLetters.size()];
    password += "Z";
    const std::string url = "rtsp://user:" + password + "@cam:554/live";
    const Address address = parse_address(url);
    ASSERT_EQ(address.place, "rtsp://cam:554/live") << url;
    ASSERT_EQ(address.password, password);
    ASSERT_EQ(shown_name(url, address), "rtsp://user:***@cam:554/live");
  }
}

TEST(Address, EachKindOfNameIsTold) {
  using Kind = Address::Kind;
  EXPECT_EQ(parse_address("2").place, "/dev/video2");
  EXPECT_EQ(parse_address("videotestsrc ! appsink").kind, Kind::kPipeline);
  EXPECT_EQ(parse_address("gst://videotestsrc").place, "videotestsrc");
  EXPECT_EQ(parse_address("rtsp://cam/a ! filesink location=x").kind, Kind::kUrl);
  EXPECT_EQ(parse_address("RTSP://u:p%40%2f@cam").password, "p@/");
  EXPECT_EQ(parse_address("http://cam:80/a@b").place, "http://cam:80/a@b");
  EXPECT_THROW(parse_address("no-such-file.mp4"), Error);
}

TEST(Module, OneThatWasNotBuiltSaysWhatToInstall) {
  EXPECT_THAT([] { load_module({"absent", "Absent", "libabsent1", "libabsent-dev"}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("apt-get install libabsent-dev libabsent1")));
}

}  // namespace
}  // namespace tercel
