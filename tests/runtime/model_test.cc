#include "tercel/model.h"

#include <gmock/gmock.h>

#include "backends/reference/backend.h"
#include "base/tensor.h"
#include "runtime/buffers.h"
#include "runtime/plan_cache.h"

namespace tercel {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// z = a - b, and then a itself under the name "same".
ir::Graph difference(const Shape& shape) {
  ir::Graph graph;
  const ir::ValueId a = graph.add_input("a", DType::kFloat32, shape);
  const ir::ValueId b = graph.add_input("b", DType::kFloat32, shape);
  graph.outputs = {{"z", graph.add("Sub", {a, b}), {"difference"}}, {"same", a}};
  return graph;
}

TEST(Model, RunsOnTheCallersMemory) {
  const Model model = load(Graph(difference({1, 3})));
  const std::array<float, 3> a = {5, 6, 7};
  const std::array<double, 3> reversed = {1, 2, 3};
  std::array<float, 3> z{};
  const Outputs outputs = model.run({{"b", {&reversed[2], DType::kFloat64, {3}, {-8}}}, {"a", {a.data(), {1, 3}}}},
                                    {.out = {{"difference", {z.data(), {3}}}}});
  EXPECT_THAT(z, ElementsAre(2, 4, 6));
  EXPECT_EQ(outputs["z"].data(), z.data());
  EXPECT_EQ(outputs.name(1), "same");
  EXPECT_THAT(to_vector<float>(outputs[1]), ElementsAre(5, 6, 7));
  EXPECT_NE(outputs[1].data(), a.data());
  EXPECT_THROW(outputs[2], Error);
  EXPECT_THAT([&] { outputs["y"]; }, ThrowsMessage<Error>(HasSubstr("'z', 'same'")));
}

TEST(Model, CopiesNoInputThatMatches) {
  const Tensor pixels = zeros(DType::kUint8, {2, 3});
  const TensorInfo input{"x", {1, 2, 3}, DType::kUint8};
  EXPECT_EQ(runtime::accept_input(pixels, input).data(), pixels.data());
  EXPECT_EQ(runtime::accept_input({pixels.data(), DType::kUint8, {1, 2, 3}, {99, 3, 1}}, input).data(), pixels.data());
}

TEST(Model, RefusesAViewThatMakesNoSense) {
  const Model model = load(Graph(difference({kFreeAxis})));
  const Tensor good = zeros(DType::kFloat32, {2});
  const auto run = [&](const TensorView& view) { return [&, view] { model.run({{"a", good}, {"b", view}}); }; };
  EXPECT_THAT(run({nullptr, DType::kFloat32, {2}}), ThrowsMessage<Error>(HasSubstr("'b' has a null pointer")));
  EXPECT_THAT(run({good.data(), DType::kFloat32, {2}, {4, 4}}), ThrowsMessage<Error>(HasSubstr("2 strides")));
  EXPECT_THAT(run({good.data(), DType::kFloat32, {-1}}), ThrowsMessage<Error>(HasSubstr("input 'b'")));
}

TEST(PlanCache, KeepsThePlansThatWereUsedLast) {
  runtime::PlanCache cache(reference::make_backend());
  const runtime::OpenGraph graph(difference({kFreeAxis}), {false, false});
  const auto plan_for = [&](int64_t length) {
    return cache.get(graph, std::vector<Tensor>(2, zeros(DType::kFloat32, {length})));
  };
  const auto used_often = plan_for(0);
  const std::weak_ptr used_once = plan_for(1);
  for (int64_t length = 2; length <= int64_t{runtime::PlanCache::kMaxPlans}; ++length) {
    EXPECT_FALSE(used_once.expired());
    plan_for(length);
    EXPECT_EQ(plan_for(0), used_often);
  }
  EXPECT_TRUE(used_once.expired());
}

}  // namespace
}  // namespace tercel
