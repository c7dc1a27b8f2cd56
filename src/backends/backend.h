// The seam between the runtime and a device.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "graph/graph.h"

namespace tercel {

// One step of a plan, for people.
struct StepInfo {
  std::string kernel;  // such as "conv+depthwise+conv"
  std::string name;    // of its first node
  int64_t macs = 0;
  int64_t bytes = 0;  // of its inputs, weights and outputs
  int64_t tiles = 0;
  bool integer = false;
  std::string device;  // these two are set where a model has an accelerator
  std::string reason;
};

struct PlanInfo {
  std::vector<StepInfo> steps;
  int64_t weight_bytes = 0;
  int64_t working_bytes = 0;  // for each run in progress
};

// A graph made ready for one set of input shapes. It never changes, so any number of threads may run it at once.
class Plan {
 public:
  virtual ~Plan() = default;

  // One buffer for each input and output of the graph: dense, aligned for its type, and no output overlapping another
  // buffer. Nothing outside them is touched.
  virtual void run(std::span<const void* const> inputs, std::span<void* const> outputs,
                   const JobOptions& options) const = 0;

  // Runs once, and returns the seconds that each of `info().steps` took. Empty where the device cannot tell.
  virtual std::vector<double> time_steps(std::span<const void* const> /*inputs*/, std::span<void* const> /*outputs*/,
                                         const JobOptions& /*options*/) const {
    return {};
  }

  virtual PlanInfo info() const = 0;
};

// Serves one model, and may share memory among the plans that it makes. `plan` is called by one thread at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  // `graph` has been through ir::optimize. Its plan may outlive the backend.
  virtual std::unique_ptr<Plan> plan(ir::Graph graph) = 0;
};

struct BackendOptions {
  int threads = 1;          // the most that a run will use
  bool many_plans = false;  // the model has free axes
  std::string precision = "fp32";
};

}  // namespace tercel
