// tercel devices
#include "tercel/devices.h"

#include "cli/commands.h"
#include "cli/printing.h"

namespace tercel::cli {
namespace {

struct DevicesArguments {
  bool json = false;
  bool no_cameras = false;
};

Json devices_json(const CpuInfo& cpu, const std::vector<LibraryInfo>& libraries) {
  Json json = {{"cpu",
                {{"name", cpu.name},
                 {"architecture", cpu.architecture},
                 {"isa", cpu.isa},
                 {"cores", cpu.cores},
                 {"usable_cores", cpu.usable_cores},
                 {"memory_bytes", cpu.memory_bytes}}},
               {"libraries", Json::array()}};
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  for (const auto& [name, version, problem] : libraries) {
    json["libraries"].push_back({{"name", name}, {"version", or_null(version)}, {"problem", or_null(problem)}});
  }
  return json;
}

int devices_command(const DevicesArguments& arguments) {
  const CpuInfo cpu = cpu_info();
  const std::vector<LibraryInfo> libraries = optional_libraries();
  const std::vector<CameraInfo> cameras = arguments.no_cameras ? std::vector<CameraInfo>() : list_cameras();
  if (arguments.json) {
    Json json = devices_json(cpu, libraries);
    if (!arguments.no_cameras) json["cameras"] = Json::array();
    for (const auto& [source, name] : cameras) json["cameras"].push_back({{"source", source}, {"name", name}});
    print_json(json);
    return 0;
  }
  const auto row = [](std::string_view heading, std::string_view text) {
    fmt::print("{:<11}{}\n", heading, printable(text));
  };
  row("CPU", fmt::format("{} ({})", cpu.name, cpu.architecture));
  row("Kernels", cpu.isa);
  row("Cores", fmt::format("{} usable of {}", cpu.usable_cores, cpu.cores));
  row("Memory", fmt::format("{:.1f} GB usable", static_cast<double>(cpu.memory_bytes) / 1e9));
  for (const auto& [name, version, problem] : libraries) row(name, version.empty() ? "missing: " + problem : version);
  for (const auto& [source, name] : cameras) row("Camera", fmt::format("{}  {}", source, name));
  if (cameras.empty() && !arguments.no_cameras) row("Cameras", "none found");
  return 0;
}

}  // namespace

Command add_devices(CLI::App& app) {
  const auto arguments = std::make_shared<DevicesArguments>();
  CLI::App& command = *app.add_subcommand("devices", "Show the CPU, the optional libraries and the cameras");
  command.add_flag("--no-cameras", arguments->no_cameras, "Do not look for cameras, which broadcasts on every network");
  command.add_flag("--json", arguments->json, "Print one JSON object");
  return {&command, [arguments] { return devices_command(*arguments); }};
}

}  // namespace tercel::cli
