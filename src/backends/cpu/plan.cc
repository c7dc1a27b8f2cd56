#include "backends/cpu/plan.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/resources.h"
#include "base/tensor.h"

namespace tercel::cpu {
namespace {

// The memory of one run.
struct Workspace {
  std::shared_ptr<void> memory;
  std::vector<byte*> buffers;
  std::vector<Scratch> scratches;  // one for each thread
};

// Keeps the workspaces of finished runs for later ones, up to a bound. It takes no lock, so a fork cannot leave it
// stuck.
class WorkspacePool {
 public:
  struct GiveBack {
    WorkspacePool* pool;
    void operator()(Workspace* workspace) const { pool->give_back(std::unique_ptr<Workspace>(workspace)); }
  };
  using Loan = std::unique_ptr<Workspace, GiveBack>;

  explicit WorkspacePool(std::size_t most) : idle_(most) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool() {
    while (take() != nullptr) {
    }
  }

  std::unique_ptr<Workspace> take() {
    for (std::atomic<Workspace*>& place : idle_) {
      if (Workspace* workspace = place.exchange(nullptr)) return std::unique_ptr<Workspace>(workspace);
    }
    return nullptr;
  }

  void give_back(std::unique_ptr<Workspace> workspace) {
    for (std::atomic<Workspace*>& place : idle_) {
      workspace.reset(place.exchange(workspace.release()));
      if (workspace == nullptr) return;
    }
  }

 private:
  std::vector<std::atomic<Workspace*>> idle_;
};

class StepsAtWork final : public Work {
 public:
  StepsAtWork(const std::unique_ptr<Step>* steps, std::span<const std::uint32_t> ends, Workspace& workspace)
      : steps_(steps), ends_(ends), workspace_(workspace) {}

  std::span<const std::uint32_t> step_ends() const override { return ends_; }
  void run_tile(std::size_t step, std::uint32_t tile, int slot) const override {
    steps_[step]->run(tile, {workspace_.buffers.data(), workspace_.scratches[slot]});
  }

 private:
  const std::unique_ptr<Step>* steps_;
  std::span<const std::uint32_t> ends_;
  Workspace& workspace_;
};

class CpuPlan final : public Plan {
 public:
  CpuPlan(std::vector<std::unique_ptr<Step>> steps, std::vector<Buffer> buffers, PlanInfo info, int threads)
      : steps_(std::move(steps)),
        buffers_(std::move(buffers)),
        info_(std::move(info)),
        threads_(threads),
        arena_bytes_(lay_out_arena(buffers_)),
        pool_(std::size_t{2} * std::max(usable_cpus(), 4)) {
    int64_t tiles = 0;
    for (const auto& step : steps_) {
      tiles += step->tiles();
      if (tiles > std::numeric_limits<std::int32_t>::max())
        fail(ErrorKind::kLimit, "one run would take days; use a smaller input");
      step_ends_.push_back(static_cast<std::uint32_t>(tiles));
      scratch_bytes_ = std::max(scratch_bytes_, step->scratch_bytes());
    }
    info_.working_bytes = arena_bytes_ + threads_ * scratch_bytes_;
    int64_t total = info_.working_bytes + info_.weight_bytes;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      if (buffers_[i].kind == Buffer::Kind::kInput || buffers_[i].kind == Buffer::Kind::kOutput) ports_.push_back(i);
      if (buffers_[i].kind == Buffer::Kind::kOutput) total += buffers_[i].bytes;
    }
    check_memory(total, "running the model");
  }

  void run(std::span<const void* const> inputs, std::span<void* const> outputs,
           const JobOptions& options) const override {
    const WorkspacePool::Loan workspace = borrow(inputs, outputs);
    run_on_pool(StepsAtWork(steps_.data(), step_ends_, *workspace), within_threads(options));
  }

  std::vector<double> time_steps(std::span<const void* const> inputs, std::span<void* const> outputs,
                                 const JobOptions& options) const override {
    const WorkspacePool::Loan workspace = borrow(inputs, outputs);
    std::vector<double> seconds;
    for (const auto& step : steps_) {
      const auto end = static_cast<std::uint32_t>(step->tiles());
      const auto start = Clock::now();
      run_on_pool(StepsAtWork(&step, {&end, 1}, *workspace), within_threads(options));
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    return seconds;
  }

  PlanInfo info() const override { return info_; }

 private:
  JobOptions within_threads(JobOptions options) const {
    options.threads = std::min(options.threads, threads_);
    return options;
  }

  std::unique_ptr<Workspace> make_workspace() const {
    auto workspace = std::make_unique<Workspace>(Workspace{allocate(info_.working_bytes)});
    auto* memory = static_cast<byte*>(workspace->memory.get());
    for (const Buffer& buffer : buffers_) {
      workspace->buffers.push_back(buffer.kind == Buffer::Kind::kArena
                                       ? memory + buffer.position
                                       : static_cast<byte*>(buffer.constant.storage().get()));
    }
    for (int slot = 0; slot < threads_; ++slot)
      workspace->scratches.push_back({memory + arena_bytes_ + slot * scratch_bytes_});
    return workspace;
  }

  WorkspacePool::Loan borrow(std::span<const void* const> inputs, std::span<void* const> outputs) const {
    std::unique_ptr<Workspace> workspace = pool_.take();
    if (workspace == nullptr) workspace = make_workspace();
    for (const std::size_t i : ports_) {
      const Buffer& buffer = buffers_[i];
      const void* data = buffer.kind == Buffer::Kind::kInput ? inputs[buffer.position] : outputs[buffer.position];
      // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): no step writes to an input.
      workspace->buffers[i] = static_cast<byte*>(const_cast<void*>(data));
    }
    for (Scratch& scratch : workspace->scratches) scratch.step = nullptr;
    return {workspace.release(), {&pool_}};
  }

  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<std::uint32_t> step_ends_;
  std::vector<Buffer> buffers_;
  std::vector<std::size_t> ports_;  // the buffers that the caller brings
  PlanInfo info_;
  int threads_;
  int64_t arena_bytes_;
  int64_t scratch_bytes_ = 0;
  mutable WorkspacePool pool_;
};

}  // namespace

std::unique_ptr<Plan> make_plan(std::vector<std::unique_ptr<Step>> steps, std::vector<Buffer> buffers, PlanInfo info,
                                int threads) {
  return std::make_unique<CpuPlan>(std::move(steps), std::move(buffers), std::move(info), threads);
}

}  // namespace tercel::cpu
