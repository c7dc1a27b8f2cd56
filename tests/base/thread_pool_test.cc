#include "base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "base/error.h"
#include "tercel/system.h"

namespace tercel {
namespace {

class Tiles final : public Work {
 public:
  Tiles(std::vector<std::uint32_t> counts, std::function<void(std::size_t, std::uint32_t, int)> body)
      : ends_(std::move(counts)), body_(std::move(body)) {
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  }
  std::span<const std::uint32_t> step_ends() const override { return ends_; }
  void run_tile(std::size_t step, std::uint32_t tile, int slot) const override { body_(step, tile, slot); }

 private:
  std::vector<std::uint32_t> ends_;
  std::function<void(std::size_t, std::uint32_t, int)> body_;
};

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

}  // namespace
}  // namespace tercel
