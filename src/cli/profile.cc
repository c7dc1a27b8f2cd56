// tercel profile
#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <map>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/file_arguments.h"
#include "cli/printing.h"
#include "cli/report_page.h"
#include "cli/table.h"
#include "cli/timing.h"
#include "tercel/system.h"

namespace tercel::cli {
namespace {

struct ProfileArguments : CommonArguments {
  std::string model;
  int runs = 20;
  std::optional<std::string> report;
};

// Bytes read and written in a millisecond, by one core that copies within `bytes` of memory.
double copy_speed(std::size_t bytes) {
  constexpr std::size_t kBytesTimed = 4 << 20;
  std::vector<char> memory(bytes, 1);
  const std::size_t copies = std::max<std::size_t>(kBytesTimed / bytes, 1);
  void* (*const volatile copy)(void*, const void*, std::size_t) = std::memcpy;  // so that none is optimized away
  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < 5; ++trial) {
    best = std::min(best, milliseconds_of([&] {
                      for (std::size_t i = 0; i < copies; ++i) copy(memory.data(), &memory[bytes / 2], bytes / 2);
                    }));
  }
  return static_cast<double>(copies * bytes) / best;
}

// A step, or the sum of several.
struct Cost {
  int steps = 0;
  double ms = 0;
  std::int64_t macs = 0;
  std::int64_t bytes = 0;
  double compute_ms = 0;  // the limit, split by what sets it
  double memory_ms = 0;

  void operator+=(const Cost& other) {
    steps += other.steps;
    ms += other.ms;
    macs += other.macs;
    bytes += other.bytes;
    compute_ms += other.compute_ms;
    memory_ms += other.memory_ms;
  }
  double limit_ms() const { return compute_ms + memory_ms; }
  double share_of_limit() const { return ms > 0 ? limit_ms() / ms : 0; }
  const char* bound() const { return compute_ms > memory_ms ? "compute" : "memory"; }

  Json json(Json entry) const {
    entry.update(Json{{"ms", ms},
                      {"macs", macs},
                      {"bytes", bytes},
                      {"limit_ms", limit_ms()},
                      {"share_of_limit", share_of_limit()},
                      {"bound", bound()}});
    return entry;
  }
  std::vector<std::string> row(const Cost& total, std::string kernel, std::string last) const {
    return {fmt::format("{:.3f}", ms),
            fmt::format("{:.1f}%", total.ms > 0 ? 100 * ms / total.ms : 0),
            fmt::format("{:.2f}", static_cast<double>(macs) / 1e6),
            fmt::format("{:.0f}", static_cast<double>(bytes) / 1e3),
            fmt::format("{:.0f}%", 100 * share_of_limit()),
            bound(),
            std::move(kernel),
            std::move(last)};
  }
};

class Profile {
 public:
  Profile(const Model& model, int runs) : threads_(model.threads()) {
    const std::vector<Tensor> tensors = noise_inputs(model);
    const std::vector<TensorView> views(tensors.begin(), tensors.end());
    std::map<std::string, Cost> kernels;
    for (const Step& step : model.profile(views, runs).steps) {
      const Cost& cost = steps_.emplace_back(step, cost_of(step)).second;
      kernels[step.kernel] += cost;
      total_ += cost;
    }
    kernels_.assign(kernels.begin(), kernels.end());
    std::ranges::sort(kernels_, {}, [](const auto& entry) { return -entry.second.ms; });
  }

  Json json(const std::string& model) const {
    Json json = {{"model", model},
                 {"isa", isa()},
                 {"threads", threads_},
                 {"peak_gmacs", {{"fp32", peak_.fp32}, {"int8", peak_.int8}}},
                 {"steps", Json::array()},
                 {"kernels", Json::array()},
                 {"total", total_.json({{"steps", total_.steps}})}};
    for (const auto& [step, cost] : steps_) {
      json["steps"].push_back(cost.json({{"name", step.name}, {"kernel", step.kernel}, {"integer", step.integer}}));
    }
    for (const auto& [kernel, cost] : kernels_) {
      json["kernels"].push_back(cost.json({{"kernel", kernel}, {"steps", cost.steps}}));
    }
    return json;
  }

  std::vector<Step> steps() const {
    std::vector<Step> steps;
    for (const auto& entry : steps_) steps.push_back(entry.first);
    return steps;
  }
  std::string machine() const {
    return fmt::format("{} thread(s) with {}; a core's peak is {:.0f} GMAC/s in fp32 and {:.0f} in int8", threads_,
                       isa(), peak_.fp32, peak_.int8);
  }
  Table step_table() const {
    Table table = empty_table("node");
    for (const auto& [step, cost] : steps_) table.rows.push_back(cost.row(total_, step.kernel, step.name));
    return table;
  }
  Table kernel_table() const {
    Table table = empty_table("steps");
    for (const auto& [kernel, cost] : kernels_)
      table.rows.push_back(cost.row(total_, kernel, std::to_string(cost.steps)));
    table.rows.push_back(total_.row(total_, "all", std::to_string(total_.steps)));
    return table;
  }

 private:
  static Table empty_table(const char* last_heading) {
    return {5, {{"ms", "of time", "MMACs", "kB", "of limit", "bound", "kernel", last_heading}}};
  }

  Cost cost_of(const Step& step) {
    // Which cache holds a step's data depends on how much there is.
    const std::size_t size =
        std::bit_ceil(static_cast<std::size_t>(std::clamp<std::int64_t>(step.bytes, 16 << 10, 64 << 20)));
    if (!copy_speeds_.contains(size)) copy_speeds_[size] = copy_speed(size);
    const double compute = static_cast<double>(step.macs) / (1e6 * (step.integer ? peak_.int8 : peak_.fp32)) / threads_;
    const double memory = static_cast<double>(step.bytes) / copy_speeds_[size] / threads_;
    return {
        1, 1000 * step.seconds, step.macs, step.bytes, compute > memory ? compute : 0, compute > memory ? 0 : memory};
  }

  int threads_;
  Peak peak_ = measure_peak();
  std::map<std::size_t, double> copy_speeds_;
  std::vector<std::pair<Step, Cost>> steps_;
  std::vector<std::pair<std::string, Cost>> kernels_;
  Cost total_;
};

int profile_command(const ProfileArguments& arguments) {
  if (arguments.load.device == "reference") unsupported("the reference device is not timed; profile the device cpu");
  if (arguments.report) check_target(*arguments.report, "--report", {arguments.model});
  const Graph graph = read(arguments.model);
  const LoadOptions options = arguments.load_options(arguments.model);
  const Profile profile = in_file(arguments.model, [&] { return Profile(load(graph, options), arguments.runs); });
  if (arguments.report) {
    const ReportPage page{.title = arguments.model,
                          .steps = profile.steps(),
                          .noise = in_file(arguments.model, [&] { return recorded_noise(graph); }),
                          .first = "the float model",
                          .second = "the quantized one",
                          .more = fmt::format("<h2>Kernels</h2>\n<p>{}</p>\n{}{}", profile.machine(),
                                              profile.kernel_table().html(), profile.step_table().html())};
    page.write(graph, *arguments.report);
  }
  if (arguments.json) {
    print_json(profile.json(arguments.model));
  } else {
    fmt::print("{}\n{}\n{}\n", profile.step_table().text(), profile.kernel_table().text(), profile.machine());
  }
  return 0;
}

}  // namespace

Command add_profile(CLI::App& app) {
  const auto shared = std::make_shared<ProfileArguments>();
  ProfileArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("profile", "Time each step, beside what this machine could reach");
  command.add_option("MODEL", arguments.model, "The model")->required()->type_name("");
  add_parsed(command, "--runs", "N", arguments.runs, result_of(parse_count),
             "Take the median of this many (default: 20)");
  command
      .add_option("--report", arguments.report, "Also write a web page, with the graph and each layer's time and noise")
      ->type_name("OUT.html");
  add_common_options(command, arguments);
  return {&command, [shared] { return profile_command(*shared); }};
}

}  // namespace tercel::cli
