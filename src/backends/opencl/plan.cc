// Each run in progress has a lane: a queue, an arena, and host memory that transfers go through. So one run's transfers
// overlap another's kernels, and a run that is given up can be left to the device, which never sees a caller's buffer.
#include "backends/opencl/plan.h"

#include <cstring>
#include <thread>

#include "backends/opencl/kernels/parameters.h"

namespace tercel::opencl {
namespace {

constexpr std::size_t kLanesPerDevice = 3;

using Events = std::vector<Owned<cl_event>>;

Owned<cl_mem> make_buffer(Device& device, cl_mem_flags flags, int64_t bytes, void* contents = nullptr) {
  return device.create(fmt::format("allocate {} bytes", bytes), device.api().clReleaseMemObject,
                       device.api().clCreateBuffer, device.context(), flags, bytes, contents);
}

class Lane {
 public:
  Lane(std::shared_ptr<Device> owner, cl_mem constants, const Recipe& recipe, const Settings& settings, bool timed)
      : device_(std::move(owner)),
        api_(device_->api()),
        queue_(device_->create("make a queue", api_.clReleaseCommandQueue, api_.clCreateCommandQueue,
                               device_->context(), device_->id(), timed ? CL_QUEUE_PROFILING_ENABLE : 0)),
        arena_(make_buffer(*device_, CL_MEM_READ_WRITE, recipe.info.working_bytes)),
        timed_(timed) {
    for (const Launch& launch : recipe.launches) {
      if (kernels_.contains(launch.program)) continue;
      Owned<cl_kernel> kernel = device_->create("make a kernel", api_.clReleaseKernel, api_.clCreateKernel,
                                                device_->program(launch.program, settings.cache), "run");
      set_argument(kernel.get(), 0, arena_.get());
      set_argument(kernel.get(), 1, constants);
      kernels_.emplace(launch.program, std::move(kernel));
    }
    int64_t bytes = 0;
    for (const auto* regions : {&recipe.inputs, &recipe.outputs}) {
      for (const Region& region : *regions) bytes += region.bytes;
    }
    staging_ = make_buffer(*device_, CL_MEM_ALLOC_HOST_PTR, bytes);
    cl_int status = CL_SUCCESS;
    host_ = static_cast<std::byte*>(api_.clEnqueueMapBuffer(
        queue_.get(), staging_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &status));
    device_->check(status, "map memory");
  }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() {
    api_.clEnqueueUnmapMemObject(queue_.get(), staging_.get(), host_, 0, nullptr, nullptr);
    api_.clFinish(queue_.get());
  }

  void start(const Recipe& recipe, std::span<const void* const> inputs) {
    events_.clear();
    std::byte* host = host_;
    for (std::size_t i = 0; i < inputs.size(); host += recipe.inputs[i++].bytes) {
      const auto [offset, bytes] = recipe.inputs[i];
      std::memcpy(host, inputs[i], bytes);
      device_->check(
          api_.clEnqueueWriteBuffer(queue_.get(), arena_.get(), CL_FALSE, offset, bytes, host, 0, nullptr, nullptr),
          "take an input");
    }
    for (std::size_t i = 0; i < recipe.launches.size(); ++i) {
      const Launch& launch = recipe.launches[i];
      cl_kernel kernel = kernels_.at(launch.program).get();
      set_argument(kernel, 2, launch.parameters);
      const std::size_t group = kGroupSize;
      const std::size_t items = round_up<std::size_t>(launch.items, group);
      cl_event event = nullptr;
      const cl_int status = api_.clEnqueueNDRangeKernel(queue_.get(), kernel, 1, nullptr, &items, &group, 0, nullptr,
                                                        timed_ ? &event : nullptr);
      if (status != CL_SUCCESS) device_->check(status, fmt::format("run node '{}'", recipe.info.steps[i].name));
      if (timed_) events_.emplace_back(event, api_.clReleaseEvent);
    }
    results_ = host;
    for (const auto [offset, bytes] : recipe.outputs) {
      cl_event event = nullptr;
      device_->check(
          api_.clEnqueueReadBuffer(queue_.get(), arena_.get(), CL_FALSE, offset, bytes, host, 0, nullptr, &event),
          "give an output");
      events_.emplace_back(event, api_.clReleaseEvent);
      host += bytes;
    }
    device_->check(api_.clFlush(queue_.get()), "start a run");
  }

  bool has_finished() const {
    cl_int state = CL_COMPLETE;
    device_->check(
        api_.clGetEventInfo(events_.back().get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
        "finish a run");
    device_->check(std::min(state, CL_SUCCESS), "finish a run");
    return state == CL_COMPLETE;
  }

  void deliver(const Recipe& recipe, std::span<void* const> outputs) const {
    const std::byte* host = results_;
    for (std::size_t i = 0; i < outputs.size(); host += recipe.outputs[i++].bytes)
      std::memcpy(outputs[i], host, recipe.outputs[i].bytes);
  }

  double seconds_of(std::size_t launch) const {
    const auto nanoseconds = [&](cl_profiling_info when) {
      cl_ulong time = 0;
      device_->check(api_.clGetEventProfilingInfo(events_[launch].get(), when, sizeof time, &time, nullptr),
                     "time a kernel");
      return time;
    };
    return static_cast<double>(nanoseconds(CL_PROFILING_COMMAND_END) - nanoseconds(CL_PROFILING_COMMAND_START)) / 1e9;
  }

 private:
  template <class T>
  void set_argument(cl_kernel kernel, cl_uint index, T value) const {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a buffer is passed as its handle
    device_->check(api_.clSetKernelArg(kernel, index, sizeof value, static_cast<const void*>(&value)),
                   "set up a kernel");
  }

  std::shared_ptr<Device> device_;
  const Api& api_;
  Owned<cl_command_queue> queue_;
  Owned<cl_mem> arena_;
  Owned<cl_mem> staging_{nullptr, nullptr};
  std::map<Program, Owned<cl_kernel>> kernels_;
  Events events_;
  std::byte* host_ = nullptr;
  const std::byte* results_ = nullptr;
  bool timed_;
};

// What a plan holds on its devices. Slot i is on device i % count.
struct Holdings {
  struct Slot {
    std::atomic<bool> taken;
    std::unique_ptr<Lane> lane;
  };
  explicit Holdings(std::size_t devices) : slots(devices * kLanesPerDevice) {}

  std::vector<Owned<cl_mem>> constants;
  std::vector<Slot> slots;
};

class DevicePlan final : public Plan {
 public:
  DevicePlan(Recipe recipe, Settings settings)
      : recipe_(std::move(recipe)),
        settings_(std::move(settings)),
        holdings_(new Holdings(settings_.devices.size()), [](const Holdings* holdings) {
          if (owns_drivers()) delete holdings;
        }) {
    for (const auto& device : settings_.devices) {
      holdings_->constants.push_back(make_buffer(*device, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR,
                                                 std::ssize(recipe_.constants), recipe_.constants.data()));
    }
    recipe_.constants = std::vector<std::byte>();
    for (std::size_t i = 0; i < settings_.devices.size(); ++i) holdings_->slots[i].lane = make_lane(i, false);
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           const JobOptions& options) const override {
    run_in_a_lane(inputs, outputs, options, false);
  }

  std::vector<double> time_steps(std::span<const void* const> inputs, std::span<void* const> outputs,
                                 const JobOptions& options) const override {
    return run_in_a_lane(inputs, outputs, options, true);
  }

  PlanInfo info() const override { return recipe_.info; }

 private:
  const std::shared_ptr<Device>& device_of(std::size_t slot) const {
    return settings_.devices[slot % settings_.devices.size()];
  }

  std::unique_ptr<Lane> make_lane(std::size_t slot, bool timed) const {
    return std::make_unique<Lane>(device_of(slot), holdings_->constants[slot % settings_.devices.size()].get(), recipe_,
                                  settings_, timed);
  }

  // OpenCL has no wait that can time out. The naps grow with the wait, and make it a thirtieth longer at most.
  template <class Ready>
  void wait_until(const Ready& ready, const Device& device, const JobOptions& options) const {
    constexpr auto kShortestNap = std::chrono::microseconds(60);
    constexpr Clock::duration kLongestNap = std::chrono::milliseconds(5);
    for (const Clock::time_point start = Clock::now(); !ready();) {
      check_deadline(options);
      const Clock::duration waited = Clock::now() - start;
      if (waited > settings_.patience) {
        fail(ErrorKind::kTimeout, "{} has not answered for {} s; if it is only slow, raise the device option 'timeout'",
             device.name(), settings_.patience.count());
      }
      if (waited / 30 < kShortestNap) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min(waited / 30, kLongestNap));
      }
    }
  }

  std::vector<double> run_in_a_lane(std::span<const void* const> inputs, std::span<void* const> outputs,
                                    const JobOptions& options, bool timed) const {
    refuse_fork_child();
    std::size_t index = 0;
    const auto take_slot = [&] {
      for (index = 0; index < holdings_->slots.size(); ++index) {
        if (!holdings_->slots[index].taken.exchange(true)) return true;
      }
      return false;
    };
    wait_until(take_slot, *device_of(0), options);
    Holdings::Slot& slot = holdings_->slots[index];
    std::vector<double> seconds;
    try {
      if (timed || slot.lane == nullptr) slot.lane = make_lane(index, timed);
      slot.lane->start(recipe_, inputs);
      wait_until([&] { return slot.lane->has_finished(); }, *device_of(index), options);
      slot.lane->deliver(recipe_, outputs);
      for (std::size_t i = 0; timed && i < recipe_.launches.size(); ++i) seconds.push_back(slot.lane->seconds_of(i));
      if (timed) slot.lane.reset();
    } catch (...) {
      // Closing the lane waits for the device, perhaps for ever. Its slot stays taken meanwhile.
      const auto close = [holdings = holdings_, &slot] {
        slot.lane.reset();
        slot.taken = false;
      };
      if (!start_thread("tercel-opencl", {}, close)) close();
      throw;
    }
    slot.taken = false;
    return seconds;
  }

  Recipe recipe_;
  Settings settings_;
  std::shared_ptr<Holdings> holdings_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(Recipe recipe, Settings settings) {
  return std::make_unique<DevicePlan>(std::move(recipe), std::move(settings));
}

}  // namespace tercel::opencl
