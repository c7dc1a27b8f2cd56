#include "tercel/stream.h"

#include <gmock/gmock.h>

#include <latch>
#include <numeric>
#include <thread>

#include "base/temporary_folder.h"

namespace tercel {
namespace {

Image gray_dot(std::uint8_t& value) { return {{Plane{&value, 1}}, {1, 1}, PixelFormat::kGray}; }

int value_of(const Image& image) { return image.to_array(PixelFormat::kGray).values<std::uint8_t>()[0]; }

// Pushes 0, 1, 2 and so on from one byte of memory.
template <class Fed>
std::jthread count_into(const Fed& fed, int count) {
  return std::jthread([&fed, count] {
    for (std::uint8_t value = 0; value < count && fed.push(gray_dot(value));) ++value;
    fed.finish();
  });
}

TEST(Stream, FramesOverlapAndStillComeInOrder) {
  std::latch second_done(1);
  const auto fed = stream(std::vector<Camera>(), [&](const Image& image) {
    if (value_of(image) == 0) second_done.wait();
    if (value_of(image) == 1) second_done.count_down();
    return value_of(image);
  });
  const std::jthread feeder = count_into(fed, 200);
  int expected = 0;
  for (const auto& [frame, value] : fed) {
    EXPECT_EQ(frame.number, expected);
    EXPECT_EQ(value, expected++);
  }
  EXPECT_EQ(expected, 200);
}

TEST(Stream, AFailureBelongsToItsFrame) {
  const auto fed = stream(std::vector<Camera>(), [](const Image& image) {
    if (value_of(image) == 1) throw std::out_of_range("one");
    return value_of(image);
  });
  const std::jthread feeder = count_into(fed, 3);
  EXPECT_EQ(fed.next()->second, 0);
  EXPECT_THROW(fed.next(), std::out_of_range);
  EXPECT_EQ(fed.next()->second, 2);
  EXPECT_FALSE(fed.next());
}

TEST(Stream, ClosingFreesAFeederThatWaits) {
  const auto fed = stream(std::vector<Camera>(), value_of);
  EXPECT_THROW(fed.next(Seconds(0.01)), Error);
  const std::jthread feeder = count_into(fed, 200);
  EXPECT_EQ(fed.next()->second, 0);
  fed.close();
  EXPECT_FALSE(fed.next());
}

TEST(Stream, LeavingEarlyLosesNoFrame) {
  const TemporaryFolder folder;
  for (std::uint8_t value = 0; value < 20; ++value)
    gray_dot(value).save(folder.path() / (std::to_string(value) + ".png"));
  const Camera camera(folder.path());
  std::vector<int> seen;
  for (int round = 0; round < 7; ++round) {
    for (const auto& [frame, value] : stream(camera, value_of)) {
      seen.push_back(value);
      if (seen.size() % 3 == 0) break;
    }
    EXPECT_EQ(camera.stats().delivered, std::ssize(seen));
  }
  std::vector<int> all(20);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(seen, all);
}

}  // namespace
}  // namespace tercel
