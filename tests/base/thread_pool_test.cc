#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/gate.h"
#include "base/tile_board.h"

namespace tercel {
namespace {

class ThreadPool : public ::testing::Test {
  void SetUp() override { set_thread_pool(4); }
  void TearDown() override { set_thread_pool(0); }
};

TEST_F(ThreadPool, RunsEachTileOnceAndStepsInOrderForSeveralCallers) {
  const auto call = [] {
    const std::vector<std::uint32_t> counts = {7, 1, 30, 2, 2, 9};
    for (int round = 0; round < 50; ++round) {
      std::vector<std::atomic<std::uint64_t>> done(counts.size());
      std::array<std::atomic<bool>, 3> busy{};
      run_on_pool(Tiles(counts,
                        [&](std::size_t step, std::uint32_t tile, int slot) {
                          EXPECT_FALSE(busy.at(slot).exchange(true));
                          EXPECT_TRUE(step == 0 || done[step - 1] == (std::uint64_t{1} << counts[step - 1]) - 1);
                          std::this_thread::yield();
                          done[step] += std::uint64_t{1} << tile;
                          busy.at(slot) = false;
                        }),
                  {.threads = 3});
      EXPECT_EQ(done.back(), (1U << counts.back()) - 1);
    }
  };
  const std::array<std::jthread, 3> callers = {std::jthread(call), std::jthread(call), std::jthread(call)};
}

TEST_F(ThreadPool, AStepSeesAllThatTheOneBeforeItWrote) {
  constexpr std::uint32_t kTiles = 9;
  constexpr int kSteps = 300;
  std::array<std::array<int, kTiles>, 2> numbers{};
  const auto count_up = [&](std::size_t step, std::uint32_t tile, int) {
    numbers[(step + 1) % 2][tile] = std::ranges::min(numbers[step % 2]) + 1;
    if (tile == step % kTiles) std::this_thread::yield();
  };
  run_on_pool(Tiles(std::vector(kSteps, kTiles), count_up), {.threads = 4});
  EXPECT_EQ(std::ranges::min(numbers[kSteps % 2]), kSteps);
}

TEST_F(ThreadPool, AFailingTileEndsItsJobAlone) {
  std::atomic<int> later_tiles = 0;
  const auto fail_once = [&](std::size_t step, std::uint32_t tile, int) {
    if (step == 0 && tile == 5) invalid_argument("tile 5");
    if (step == 1) ++later_tiles;
  };
  EXPECT_THROW(run_on_pool(Tiles({20, 20}, fail_once), {.threads = 4}), Error);
  EXPECT_EQ(later_tiles, 0);
  run_on_pool(Tiles({5, 20}, fail_once), {.threads = 4});
  EXPECT_EQ(later_tiles, 20);
}

TEST_F(ThreadPool, NoTileStartsAfterTheDeadline) {
  for (const int threads : {1, 4}) {
    EXPECT_THROW(run_on_pool(Tiles({8}, [](std::size_t, std::uint32_t, int) { ADD_FAILURE(); }),
                             {.threads = threads, .deadline = Clock::now()}),
                 Error);
  }
}

TEST_F(ThreadPool, AnUrgentRunTakesTheCoresInTheMiddleOfAnother) {
  std::optional<Gate> gate;
  std::latch begun(1);
  std::latch gate_is_shut(1);
  std::atomic<int> done = 0;
  std::atomic<int> checks = 0;
  const auto count = [&](std::size_t step, std::uint32_t, int) {
    if (step == 0) begun.count_down();
    if (step == 0) gate_is_shut.wait();
    ++done;
  };
  const auto watch = [&] { return ++checks, Clock::now(); };
  std::jthread caller([&] { run_on_pool(Tiles({1, 50}, count), {.threads = 4, .model = this, .watch = watch}); });
  begun.wait();
  gate.emplace();
  gate_is_shut.count_down();
  while (checks < 100) std::this_thread::yield();
  EXPECT_EQ(done, 1);
  int for_no_model = 0;
  run_on_pool(Tiles({5}, [&](std::size_t, std::uint32_t, int) { ++for_no_model; }), {.threads = 4});
  EXPECT_EQ(for_no_model, 5);
  gate.reset();
  caller.join();
  EXPECT_EQ(done, 51);
}

TEST_F(ThreadPool, ARunInsideATileStaysOnItsThread) {
  std::atomic<int> inner = 0;
  const auto nest = [&](std::size_t, std::uint32_t, int) {
    run_on_pool(Tiles({4}, [&](std::size_t, std::uint32_t, int slot) { inner += 1 + slot; }), {.threads = 4});
  };
  run_on_pool(Tiles({8}, nest), {.threads = 4, .priority = 1});
  EXPECT_EQ(inner, 32);
}

TEST(TileBoard, GivesEachSlotItsOwnPartOfEveryStep) {
  const std::array<std::uint32_t, 3> ends = {5, 6, 10};
  TileBoard board(ends, 2);
  EXPECT_EQ(board.take(0, 1), 3U);
  EXPECT_EQ(board.take(0, 1), 4U);
  EXPECT_EQ(board.take(0, 1), std::nullopt);
  EXPECT_EQ(board.take(0, 0, true), 2U);
  EXPECT_EQ(board.take(0, 0), 0U);
  EXPECT_EQ(board.take(0, 0), 1U);
  EXPECT_FALSE(board.finish(0, 3));
  EXPECT_TRUE(board.finish(0, 2));
  EXPECT_FALSE(board.has_range(1, 1));
  EXPECT_EQ(board.take(1, 0, true), 0U);
  EXPECT_EQ(board.take(1, 0), std::nullopt);
  EXPECT_TRUE(board.finish(1, 1));
  EXPECT_EQ(board.current_step(0), 2U);
  EXPECT_EQ(board.take(2, 1), 2U);
  EXPECT_EQ(board.take(0, 1), std::nullopt);  // for a thread that is late
}

}  // namespace
}  // namespace tercel
