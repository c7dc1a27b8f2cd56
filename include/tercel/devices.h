#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tercel/error.h"

namespace tercel {

struct CpuInfo {
  std::string name;
  std::string architecture;
  std::string isa;                 ///< The kernels' variant, as from `isa()`.
  int cores = 0;                   ///< That are online.
  int usable_cores = 0;            ///< Within the affinity mask and the cgroup's quota.
  std::uint64_t memory_bytes = 0;  ///< That the process may use.
};

/// One that Tercel loads only when it is used.
struct LibraryInfo {
  std::string name;
  std::string version;  ///< For OpenCL, its devices. Empty if it cannot be loaded.
  std::string problem;  ///< Why not, and what to install.
};

struct CameraInfo {
  std::string source;  ///< What `Camera` opens.
  std::string name;
};

TERCEL_API CpuInfo cpu_info();

TERCEL_API std::vector<LibraryInfo> optional_libraries();

/// The cameras that those libraries find. To find GigE Vision cameras, it broadcasts on every network interface and
/// waits a second for answers.
TERCEL_API std::vector<CameraInfo> list_cameras();

}  // namespace tercel
