// What each command is given, and the commands themselves. Each returns the exit status.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tercel/model.h"
#include "tercel/preprocess.h"

namespace tercel::cli {

inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

struct CommonArguments {
  LoadOptions load;  // a shape may have an empty name, which stands for the only input
  bool json = false;

  LoadOptions load_options(const std::string& model) const;
};

// The parts of a Preprocess that were given.
struct PictureArguments {
  std::optional<Color> color;
  std::optional<std::array<float, 3>> mean;
  std::optional<std::array<float, 3>> std;
  std::optional<Fit> resize;
  std::optional<float> pad;
  std::optional<Size> size;
};

struct RunArguments : CommonArguments {
  std::string model;
  std::vector<std::string> inputs;
  PictureArguments pictures;
  std::string task;  // empty: told by the model
  std::optional<std::string> labels;
  std::optional<int> label_offset;
  std::optional<int> top;
  std::optional<std::string> save;
};

struct InspectArguments : CommonArguments {
  std::string model;
};

struct BenchArguments : CommonArguments {
  std::vector<std::string> models;
  double seconds = 1;
  std::optional<int> runs;
};

struct ProfileArguments : CommonArguments {
  std::string model;
  int runs = 20;
  std::optional<std::string> report;
};

int run_command(const RunArguments& arguments);
int inspect_command(const InspectArguments& arguments);
int bench_command(const BenchArguments& arguments);
int profile_command(const ProfileArguments& arguments);

}  // namespace tercel::cli
