// A real driver, with some of its functions replaced by ones that fail.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "backends/cpu/harness.h"
#include "backends/opencl/backend.h"
#include "backends/opencl/plan.h"
#include "base/temporary_folder.h"

namespace tercel::opencl {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;
using namespace std::chrono_literals;

const Api& real() {
  static const Api kApi = load_api();
  return kApi;
}

auto fails(ErrorKind kind, const std::string& text) {
  return Throws<Error>(AllOf(Property(&Error::kind, kind), Property(&Error::what, HasSubstr(text))));
}

class OpenClFaults : public testing::Test {
 protected:
  void SetUp() override {
    if (cpu::tested_device() == nullptr) GTEST_SKIP() << "set TERCEL_TEST_DEVICE=opencl";
    api = real();
    faulty = true;
  }

  std::unique_ptr<Plan> plan_of(const ir::Graph& graph) {
    settings.devices = {find_devices(api)[0]};
    return make_backend(settings, {})->plan(graph);
  }

  std::unique_ptr<Plan> negation() {
    ir::Graph graph;
    graph.origin = "minus";
    graph.outputs.push_back({"y", graph.add("Neg", {graph.add_input("x", DType::kFloat32, {1})})});
    return plan_of(graph);
  }

  static float run(const Plan& plan, const JobOptions& options = {}) {
    const float input = 3;
    float output = 0;
    plan.run(std::array<const void*, 1>{&input}, std::array<void*, 1>{&output}, options);
    return output;
  }

  // More often than a plan has lanes.
  static void expect_failures_then_success(const Plan& plan, const std::string& text) {
    for (int i = 0; i < 8; ++i) EXPECT_THAT([&] { run(plan); }, fails(ErrorKind::kDevice, text));
    faulty = false;
    EXPECT_EQ(run(plan), -3);
  }

  static inline std::atomic<bool> faulty;
  Api api{};
  Settings settings;
};

TEST_F(OpenClFaults, AFailedBuildGivesTheCompilersWords) {
  api.clCreateProgramWithSource = [](cl_context context, cl_uint, const char**, const size_t*, cl_int* status) {
    const char* text = "kernel void run() { nonsense; }";
    return real().clCreateProgramWithSource(context, 1, &text, nullptr, status);
  };
  EXPECT_THAT([&] { negation(); }, fails(ErrorKind::kDevice, "nonsense"));
}

TEST_F(OpenClFaults, ExhaustedMemoryIsALimit) {
  api.clCreateBuffer = [](cl_context, cl_mem_flags, size_t, void*, cl_int* status) -> cl_mem {
    *status = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  };
  EXPECT_THAT([&] { negation(); }, fails(ErrorKind::kLimit, "too little memory"));
}

TEST_F(OpenClFaults, ATensorPastTheLargestBufferIsRefused) {
  ir::Graph graph;
  graph.outputs.push_back({"y", graph.add("Neg", {graph.add_input("x", DType::kFloat32, {1 << 29})})});
  EXPECT_THAT([&] { plan_of(graph); }, fails(ErrorKind::kLimit, "need 2147483648 bytes"));
}

TEST_F(OpenClFaults, AKernelThatCannotStartIsNamed) {
  api.clEnqueueNDRangeKernel = [](auto... arguments) {
    return faulty ? CL_OUT_OF_RESOURCES : real().clEnqueueNDRangeKernel(arguments...);
  };
  expect_failures_then_success(*negation(), "failed to run node 'minus'");
}

TEST_F(OpenClFaults, AFailureInTheMiddleEndsOnlyThatRun) {
  api.clGetEventInfo = [](cl_event event, cl_event_info what, size_t size, void* state, size_t* needed) {
    const cl_int status = real().clGetEventInfo(event, what, size, state, needed);
    if (faulty) *static_cast<cl_int*>(state) = CL_DEVICE_NOT_AVAILABLE;
    return status;
  };
  expect_failures_then_success(*negation(), "failed to finish a run");
}

TEST_F(OpenClFaults, AHangTimesOutAndOtherModelsCarryOn) {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW);
  static cl_event gate;
  const std::unique_ptr<Plan> other = negation();
  api.clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t* offset,
                                  const size_t* items, const size_t* group, cl_uint, const cl_event*, cl_event* event) {
    return real().clEnqueueNDRangeKernel(queue, kernel, rank, offset, items, group, 1, &gate, event);
  };
  settings.patience = 200ms;
  const std::unique_ptr<Plan> plan = negation();
  gate = reinterpret_cast<decltype(&clCreateUserEvent)>(dlsym(library, "clCreateUserEvent"))(
      settings.devices[0]->context(), nullptr);
  EXPECT_THAT([&] { run(*plan, {.deadline = Clock::now()}); }, fails(ErrorKind::kTimeout, "timeout"));
  for (int i = 0; i < 4; ++i) EXPECT_THAT([&] { run(*plan); }, fails(ErrorKind::kTimeout, "has not answered"));
  EXPECT_EQ(run(*other), -3);

  reinterpret_cast<decltype(&clSetUserEventStatus)>(dlsym(library, "clSetUserEventStatus"))(gate, CL_COMPLETE);
  for (int tries = 0;; ++tries) {
    try {
      EXPECT_EQ(run(*plan), -3);
      break;
    } catch (const Error&) {
      ASSERT_LT(tries, 600);
    }
  }
}

TEST_F(OpenClFaults, ProgramsComeFromTheCacheUnlessItIsDamaged) {
  static int built;
  built = 0;
  api.clCreateProgramWithSource = [](auto... arguments) {
    ++built;
    return real().clCreateProgramWithSource(arguments...);
  };
  const TemporaryFolder folder;
  settings.cache = folder.path() / "new";
  for (int i = 0; i < 2; ++i) EXPECT_EQ(run(*negation()), -3);
  EXPECT_EQ(built, 1);
  const std::filesystem::path file = *std::filesystem::directory_iterator(settings.cache);
  std::filesystem::resize_file(file, std::filesystem::file_size(file) / 2);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(run(*negation()), -3);
  EXPECT_EQ(built, 2);
  settings.cache = file / "cannot be made";
  EXPECT_EQ(run(*negation()), -3);
}

TEST_F(OpenClFaults, InexactDivisionStaysAwayFromIntegers) {
  api.clGetDeviceInfo = [](cl_device_id id, cl_device_info what, size_t size, void* value, size_t* needed) {
    return what == CL_DEVICE_SINGLE_FP_CONFIG ? CL_SUCCESS : real().clGetDeviceInfo(id, what, size, value, needed);
  };
  cpu::Network network(cpu::Storage::kInt8, 0);
  network.output(network.apply("Div", {network.input({9}), network.input({9})}));
  EXPECT_THAT(plan_of(network.graph)->info().steps,
              Contains(testing::Field(&StepInfo::reason, HasSubstr("does not divide exactly"))));
}

}  // namespace
}  // namespace tercel::opencl
