#include "tercel/devices.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "backends/opencl/backend.h"
#include "base/resources.h"
#include "capture/drivers.h"
#include "tercel/system.h"

namespace tercel {
namespace {

constexpr std::array kCameraModules = {kGstreamer, kAravis};

// Linux names an x86 CPU. On Arm it names at most the board, which the device tree does too.
std::string cpu_name() {
  std::ifstream cpus("/proc/cpuinfo");
  std::string line;
  while (std::getline(cpus, line)) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  std::ifstream board("/proc/device-tree/model");
  return std::getline(board, line, '\0') ? line : "unknown";
}

}  // namespace

CpuInfo cpu_info() {
  utsname system{};
  uname(&system);
  return {.name = cpu_name(),
          .architecture = system.machine,
          .isa = std::string(isa()),
          .cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
          .usable_cores = usable_cpus(),
          .memory_bytes = usable_memory()};
}

std::vector<LibraryInfo> optional_libraries() {
  std::vector<LibraryInfo> libraries;
  for (const ModuleInfo& module : kCameraModules) {
    LibraryInfo& library = libraries.emplace_back(LibraryInfo{.name = std::string(module.library)});
    try {
      library.version = driver(module).version();
    } catch (const Error& error) {
      library.problem = error.what();
    }
  }
  LibraryInfo& gpus = libraries.emplace_back(LibraryInfo{.name = "OpenCL"});
  try {
    gpus.version = fmt::format("{}", fmt::join(opencl::device_names(), ", "));
  } catch (const Error& error) {
    gpus.problem = error.what();
  }
  return libraries;
}

std::vector<CameraInfo> list_cameras() {
  std::vector<CameraInfo> cameras;
  for (const ModuleInfo& module : kCameraModules) {
    try {
      for (CameraInfo& camera : driver(module).cameras()) cameras.push_back(std::move(camera));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kUnsupported) throw;  // `optional_libraries` tells of a missing one
    }
  }
  return cameras;
}

}  // namespace tercel
