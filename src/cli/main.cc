// The command: it parses its arguments, and turns failures into an exit status.
#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/commands.h"
#include "cli/printing.h"
#include "tercel/camera.h"
#include "tercel/system.h"

namespace tercel::cli {
namespace {

int dispatch(int argc, char** argv) {
  CLI::App app("Tercel runs vision models fast on the CPU.", "tercel");
  app.set_version_flag("--version", fmt::format("tercel {}", version()), "Print the version and exit");
  app.require_subcommand(0, 1);
  const std::array commands = {
      add_run(app),   add_inspect(app), add_compile(app), add_compare(app),
      add_bench(app), add_profile(app), add_stream(app),  add_devices(app),
  };
  const CLI::App& helps = *app.add_subcommand("help", "Print this help; COMMAND --help tells more")->group("");
  app.footer("Exit status: 0 for success, 1 for a failure, 2 for wrong usage.");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    tell(fmt::format("{}\nSee tercel {}--help.", without_passwords(error.what()), command));
    return kWrongUsage;
  }
  for (const Command& command : commands) {
    if (command.grammar->parsed()) return command.run();
  }
  const bool asked = helps.parsed();
  app.clear();
  fmt::print(asked ? stdout : stderr, "{}", app.help());
  return asked ? 0 : kWrongUsage;
}

}  // namespace

}  // namespace tercel::cli

int main(int argc, char** argv) {
  namespace cli = tercel::cli;
  try {
    tercel::set_log_handler(cli::tell);
    const int status = cli::dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    cli::tell("standard output cannot be written");
  } catch (const std::exception& error) {
    cli::tell(tercel::without_passwords(error.what()));
  }
  return cli::kFailure;
}
