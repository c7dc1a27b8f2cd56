// The commands. Each has a file, with its grammar and its work.
#pragma once

#include <functional>

#include "cli/grammar.h"

namespace tercel::cli {

inline constexpr int kFailure = 1;
inline constexpr int kWrongUsage = 2;

struct Command {
  const CLI::App* grammar = nullptr;
  std::function<int()> run;  // once the grammar has been parsed; returns the exit status
};

Command add_run(CLI::App& app);
Command add_inspect(CLI::App& app);
Command add_compile(CLI::App& app);
Command add_compare(CLI::App& app);
Command add_bench(CLI::App& app);
Command add_profile(CLI::App& app);
Command add_stream(CLI::App& app);
Command add_devices(CLI::App& app);

}  // namespace tercel::cli
