// tercel bench
#include <algorithm>

#include "cli/commands.h"
#include "cli/printing.h"
#include "cli/timing.h"
#include "tercel/system.h"

namespace tercel::cli {
namespace {

struct BenchArguments : CommonArguments {
  std::vector<std::string> models;
  double seconds = 1;
  std::optional<int> runs;
};

Json measure(const std::string& path, const BenchArguments& arguments) {
  const LoadOptions options = arguments.load_options(path);
  std::optional<Model> loaded;
  const double load_ms = milliseconds_of([&] { loaded = load(path, options); });
  const Model& model = loaded.value();
  const auto place = [&] { return path; };
  return in_context(place, [&] {
    const std::vector<Tensor> tensors = noise_inputs(model);
    const std::vector<TensorView> views(tensors.begin(), tensors.end());
    const auto time_run = [&] { return milliseconds_of([&] { model.run(views); }); };
    const double first_ms = time_run();
    // Caches, the pool's threads and the CPU's clock all take a moment to settle.
    constexpr double kWarmUpMs = 100;
    for (double spent = first_ms; spent < kWarmUpMs;) spent += time_run();

    constexpr std::size_t kFewestRuns = 3;
    std::vector<double> times;
    double total = 0;
    while (arguments.runs ? std::ssize(times) < *arguments.runs
                          : total < 1000 * arguments.seconds || times.size() < kFewestRuns) {
      total += times.emplace_back(time_run());
    }
    std::ranges::sort(times);
    const auto runs = static_cast<double>(times.size());
    const auto percentile = [&](std::size_t share) { return times[(times.size() * share + 99) / 100 - 1]; };
    return Json{{"model", path},
                {"threads", model.threads()},
                {"runs", times.size()},
                {"load_ms", load_ms},
                {"first_run_ms", first_ms},
                {"latency_ms",
                 {{"min", times.front()},
                  {"p50", percentile(50)},
                  {"p90", percentile(90)},
                  {"p99", percentile(99)},
                  {"max", times.back()},
                  {"mean", total / runs}}},
                {"throughput_per_s", 1000 * runs / total}};
  });
}

void print_measures(const std::string& path, const Json& measures) {
  const auto number = [&](const char* key) { return measures[key].get<double>(); };
  fmt::print("{}\n  latency    ", printable(path));
  for (const char* key : {"min", "p50", "p90", "p99", "max"}) {
    fmt::print(" {} {:.3f} ms ", key, measures["latency_ms"][key].get<double>());
  }
  fmt::print("\n  throughput  {:.1f} runs/s, over {} runs on {} thread(s) with {}\n", number("throughput_per_s"),
             number("runs"), number("threads"), isa());
  fmt::print("  start       load {:.1f} ms, first run {:.3f} ms\n", number("load_ms"), number("first_run_ms"));
}

int bench_command(const BenchArguments& arguments) {
  Json results = Json::array();
  std::size_t done = 0;
  for (const std::string& path : arguments.models) {
    try {
      results.push_back(measure(path, arguments));
      if (!arguments.json) print_measures(path, results.back());
      ++done;
    } catch (const Error& error) {
      tell(error.what());
      results.push_back({{"model", path}, {"error", error.what()}});
    }
  }
  if (arguments.json && done > 0) print_json({{"device", arguments.load.device}, {"isa", isa()}, {"results", results}});
  return done == arguments.models.size() ? 0 : kFailure;
}

}  // namespace

Command add_bench(CLI::App& app) {
  const auto shared = std::make_shared<BenchArguments>();
  BenchArguments& arguments = *shared;
  CLI::App& command = *app.add_subcommand("bench", "Measure latency and throughput");
  command.add_option("MODEL", arguments.models, "The models, which are timed in turn")->required()->type_name("");
  CLI::Option* seconds = add_parsed(command, "--seconds", "S", arguments.seconds, result_of(parse_seconds),
                                    "How long to time each model (default: 1)");
  add_parsed(command, "--runs", "N", arguments.runs, result_of(parse_count), "Time exactly this many runs")
      ->excludes(seconds);
  add_common_options(command, arguments);
  return {&command, [shared] { return bench_command(*shared); }};
}

}  // namespace tercel::cli
