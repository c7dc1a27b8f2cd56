// What the process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace tercel {

struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<double> memory_bytes;
};

// The tightest limits of the process's cgroups (version 1 or 2) and their ancestors. `root` is "/" outside tests.
CgroupLimits read_cgroup_limits(const std::filesystem::path& root);

// The CPUs in the affinity mask, or the whole CPUs in the cgroup's quota if those are fewer. At least 1.
int usable_cpus();

// The least of physical memory, the cgroup's limit, the address-space limit and what a pointer can reach.
std::uint64_t usable_memory();

}  // namespace tercel
