// Running a list of kernels on one device or several.
#pragma once

#include "backends/backend.h"
#include "backends/opencl/driver.h"

namespace tercel::opencl {

struct Launch {
  Program program;
  int parameters;  // their offset among the constants
  int64_t items;
};

// An input's or output's place in the arena.
struct Region {
  int64_t offset;
  int64_t bytes;
};

// All that a device needs to run a graph. `info` has a step for each launch.
struct Recipe {
  std::vector<Launch> launches;
  std::vector<std::byte> constants;
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  PlanInfo info;
};

struct Settings {
  Devices devices;
  std::filesystem::path cache;                 // for built programs; empty for none
  std::chrono::duration<double> patience{60};  // a run that takes longer means that the device hangs
  bool halves = false;                         // what follows a float product is stored as float16
};

std::unique_ptr<Plan> make_plan(Recipe recipe, Settings settings);

}  // namespace tercel::opencl
