#include "backends/cpu/machine.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace anyfer::cpu {
namespace {

constexpr const char* kVersion2Mount =
    "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

/// A folder that stands for a machine's root.
class Machine : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(root.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << content;
  }

  void write_version1_quota(const std::string& folder, const std::string& quota) const {
    write(folder + "/cpu.cfs_quota_us", quota + "\n");
    write(folder + "/cpu.cfs_period_us", "100000\n");
  }

  std::string root = ::testing::TempDir() + "machine-XXXXXX";
};

TEST_F(Machine, WithoutCgroupsThereIsNoQuota) { EXPECT_EQ(cgroup_quota(root), std::nullopt); }

TEST_F(Machine, ReadsVersion2InAContainer) {
  write("/proc/self/mountinfo", kVersion2Mount);
  write("/proc/self/cgroup", "0::/\n");
  write("/sys/fs/cgroup/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_quota(root), 2.5);
  for (const char* unlimited : {"max 100000\n", "", "100000\n", "100000 0\n"}) {
    write("/sys/fs/cgroup/cpu.max", unlimited);
    EXPECT_EQ(cgroup_quota(root), std::nullopt) << unlimited;
  }
}

TEST_F(Machine, TakesTheTightestQuotaOfNestedGroups) {
  write("/proc/self/mountinfo", kVersion2Mount);
  write("/proc/self/cgroup", "0::/pods/pod:1/app\n");
  write("/sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  write("/sys/fs/cgroup/pods/pod:1/cpu.max", "150000 50000\n");
  write("/sys/fs/cgroup/pods/pod:1/app/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/pods/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(cgroup_quota(root), 3);
  write("/sys/fs/cgroup/pods/pod:1/app/cpu.max", "200000 100000\n");
  EXPECT_EQ(cgroup_quota(root), 2);
}

TEST_F(Machine, FindsTheCpuControllerOfVersion1) {
  write("/proc/self/mountinfo",
        "31 24 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 24 0:28 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "33 24 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  write("/proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/jobs/one\n0::/\n");
  write_version1_quota("/sys/fs/cgroup/cpu,cpuacct/other", "100000");
  write_version1_quota("/sys/fs/cgroup/cpu,cpuacct/jobs/one", "-1");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
  write_version1_quota("/sys/fs/cgroup/cpu,cpuacct/jobs", "400000");
  EXPECT_EQ(cgroup_quota(root), 4);
}

TEST_F(Machine, FollowsAMountOfTheContainersOwnSubtree) {
  write("/proc/self/mountinfo", "32 24 0:28 /docker/ab /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu\n");
  write_version1_quota("/sys/fs/cgroup/cpu", "300000");
  write_version1_quota("/sys/fs/cgroup/cpu/inner", "50000");
  write("/proc/self/cgroup", "2:cpu:/docker/ab\n");
  EXPECT_EQ(cgroup_quota(root), 3);
  write("/proc/self/cgroup", "2:cpu:/docker/ab/inner\n");
  EXPECT_EQ(cgroup_quota(root), 0.5);
  write("/proc/self/cgroup", "2:cpu:/docker/abc\n");
  EXPECT_EQ(cgroup_quota(root), std::nullopt);
}

TEST_F(Machine, ThreadsFollowTheQuotaRoundedUp) {
  const int unlimited = usable_threads(root);
  write("/proc/self/mountinfo", kVersion2Mount);
  write("/proc/self/cgroup", "0::/\n");
  for (const auto& [quota, threads] : {std::pair{"1000", 1}, {"150000", 2}, {"9000000000", 90000}}) {
    write("/sys/fs/cgroup/cpu.max", std::string(quota) + " 100000\n");
    EXPECT_EQ(usable_threads(root), std::min(threads, unlimited)) << quota;
  }
}

TEST_F(Machine, ThreadsFollowTheAffinityMask) {
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_threads(root), 1);
  }).join();
}

TEST_F(Machine, NamesTheProcessor) {
  write("/proc/cpuinfo", "processor\t: 0\nmodel\t\t: 17\nmodel name\t: AMD Ryzen 7 5800X 8-Core Processor   \n");
  EXPECT_EQ(processor_name(root), "AMD Ryzen 7 5800X 8-Core Processor");
  write("/proc/cpuinfo", "processor\t: 0\nCPU part\t: 0xd0c\n");
  EXPECT_EQ(processor_name(root), "CPU");
}

}  // namespace
}  // namespace anyfer::cpu
