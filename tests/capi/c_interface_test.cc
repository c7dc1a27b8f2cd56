#include <gmock/gmock.h>
#include <tercel.h>

#include <future>
#include <protozero/pbf_writer.hpp>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// An ONNX model: z = a - b, all float32[1, 3].
std::string difference_model() {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  model.add_int64(1, 8);
  protozero::pbf_writer(model, 8).add_int64(2, 17);
  protozero::pbf_writer graph(model, 7);
  {
    protozero::pbf_writer node(graph, 1);
    for (const auto& [field, text] : {std::pair{1, "a"}, {1, "b"}, {2, "z"}, {4, "Sub"}}) node.add_string(field, text);
  }
  for (const auto& [field, name] : {std::pair{11, "a"}, {11, "b"}, {12, "z"}}) {
    protozero::pbf_writer port(graph, field);
    port.add_string(1, name);
    protozero::pbf_writer type(port, 2);
    protozero::pbf_writer tensor(type, 1);
    tensor.add_int32(1, 1);
    protozero::pbf_writer shape(tensor, 2);
    for (const int length : {1, 3}) protozero::pbf_writer(shape, 1).add_int64(1, length);
  }
  graph.commit();
  return bytes;
}

class CInterface : public testing::Test {
 protected:
  void load(const tercel_load_options& options = {}) {
    const std::string bytes = difference_model();
    ASSERT_EQ(tercel_load_bytes(bytes.data(), bytes.size(), &options, &model_), TERCEL_OK) << tercel_last_error();
  }
  void TearDown() override { tercel_model_free(model_); }

  static std::vector<float> values_of(const tercel_tensor* tensor) {
    const auto* first = static_cast<const float*>(tensor->data);
    return {first, first + tensor->shape[0] * tensor->shape[1]};
  }

  tercel_model* model_ = nullptr;
  std::array<float, 3> a_ = {5, 6, 7};
  std::array<float, 3> reversed_ = {1, 2, 3};
  int64_t backwards_ = -4;
  std::array<tercel_tensor, 2> inputs_ = {
      {{"b", &reversed_[2], TERCEL_FLOAT32, 1, {3}, &backwards_}, {"a", a_.data(), TERCEL_FLOAT32, 2, {1, 3}}}};
};

TEST_F(CInterface, RunsByNameOrByPosition) {
  load();
  tercel_tensor_info info;
  ASSERT_EQ(tercel_model_input(model_, 1, &info), TERCEL_OK);
  EXPECT_THAT(std::tuple(std::string(info.name), info.rank, info.shape[1], info.scale_count),
              testing::FieldsAre("b", 2, 3, 0));
  tercel_tensors* outputs = nullptr;
  ASSERT_EQ(tercel_model_run(model_, inputs_.data(), 2, nullptr, &outputs), TERCEL_OK);
  EXPECT_THAT(values_of(tercel_tensors_find(outputs, "z")), ElementsAre(2, 4, 6));
  EXPECT_EQ(tercel_tensors_at(outputs, 1), nullptr);
  tercel_tensors_free(outputs);

  inputs_[0].name = inputs_[1].name = nullptr;
  std::array<float, 3> z{};
  const tercel_buffer buffer = {nullptr, z.data(), TERCEL_FLOAT32, 1, {3}};
  const tercel_run_options options = {&buffer, 1};
  ASSERT_EQ(tercel_model_run(model_, inputs_.data(), 2, &options, nullptr), TERCEL_OK);
  EXPECT_THAT(z, ElementsAre(-2, -4, -6));
}

TEST_F(CInterface, JobsOutliveTheirHandlesAndTheirModel) {
  load({.max_batch = 2, .batch_timeout = 1000});
  std::array<tercel_job*, 3> jobs{};
  ASSERT_EQ(tercel_model_submit(model_, inputs_.data(), 2, nullptr, jobs.data()), TERCEL_OK);
  EXPECT_FALSE(tercel_job_wait(jobs[0], 0));
  EXPECT_TRUE(tercel_job_cancel(jobs[0]));
  EXPECT_EQ(tercel_job_result(jobs[0], nullptr), TERCEL_CANCELLED);
  tercel_statistics statistics;
  ASSERT_EQ(tercel_model_stats(model_, &statistics), TERCEL_OK);
  EXPECT_EQ(statistics.cancelled, 1);

  std::promise<tercel_tensors*> answer;
  const auto pass_on = [](const tercel_job* job, void* promise) {
    tercel_tensors* outputs = nullptr;
    tercel_job_result(job, &outputs);
    static_cast<std::promise<tercel_tensors*>*>(promise)->set_value(outputs);
  };
  ASSERT_EQ(tercel_model_submit(model_, inputs_.data(), 2, nullptr, &jobs[1]), TERCEL_OK);
  ASSERT_EQ(tercel_job_add_done_callback(jobs[1], pass_on, &answer), TERCEL_OK);
  ASSERT_EQ(tercel_model_submit(model_, inputs_.data(), 2, nullptr, &jobs[2]), TERCEL_OK);
  for (tercel_job* job : jobs) tercel_job_free(job);
  tercel_model_free(std::exchange(model_, nullptr));
  tercel_tensors* outputs = answer.get_future().get();
  ASSERT_NE(outputs, nullptr);
  EXPECT_THAT(values_of(tercel_tensors_at(outputs, 0)), ElementsAre(2, 4, 6));
  tercel_tensors_free(outputs);
}

TEST_F(CInterface, GivesAStatusAndAMessageForWhatIsWrong) {
  EXPECT_EQ(tercel_load("missing.onnx", nullptr, &model_), TERCEL_NOT_FOUND);
  EXPECT_THAT(tercel_last_error(), HasSubstr("missing.onnx"));
  EXPECT_EQ(tercel_load_bytes("junk", 4, nullptr, &model_), TERCEL_INVALID_MODEL);
  EXPECT_EQ(tercel_load(nullptr, nullptr, &model_), TERCEL_INVALID_ARGUMENT);
  EXPECT_EQ(tercel_model_run(nullptr, inputs_.data(), 2, nullptr, nullptr), TERCEL_INVALID_ARGUMENT);
  load();
  const auto refusal = [&](const auto& spoil) {
    auto inputs = inputs_;
    spoil(inputs[0]);
    EXPECT_EQ(tercel_model_run(model_, inputs.data(), 2, nullptr, nullptr), TERCEL_INVALID_ARGUMENT);
    return std::string(tercel_last_error());
  };
  EXPECT_THAT(refusal([](tercel_tensor& input) { input.rank = 9; }), HasSubstr("the most is 8"));
  EXPECT_THAT(refusal([](tercel_tensor& input) { input.name = nullptr; }), HasSubstr("name all"));
  EXPECT_THAT(refusal([](tercel_tensor& input) { input.name = "a"; }), HasSubstr("twice"));
  EXPECT_THAT(refusal([](tercel_tensor& input) { input.dtype = static_cast<tercel_dtype>(15); }), HasSubstr("dtype"));
  EXPECT_THAT(refusal([](tercel_tensor& input) { input.data = nullptr; }), HasSubstr("null pointer"));
}

}  // namespace
