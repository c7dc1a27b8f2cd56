#include <gmock/gmock.h>

#include <random>

#include "capture/scripted.h"

namespace tercel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

int first_pixel(const Frame& frame) { return frame.image.to_array(PixelFormat::kGray).values<std::uint8_t>()[0]; }

TEST(Capture, LatestKeepsTheNewestAndCountsTheRest) {
  const ScriptedCamera camera({.strategy = Strategy::latest(2)});
  for (int id = 1; id <= 7; ++id) camera.send(id);
  EXPECT_EQ(camera.read()->number, 5);
  EXPECT_EQ(first_pixel(*camera.read()), 7);
  EXPECT_EQ(camera.stats().skipped, 5);
  EXPECT_EQ(camera.stats().delivered, 2);
}

TEST(Capture, ALiveSourceIsNeverHeldUpByAFullQueue) {
  const ScriptedCamera camera({.strategy = Strategy::all(), .options = {{"queue", 3}}});
  for (int id = 1; id <= 4; ++id) camera.send(id);
  EXPECT_EQ(camera.stats().waiting, 3);
  EXPECT_EQ(camera.stats().skipped, 1);
  EXPECT_THAT(camera.await_events(1)[0].message, HasSubstr("the queue of 3 frames is full"));
}

TEST(Capture, EveryFrameIsDeliveredOrCountedByItsCause) {
  const ScriptedCamera camera({.strategy = Strategy::all()});
  std::mt19937 random(5);
  CameraStats expected;
  std::uint64_t id = 65400;  // it wraps on the way
  constexpr int kFrames = 400;
  for (int number = 0; number < kFrames; ++number, id = id % 65535 + 1) {
    const auto fate = number == 0 || number == kFrames - 1 ? 2 : random() % 4;
    if (fate == 0) {
      ++expected.missing;
    } else if (fate == 1) {
      ++expected.incomplete;
      camera.send({.status = Grab::Status::kIncomplete});
    } else {
      ++expected.delivered;
      camera.send(id);
      const Frame frame = *camera.read();
      ASSERT_EQ(frame.number, number);
      ASSERT_EQ(first_pixel(frame), id % 256);
    }
  }
  EXPECT_EQ(camera.stats().missing, expected.missing);
  EXPECT_EQ(camera.stats().incomplete, expected.incomplete);
  EXPECT_EQ(camera.stats().delivered, expected.delivered);
  EXPECT_THAT(camera.await_events(1)[0].message, HasSubstr("mend the cable"));
}

TEST(Capture, ACountThatStartsAfreshIsNoLoss) {
  EXPECT_EQ(frames_between(7, 8), 0);
  EXPECT_EQ(frames_between(65535, 1), 0);
  EXPECT_EQ(frames_between(65534, 2), 2);
  EXPECT_EQ(frames_between(65535, 65538), 2);
  EXPECT_EQ(frames_between(900, 1), 0);
  EXPECT_EQ(frames_between(0, 0), 0);
}

TEST(Capture, AScarceBufferIsCopiedAndGivenBack) {
  const ScriptedCamera camera;
  const auto memory = std::make_shared<std::uint8_t>(9);
  camera.send({.status = Grab::Status::kWhole,
               .picture = Pixels{{{memory.get(), 1}}, {1, 1}, PixelFormat::kGray, {}, memory, true}});
  EXPECT_EQ(memory.use_count(), 1);
  *memory = 0;
  EXPECT_EQ(first_pixel(*camera.read()), 9);
}

TEST(Capture, AnUnpluggedCameraComesBackWithItsSettingsAtAnySize) {
  const ScriptedCamera camera({.features = {{"Gain", 1}, {"Width", 4}}, .options = {{"stall_timeout", 0}}});
  camera.send(1);
  camera->set_feature("Gain", 2);
  camera->set_feature("GainSelector", "Red");
  camera->set_feature("Gain", 3);
  camera.plug(false);
  camera.await_attempts(3);
  EXPECT_FALSE(camera.stats().connected);
  EXPECT_THROW(camera->feature("Gain"), Error);
  camera.plug(true);
  camera.send(1, 8);

  const Frame frame = *camera.read();
  EXPECT_EQ(frame.image.width(), 8);
  EXPECT_EQ(frame.number, 1);
  EXPECT_EQ(camera.stats().reconnects, 1);
  EXPECT_EQ(camera.features(), (Features{{"Width", 4}, {"Gain", 2}, {"GainSelector", "Red"}, {"Gain", 3}}));
  const std::vector<CameraEvent> events = camera.await_events(2);
  EXPECT_THAT(events, ElementsAre(testing::Field(&CameraEvent::kind, EventKind::kLost),
                                  testing::Field(&CameraEvent::kind, EventKind::kReconnected)));
  EXPECT_THAT(events[0].message, HasSubstr("the plug was pulled"));
}

TEST(Capture, ASilentStreamIsRestarted) {
  const ScriptedCamera camera({.options = {{"stall_timeout", 0.02}}});
  camera.await_attempts(2);
  EXPECT_THAT(camera.await_events(1)[0].message, HasSubstr("no frame came for 0.02 s"));
}

TEST(Capture, ItGivesUpAndClosesWhileTheDriverHangs) {
  const ScriptedCamera camera({.give_up_after = Seconds(0.3)});
  camera.hang(true);
  camera.plug(false);
  EXPECT_THAT([&] { camera.read(); }, testing::ThrowsMessage<Error>(HasSubstr("not back within 0.3 s")));
  EXPECT_EQ(camera.await_events(2)[1].kind, EventKind::kGaveUp);
  camera->close();
  EXPECT_FALSE(camera.read());
}

TEST(Capture, AFileThatFailsIsNotOpenedAgain) {
  const ScriptedCamera camera({}, false);
  camera.send(1);
  camera.plug(false);
  EXPECT_EQ(camera.read()->number, 0);
  EXPECT_THAT([&] { camera.read(); }, testing::ThrowsMessage<Error>(HasSubstr("scripted: the plug was pulled")));
}

}  // namespace
}  // namespace tercel
