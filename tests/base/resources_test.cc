#include "base/resources.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "base/memory.h"
#include "base/temporary_folder.h"
#include "tercel/error.h"

namespace tercel {
namespace {

CgroupLimits limits_in(const std::map<std::string, std::string>& files) {
  const TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  return read_cgroup_limits(root.path());
}

TEST(Cgroup, Version2TakesTheTightestAncestor) {
  const CgroupLimits limits = limits_in({{"proc/self/cgroup", "0::/pod/app\n"},
                                         {"sys/fs/cgroup/pod/cpu.max", "150000 100000\n"},
                                         {"sys/fs/cgroup/pod/memory.max", "max\n"},
                                         {"sys/fs/cgroup/pod/app/cpu.max", "400000 100000\n"},
                                         {"sys/fs/cgroup/pod/app/memory.max", "1048576\n"}});
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.memory_bytes, 1048576);
}

TEST(Cgroup, Version1InAContainerHasItsFilesAtTheTop) {
  const CgroupLimits limits = limits_in({{"proc/self/cgroup", "5:pids:/box\n4:cpu,cpuacct:/box\n"},
                                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                                         {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

TEST(Cgroup, NoQuotaIsNoLimit) {
  EXPECT_EQ(limits_in({}).cpus, std::nullopt);
  EXPECT_EQ(limits_in({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}).cpus, std::nullopt);
}

TEST(Memory, MoreThanTheProcessMayUseIsRefused) {
  EXPECT_THROW(allocate(usable_memory() + 1), Error);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(allocate(1).get()) % kAlignment, 0U);
}

}  // namespace
}  // namespace tercel
