// tercel bench
#include <algorithm>
#include <deque>
#include <future>
#include <numeric>
#include <thread>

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
  std::optional<int> jobs;
  // One for each model, or one for all, or none.
  std::vector<int> priorities;
  std::vector<double> rates;
  bool alone = false;
};

template <class Number>
Number entry_for(const std::vector<Number>& numbers, std::size_t model) {
  return numbers.empty() ? 0 : numbers[std::min(model, numbers.size() - 1)];
}

struct Contestant {
  std::size_t position;
  Model model;
  std::vector<Tensor> inputs;
  double rate;  // 0: as fast as it goes
};

Json summarize(std::vector<double> milliseconds, std::optional<Seconds> elapsed) {
  std::ranges::sort(milliseconds);
  const auto runs = static_cast<double>(milliseconds.size());
  const double total = std::accumulate(milliseconds.begin(), milliseconds.end(), 0.0);
  const auto percentile = [&](std::size_t share) { return milliseconds[(milliseconds.size() * share + 99) / 100 - 1]; };
  return {{"runs", milliseconds.size()},
          {"latency_ms",
           {{"min", milliseconds.front()},
            {"p50", percentile(50)},
            {"p90", percentile(90)},
            {"p99", percentile(99)},
            {"max", milliseconds.back()},
            {"mean", total / runs}}},
          {"throughput_per_s", runs / (elapsed ? elapsed->count() : total / 1000)}};
}

// Keeps a model busy for so many runs, or else for so many seconds.
Json drive(const Contestant& contestant, std::optional<int> jobs, std::optional<int> runs, double seconds) {
  using Steady = std::chrono::steady_clock;
  constexpr int kFewestRuns = 3;
  const std::vector<TensorView> views(contestant.inputs.begin(), contestant.inputs.end());
  std::vector<double> times;
  std::deque<std::pair<Job, Steady::time_point>> in_flight;
  const auto collect = [&] {
    in_flight.front().first.result();
    times.push_back(1000 * Seconds(Steady::now() - in_flight.front().second).count());
    in_flight.pop_front();
  };
  const Steady::time_point start = Steady::now();
  const auto elapsed = [&] { return Seconds(Steady::now() - start); };
  for (int begun = 0; runs ? begun < *runs : begun < kFewestRuns || elapsed().count() < seconds; ++begun) {
    if (jobs) {
      const Steady::time_point now = Steady::now();
      in_flight.emplace_back(contestant.model.submit(views, {.share_inputs = true}), now);
      if (std::ssize(in_flight) == *jobs) collect();
    } else {
      times.push_back(milliseconds_of([&] { contestant.model.run(views); }));
    }
    if (contestant.rate == 0) continue;
    const auto pause = [&] { return std::max(Seconds((begun + 1) / contestant.rate) - elapsed(), Seconds()); };
    while (!in_flight.empty() && in_flight.front().first.wait(pause())) collect();
    std::this_thread::sleep_for(pause());
  }
  while (!in_flight.empty()) collect();
  return summarize(std::move(times), jobs || contestant.rate > 0 ? std::optional(elapsed()) : std::nullopt);
}

// Loads the model, times it alone, and adds it to `contestants`.
Json measure_alone(const BenchArguments& arguments, std::size_t position, std::vector<Contestant>& contestants) {
  const std::string& path = arguments.models[position];
  LoadOptions options = arguments.load_options(path);
  options.priority = entry_for(arguments.priorities, position);
  options.max_queue = arguments.jobs.value_or(0);
  std::optional<Model> loaded;
  const double load_ms = milliseconds_of([&] { loaded = load(path, options); });
  const auto place = [&] { return path; };
  return in_context(place, [&] {
    Contestant contestant{position, *loaded, noise_inputs(*loaded), 0};
    const double first_ms = drive(contestant, {}, 1, 0)["latency_ms"]["max"];
    // Caches, the pool's threads and the CPU's clock all take a moment to settle.
    constexpr double kWarmUpSeconds = 0.1;
    if (options.max_batch > 1) loaded->warmup();
    if (first_ms < 1000 * kWarmUpSeconds) drive(contestant, arguments.jobs, {}, kWarmUpSeconds);
    contestant.rate = entry_for(arguments.rates, position);
    Json measures = {{"model", path}, {"threads", loaded->threads()}, {"load_ms", load_ms}, {"first_run_ms", first_ms}};
    measures.update(drive(contestant, arguments.jobs, arguments.runs, arguments.seconds));
    if (!arguments.alone) contestants.push_back(std::move(contestant));
    return measures;
  });
}

// Each model has a thread of its own.
std::vector<Json> measure_together(const BenchArguments& arguments, const std::vector<Contestant>& contestants) {
  std::vector<std::future<Json>> drivers;
  for (const Contestant& contestant : contestants) {
    drivers.push_back(std::async(std::launch::async,
                                 [&] { return drive(contestant, arguments.jobs, arguments.runs, arguments.seconds); }));
  }
  std::vector<Json> measures;
  for (std::future<Json>& driver : drivers) measures.push_back(driver.get());
  return measures;
}

void print_speed(const Json& model, const Json& measures) {
  fmt::print("{}\n  latency    ", printable(model["model"].get<std::string>()));
  for (const char* key : {"min", "p50", "p90", "p99", "max"}) {
    fmt::print(" {} {:.3f} ms ", key, measures["latency_ms"][key].get<double>());
  }
  fmt::print("\n  throughput  {:.1f} runs/s, over {} runs on {} thread(s) with {}\n",
             measures["throughput_per_s"].get<double>(), measures["runs"].get<int>(), model["threads"].get<int>(),
             isa());
}

int bench_command(const BenchArguments& arguments) {
  for (const std::size_t count : {arguments.priorities.size(), arguments.rates.size()}) {
    if (count <= 1 || count == arguments.models.size()) continue;
    tell(fmt::format("there are {} models; give --priority and --rate one number, or one for each",
                     arguments.models.size()));
    return kWrongUsage;
  }
  Json results = Json::array();
  std::vector<Contestant> contestants;
  std::size_t done = 0;
  for (std::size_t position = 0; position < arguments.models.size(); ++position) {
    try {
      const Json& alone = results.emplace_back(measure_alone(arguments, position, contestants));
      ++done;
      if (arguments.json) continue;
      print_speed(alone, alone);
      fmt::print("  start       load {:.1f} ms, first run {:.3f} ms\n", alone["load_ms"].get<double>(),
                 alone["first_run_ms"].get<double>());
    } catch (const Error& error) {
      tell(error.what());
      results.push_back({{"model", arguments.models[position]}, {"error", error.what()}});
    }
  }
  if (contestants.size() > 1) {
    const std::vector<Json> together = measure_together(arguments, contestants);
    if (!arguments.json) fmt::print("\nTogether:\n");
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      Json& result = results[contestants[i].position];
      result["together"] = together[i];
      if (!arguments.json) print_speed(result, together[i]);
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
  command.add_option("MODEL", arguments.models, "The models, which are timed each alone, and then together")
      ->required()
      ->type_name("");
  CLI::Option* seconds = add_parsed(command, "--seconds", "S", arguments.seconds, result_of(parse_seconds),
                                    "How long to time each model (default: 1)");
  add_parsed(command, "--runs", "N", arguments.runs, result_of(parse_count), "Time exactly this many runs")
      ->excludes(seconds);
  CLI::Option* jobs = add_parsed(command, "--jobs", "N", arguments.jobs, result_of(parse_count),
                                 "Keep so many jobs in flight (default: one run at a time)");
  add_parsed(command, "--max-batch", "N", arguments.load.max_batch, result_of(parse_count),
             "Let so many jobs run as one batch")
      ->needs(jobs);
  const auto add_list = [&](const char* name, auto& numbers, const char* help) {
    return command.add_option(name, numbers, help)->delimiter(',')->allow_extra_args(false)->type_name("N[,N...]");
  };
  add_list("--priority", arguments.priorities, "For each model; higher goes first (default: 0)");
  add_list("--rate", arguments.rates, "For each model, the runs to start a second (default: 0, without a pause)")
      ->check(CLI::NonNegativeNumber);
  command.add_flag("--alone", arguments.alone, "Do not also time the models together");
  add_common_options(command, arguments);
  return {&command, [shared] { return bench_command(*shared); }};
}

}  // namespace tercel::cli
