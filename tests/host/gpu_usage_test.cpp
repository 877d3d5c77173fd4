#include "host/gpu_usage.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "core/process.hpp"
#include "host/usage/evidence.hpp"
#include "support/corpus.hpp"
#include "support/scratch.hpp"

namespace anyfer::host {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using Since = GpuUsageMonitor::Since;
using enum GpuUsage::Answer;

ProcessSample with_open(const std::string& node, std::vector<DrmClient> clients = {}) {
  return {.pids = {7}, .nodes = {node}, .clients = std::move(clients)};
}

ProcessSample amd_sample(int64_t nanoseconds) {
  DrmClient client{"amdgpu", "0000:04:00.0", "4"};
  if (nanoseconds > 0) client.engines["gfx"] = {nanoseconds};
  return with_open("/dev/dri/renderD128", {client, client});  // Two descriptors of one opening.
}

GpuUsage judge(const std::vector<ProcessSample>& samples, Since since = Since::now) {
  Evidence evidence(since);
  for (const ProcessSample& sample : samples) evidence.add(sample);
  return evidence.judge();
}

GpuUsage judge_nvidia(const NvidiaSample& sample) {
  Evidence evidence(Since::now);
  for (int repeat = 0; repeat < 2; ++repeat) {
    evidence.add(with_open("/dev/nvidia0"));
    evidence.add(sample);
  }
  return evidence.judge();
}

auto is(GpuUsage::Answer answer, const std::string& reason) { return ::testing::FieldsAre(answer, HasSubstr(reason)); }

TEST(GpuUsage, OnlyACounterThatGrowsIsProof) {
  EXPECT_THAT(judge({amd_sample(5e6), amd_sample(8e6), amd_sample(7e6)}),
              is(yes, "the gfx engine of amdgpu 0000:04:00.0 worked for 3.000 ms"));
  EXPECT_THAT(judge({amd_sample(0), amd_sample(2e6)}), is(yes, "2.000 ms"));
  EXPECT_THAT(judge({amd_sample(5e6), amd_sample(5e6)}), is(no, "none of its busy counters grew"));
  EXPECT_THAT(judge({amd_sample(0), amd_sample(0)}), is(no, "none of its busy counters grew"));
  EXPECT_THAT(judge({amd_sample(5e6)}, Since::process_start), is(yes, "5.000 ms"));
}

TEST(GpuUsage, TheClockOfXeIsNotWork) {
  const auto xe = [](int64_t busy, int64_t total) {
    return with_open("/dev/dri/renderD128", {{"xe", "0000:03:00.0", "3", {{"ccs", {busy, total}}}}});
  };
  EXPECT_EQ(judge({xe(10, 1000), xe(10, 9000)}).answer, no);
  EXPECT_THAT(judge({xe(10, 1000), xe(510, 9000)}), is(yes, "500 cycles"));
}

TEST(GpuUsage, SaysWhyItCannotTell) {
  EXPECT_THAT(judge({with_open("/dev/dxg")}), is(unknown, "WSL2"));
  EXPECT_THAT(judge({with_open("/dev/kfd")}), is(unknown, "ROCm"));
  EXPECT_THAT(judge({with_open("/dev/nvgpu/igpu0/ctrl")}), is(unknown, "Jetson"));
  EXPECT_THAT(judge({with_open("/dev/dri/renderD128", {{}})}), is(unknown, "no counters"));
  EXPECT_THAT(judge({{.pids = {7}, .is_forbidden = true}}), is(unknown, "as root"));
  EXPECT_THAT(judge({{.pids = {7}, .programs = {"docker"}}}), is(unknown, "other processes"));
  EXPECT_THAT(judge({ProcessSample{}}), is(unknown, "ended"));
}

TEST(GpuUsage, NvidiaLoadCountsOnlyIfItIsThisProcesss) {
  EXPECT_THAT(judge_nvidia({"", {{"T4", {7, 8}, {{7, 40}, {8, 55}}, 95}}}), is(yes, "T4 up to 40% busy"));
  EXPECT_THAT(judge_nvidia({"", {{"T4", {7}, {}, 95}}}), is(yes, "95%"));
  EXPECT_THAT(judge_nvidia({"", {{"T4", {7, 8}, {{8, 95}}, 95}}}), is(unknown, "none of the load"));
  EXPECT_THAT(judge_nvidia({"", {{"T4", {7}, {}, 0}}}), is(unknown, "idle"));
  EXPECT_THAT(judge_nvidia({"", {{"T4", {9001}, {{9001, 95}}, 95}}}), is(unknown, "the host's process ids"));
  EXPECT_THAT(judge_nvidia({"NVML cannot start (error 18)"}), is(unknown, "error 18"));
}

TEST(GpuUsage, ReadsTheDriversOwnExamples) {
  SKIP_WITHOUT_CORPUS();
  const auto read = [](const std::string& name) {
    return read_drm_client(testing::corpus_path("../hosts/fdinfo/" + name + ".txt"));
  };
  EXPECT_EQ(read("amdgpu").address, "0000:04:00.0");
  EXPECT_EQ(read("amdgpu").engines.at("compute").busy, 46464671);
  EXPECT_EQ(read("i915").engines.at("render").busy, 9288864723);
  EXPECT_THAT(read("xe").engines.at("rcs"), ::testing::FieldsAre(28257900, 7655183225));
  EXPECT_EQ(read("xe").engines.size(), 5);  // Capacities are no engines.
}

TEST(GpuUsage, FollowsDescendantsAndNoOthers) {
  const testing::Scratch proc;
  const auto add = [&](int pid, const std::string& stat, const std::string& node) {
    fs::create_directories(proc.path(text("{}/fd", pid)));
    proc.write(text("{}/stat", pid), text("{} {} 1 1", pid, stat));
    fs::create_symlink(node, proc.path(text("{}/fd/3", pid)));
  };
  add(10, "(sh) S 1", "/tmp/log");
  add(11, "(a) Z 1 (b) R 10", "/dev/null");
  add(5, "(worker) R 11", "/dev/kfd");
  add(12, "(ended) Z 10", "/dev/nvidia1");
  add(20, "(other) R 1", "/dev/nvidia0");
  const ProcessSample sample = sample_processes(proc.path(""), 10);
  EXPECT_THAT(sample.pids, ::testing::ElementsAre(5, 10, 11));
  EXPECT_THAT(sample.nodes, ::testing::ElementsAre("/dev/kfd", "/dev/null"));
}

TEST(GpuUsage, ARealProcessWithNoGpu) {
  const Process sleeper({"sleep", "60"}, {});
  GpuUsageMonitor monitor(sleeper.id());
  EXPECT_TRUE(monitor.sample());
  EXPECT_THAT(monitor.usage(), is(no, "never seen"));
}

}  // namespace
}  // namespace anyfer::host
