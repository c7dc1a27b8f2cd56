// What a Model is. Its unfinished jobs share it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/batcher.h"
#include "runtime/engine.h"
#include "runtime/recorder.h"

namespace tercel::runtime {

struct JobQueue;

struct ModelState {
  // `graph` has no opaque nodes.
  ModelState(ir::Graph graph, const LoadOptions& options);

  bool batches() const { return batcher && batcher->may_work(); }

  LoadOptions options;
  std::optional<Preprocess> preprocess;
  std::vector<std::string> labels;
  std::optional<TaskInfo> task;
  JobOptions job;
  Engine engine;
  std::optional<Batcher> batcher;
  std::shared_ptr<Recorder> recorder = std::make_shared<Recorder>();
  mutable std::shared_ptr<JobQueue> queue;  // the scheduler's, which makes it when it is first needed
};

}  // namespace tercel::runtime
