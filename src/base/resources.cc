#include "base/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

namespace tercel {
namespace {

// The numbers at the start of a file. "max", which means no limit, ends them.
std::vector<double> numbers_in(const std::filesystem::path& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  std::vector<double> numbers;
  for (double number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

void tighten(std::optional<double>& limit, double value) {
  if (value > 0) limit = std::min(limit.value_or(value), value);
}

void read_folder(const std::filesystem::path& folder, CgroupLimits& limits) {
  std::vector<double> quota = numbers_in(folder / "cpu.max");
  for (const char* name : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const double number : numbers_in(folder / name)) quota.push_back(number);
  }
  if (quota.size() == 2) tighten(limits.cpus, quota[0] / quota[1]);
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const double bytes : numbers_in(folder / name)) tighten(limits.memory_bytes, bytes);
  }
}

const CgroupLimits& own_limits() {
  static const CgroupLimits kLimits = read_cgroup_limits("/");
  return kLimits;
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::filesystem::path& root) {
  CgroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line is "id:controllers:/path". Version 2 has no controllers, and is mounted at the top.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && !controllers.starts_with("cpu") && controllers != "memory") continue;
    std::filesystem::path folder = root / "sys/fs/cgroup" / controllers;
    read_folder(folder, limits);
    for (const auto& part : std::filesystem::path(path).relative_path()) read_folder(folder /= part, limits);
  }
  return limits;
}

int usable_cpus() {
  cpu_set_t mask;
  // The process's mask, not the calling thread's: one pinned thread should not size the pool for all.
  const bool known = sched_getaffinity(getpid(), sizeof(mask), &mask) == 0;
  const auto cpus = static_cast<double>(known ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, static_cast<int>(std::min(cpus, own_limits().cpus.value_or(cpus))));
}

std::uint64_t usable_memory() {
  static const std::uint64_t kBytes = [] {
    std::optional<double> limit = own_limits().memory_bytes;
    tighten(limit, static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE)));
    rlimit address_space{};
    if (getrlimit(RLIMIT_AS, &address_space) == 0) tighten(limit, static_cast<double>(address_space.rlim_cur));
    constexpr auto kReach = static_cast<double>(std::numeric_limits<std::ptrdiff_t>::max());
    return static_cast<std::uint64_t>(std::min(limit.value_or(kReach), kReach));
  }();
  return kBytes;
}

}  // namespace tercel
