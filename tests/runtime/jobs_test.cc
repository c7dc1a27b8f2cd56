#include <gmock/gmock.h>
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <random>
#include <thread>

#include "base/gate.h"
#include "base/tensor.h"
#include "graph/graph.h"
#include "tercel/model.h"
#include "tercel/system.h"

namespace tercel {
namespace {

using testing::Each;
using testing::ElementsAre;

// y = x + `steps`, in so many steps, each of several tiles if x is long.
Graph counting(int64_t length, int steps = 3) {
  ir::Graph graph;
  ir::ValueId value = graph.add_input("x", DType::kFloat32, {1, 1, length});
  for (int i = 0; i < steps; ++i) {
    const ir::ValueId largest = graph.add("ReduceMax", {value, graph.add_ints({2})});
    value = graph.add("Add", {graph.add("Max", {value, largest}), graph.add_scalar(1)});
  }
  graph.outputs = {{"y", value}};
  return Graph(std::move(graph));
}

Tensor filled(int64_t length, float value) { return make_tensor(std::vector(length, value), {1, 1, length}); }

std::optional<ErrorKind> ending_of(const Job& job) {
  try {
    job.result();
    return std::nullopt;
  } catch (const Error& error) {
    return error.kind();
  }
}

class Jobs : public testing::Test {
  void SetUp() override { set_thread_pool(2); }
  void TearDown() override { set_thread_pool(0); }
};

TEST_F(Jobs, CopyTheirInputsOrKeepTheirOwners) {
  const Model model = load(counting(8));
  std::optional<Gate> gate(std::in_place);
  std::vector<float> reused(8, 1);
  const Job copying = model.submit({reused.data(), {1, 8}});
  reused.assign(8, -1);
  std::optional<Tensor> shared = filled(8, 2);
  const std::weak_ptr memory = shared->storage();
  const Job sharing = model.submit(*shared, {.share_inputs = true});
  shared.reset();
  EXPECT_FALSE(memory.expired());
  gate.reset();
  EXPECT_THAT(to_vector<float>(copying.result()[0]), Each(4));
  EXPECT_THAT(to_vector<float>(sharing.result()[0]), Each(5));
  EXPECT_TRUE(memory.expired());
}

TEST_F(Jobs, EndByCancellationOrTimeoutWhetherQueuedOrStarted) {
  const Model model = load(counting(8), {.threads = 1, .max_queue = 1});
  const Gate gate;
  std::vector<float> out(8, -1);
  const RunOptions into_out{.out = {{"y", {out.data(), {1, 8}}}}};
  const Job started = model.submit(filled(8, 0), into_out);
  const Job queued = model.submit(filled(8, 0), into_out);
  EXPECT_TRUE(started.running());
  EXPECT_EQ(ending_of(model.submit(filled(8, 0), {.timeout = Seconds(0.001)})), ErrorKind::kTimeout);  // with no room
  EXPECT_EQ(std::pair(model.stats().queued, model.stats().running), std::pair(1, 1));
  EXPECT_TRUE(queued.cancel());
  EXPECT_EQ(ending_of(model.submit(filled(8, 0), {.timeout = Seconds(0.001)})), ErrorKind::kTimeout);  // in the queue
  EXPECT_TRUE(started.cancel());
  EXPECT_EQ(ending_of(model.submit(filled(8, 0), {.timeout = Seconds(0.01)})), ErrorKind::kTimeout);  // on a runner
  EXPECT_EQ(ending_of(started), ErrorKind::kCancelled);
  EXPECT_THAT(out, Each(-1));
  const Statistics stats = model.stats();
  EXPECT_THAT((std::array{stats.completed, stats.cancelled, stats.timed_out}), ElementsAre(0, 2, 3));
}

// The order in which the jobs of models with these priorities end, on one core, when `count` of each are queued.
std::vector<int> order_of(const std::vector<int>& priorities, int count) {
  set_thread_pool(1);
  std::mutex mutex;
  std::vector<int> order;
  std::vector<Job> jobs;
  std::optional<Gate> gate(std::in_place);
  // It takes the one runner that a less urgent job could have, until all are queued.
  const Job first = load(counting(8), {.priority = Gate::kPriority - 1}).submit(filled(8, 0));
  for (int number = 0; number < std::ssize(priorities); ++number) {
    const Model model = load(counting(8), {.priority = priorities[number]});
    for (int i = 0; i < count; ++i) {
      const Tensor input = filled(8, 0);
      TensorView view = input;
      view.owner = std::shared_ptr<void>(nullptr, [&, input, number](void*) {  // a runner drops it as the job ends
        const std::lock_guard lock(mutex);
        order.push_back(number);
      });
      jobs.push_back(model.submit(view, {.share_inputs = true}));
    }
  }
  gate.reset();
  for (const Job& job : jobs) job.result();
  return order;
}

TEST_F(Jobs, GoByPriority) { EXPECT_THAT(order_of({0, 5, -1}, 2), ElementsAre(1, 1, 0, 0, 2, 2)); }

TEST_F(Jobs, OfEqualsTakeTurns) {
  const std::vector<int> order = order_of({0, 0, 0}, 20);
  EXPECT_THAT(std::vector(order.begin(), order.begin() + 3), ElementsAre(0, 1, 2));
}

TEST_F(Jobs, GoOnAfterAnUrgentOneThatNeverNeedsThePool) {
  set_thread_pool(4);
  const Model slow = load(counting(8192, 30));
  const Model tiny = load(counting(8, 0), {.priority = 1});
  for (int round = 0; round < 20; ++round) {
    std::vector<Job> jobs;
    for (int i = 0; i < 12; ++i) jobs.push_back((i % 4 == 1 ? tiny : slow).submit(filled(i % 4 == 1 ? 8 : 8192, 0)));
    for (const Job& job : jobs) EXPECT_EQ(ending_of(job), std::nullopt);
  }
}

TEST_F(Jobs, LeaveABatchOneByOne) {
  const Model model = load(counting(8), {.max_batch = 3, .batch_timeout = Seconds(1000)});
  std::optional<Gate> gate(std::in_place);
  const std::array jobs = {model.submit(filled(8, 0)), model.submit(filled(8, 10)), model.submit(filled(8, 20))};
  while (!jobs[1].running()) std::this_thread::yield();
  EXPECT_TRUE(jobs[1].cancel());
  gate.reset();
  EXPECT_THAT(to_vector<float>(jobs[0].result()[0]), Each(3));
  EXPECT_THAT(to_vector<float>(jobs[2].result()[0]), Each(23));
  EXPECT_EQ(model.stats().batched, 2);
}

TEST_F(Jobs, SurviveACallbackThatThrows) {
  std::promise<std::string> warning;
  set_log_handler([&](std::string_view text) { warning.set_value(std::string(text)); });
  std::optional<Gate> gate(std::in_place);
  const Job job = load(counting(8)).submit(filled(8, 1));
  std::promise<float> answer;
  job.add_done_callback([](const Job&) { throw std::runtime_error("oops"); });
  job.add_done_callback([&](const Job& ended) { answer.set_value(ended.result()[0].values<float>()[0]); });
  gate.reset();
  EXPECT_EQ(answer.get_future().get(), 4);
  EXPECT_THAT(warning.get_future().get(), testing::HasSubstr("oops"));
  set_log_handler({});
}

// One thread's part of the soak. Returns when all of its callbacks have been made.
void soak(int seed, int count, const Model& shared, std::array<std::atomic<int>, 3>& endings) {
  constexpr int64_t kLength = 8192;
  struct Pending {
    Job job;
    float expected;
    Tensor out;
    std::shared_ptr<std::atomic<int>> calls;
  };
  std::mt19937 random(seed);
  std::optional<Model> own;
  std::deque<Pending> pending;
  const auto settle = [&] {
    auto& [job, expected, out, calls] = pending.front();
    const std::optional<ErrorKind> ending = ending_of(job);
    ++endings.at(!ending ? 0 : ending == ErrorKind::kCancelled ? 1 : ending == ErrorKind::kTimeout ? 2 : 3);
    if (!ending) {
      EXPECT_EQ(std::ranges::count(to_vector<float>(job.result()[0]), expected), kLength);
    }
    std::ranges::fill(out.values<float>(), -1);  // a sanitizer sees it if the job still writes there
    calls->wait(0);
    EXPECT_EQ(*calls, 1);
    pending.pop_front();
  };
  for (int i = 0; i < count; ++i) {
    if (i % 50 == 0) {
      const auto below = [&](unsigned end) { return static_cast<int>(random() % end); };
      own = load(counting(kLength), {.threads = below(3),
                                     .priority = below(3) - 1,
                                     .max_batch = 1 + below(3),
                                     .batch_timeout = Seconds(below(2) * 2e-4),
                                     .max_queue = below(5)});
    }
    const Model& model = random() % 2 == 0 ? shared : *own;
    const auto value = static_cast<float>(seed * count + i);
    Tensor out(DType::kFloat32, {1, 1, kLength});
    RunOptions options{.share_inputs = random() % 2 == 0};
    if (random() % 2 == 0) options.out["y"] = {out.data(), out.dtype(), out.shape()};
    if (random() % 4 == 0) options.timeout = Seconds(1e-6 * static_cast<double>(random() % 3000));
    const auto calls = std::make_shared<std::atomic<int>>(0);
    pending.push_back({model.submit(filled(kLength, value), options), value + 3, out, calls});
    pending.back().job.add_done_callback([calls](const Job& job) {
      *calls += job.done() ? 1 : 100;
      calls->notify_all();
    });
    if (random() % 4 == 0) pending[random() % pending.size()].job.cancel();
    if (random() % 16 == 0) {
      EXPECT_EQ(model.run(filled(kLength, value))[0].values<float>()[kLength - 1], value + 3);
    }
    if (pending.size() > 8) settle();
  }
  while (!pending.empty()) settle();
}

// TERCEL_TEST_JOBS sets the length.
TEST_F(Jobs, EachEndOnceWithTheirOwnAnswerInASoak) {
  constexpr int kThreads = 8;
  constexpr int kRounds = 5;
  const char* given = std::getenv("TERCEL_TEST_JOBS");  // NOLINT(concurrency-mt-unsafe)
  const int count = (given != nullptr ? std::stoi(given) : 2000) / kThreads / kRounds;
  const Model shared = load(counting(8192));
  std::array<std::atomic<int>, 3> endings{};
  std::vector<double> megabytes;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i)
      threads.emplace_back(soak, round * kThreads + i, count, shared, std::ref(endings));
    threads.clear();
    megabytes.push_back(static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / 1e6);
  }
  const std::string report =
      fmt::format("{} completed, {} cancelled, {} timed out; MB in use: {:.1f}", endings[0].load(), endings[1].load(),
                  endings[2].load(), fmt::join(megabytes, ", "));
  if (given != nullptr) fmt::print("{}\n", report);
  EXPECT_EQ(endings[0] + endings[1] + endings[2], count * kThreads * kRounds);
  EXPECT_GT(endings[0], 0) << report;
  EXPECT_LT(megabytes.back() - megabytes.front(), 4) << report;
  EXPECT_EQ(std::pair(shared.stats().queued, shared.stats().running), std::pair(0, 0));
}

}  // namespace
}  // namespace tercel
