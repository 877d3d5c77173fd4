#include "host/snapshot_file.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"
#include "host/rocm.hpp"
#include "support/scratch.hpp"

namespace anyfer::host {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(SnapshotFile, LeavesOutPersonalDetails) {
  Snapshot snapshot;
  snapshot.cuda.library = "/home/ada/cuda/stubs/libcuda.so";
  snapshot.vulkan.errors = {"/mnt/c/Users/Ada Lovelace/dzn.so: cannot open", "/data/dev/a.so", "/u/7/a.so"};
  snapshot.kfd.group_name = "dev";
  snapshot.system.variables = {{"CUDA_VISIBLE_DEVICES", "GPU-8932f937-d72c,MIG-41b3359c"},
                               {"VK_DRIVER_FILES", "/home/ada/a.json:/home/bob"}};
  const testing::Scratch scratch;
  save_snapshot(snapshot, scratch.path("saved.json"), {.user = 1000, .name = "dev", .home = "/u/7"});
  const Snapshot saved = load_snapshot(scratch.path("saved.json"));
  EXPECT_EQ(saved.cuda.library, "/home/USER/cuda/stubs/libcuda.so");
  EXPECT_EQ(saved.vulkan.errors.at(0), "/mnt/c/Users/USER/dzn.so: cannot open");
  EXPECT_EQ(saved.vulkan.errors.at(1), "/data/USER/a.so");
  EXPECT_EQ(saved.vulkan.errors.at(2), "~/a.so");
  EXPECT_EQ(saved.kfd.group_name, "");
  EXPECT_EQ(saved.kfd.path, "/dev/kfd");
  EXPECT_EQ(saved.system.variables.at("CUDA_VISIBLE_DEVICES"), "GPU-UUID,MIG-UUID");
  EXPECT_EQ(saved.system.variables.at("VK_DRIVER_FILES"), "/home/USER/a.json:/home/USER");
}

TEST(SnapshotFile, ReadsWhatAnEditorSavedAndIgnoresLaterKeys) {
  EXPECT_EQ(parse_snapshot("\xEF\xBB\xBF{\"anyfer_snapshot\": 1,\r\n\"later\": [], \"cuda\": {\"status\": 34}}\r\n")
                .cuda.status,
            34);
}

TEST(SnapshotFile, RefusesAnythingElse) {
  std::string many = "{}";
  for (int count = 0; count < 1024; ++count) many += ",{}";
  const std::pair<std::string, std::string> cases[] = {
      {"host: debian 12", "not a snapshot"},
      {R"({"ok": true, "findings": []})", "anyfer doctor --save"},
      {R"({"anyfer_snapshot": "1"})", "not a snapshot"},
      {R"({"anyfer_snapshot": 2})", "use a later anyfer"},
      {R"({"anyfer_snapshot": 1, "cuda": {"status": "34"}})", "must be number"},
      {R"({"anyfer_snapshot": 1, "kfd": {"access": "shut"}})", "\"shut\" is none of"},
      {R"({"anyfer_snapshot": 1, "accelerators": [)" + many + "]}", "more than 1024 devices"},
      {std::string(100'000, '['), "nests"}};
  for (const auto& next : cases) {
    EXPECT_THAT([&] { parse_snapshot(next.first); }, ThrowsMessage<Error>(HasSubstr(next.second)));
  }
}

TEST(Versions, AreComparedByNumber) {
  EXPECT_EQ(version_in("NVRM version: NVIDIA UNIX x86_64 Kernel Module  378.13  Tue Feb  7"), "378.13");
  EXPECT_TRUE(is_older("6.9.12-200.fc40.x86_64", "6.12"));
  EXPECT_FALSE(is_older("6.12.0-rc1", "6.12"));
}

TEST(Rocm, EachChipGetsItsSettings) {
  const auto settings = [](const char* target, const char* rocm) {
    return spell_settings(rocm_advice(target, rocm).settings);
  };
  EXPECT_EQ(settings("gfx90c", ""), "HSA_ENABLE_SDMA=0 HSA_OVERRIDE_GFX_VERSION=9.0.0");
  EXPECT_EQ(settings("gfx902", ""), "HSA_OVERRIDE_GFX_VERSION=9.0.0");
  EXPECT_EQ(settings("gfx1035", "7.2.0"), "HSA_OVERRIDE_GFX_VERSION=10.3.0");
  EXPECT_EQ(settings("gfx1103", "6.4.1"), "HSA_OVERRIDE_GFX_VERSION=11.0.2");
  for (const char* target : {"gfx90a", "gfx1030", "gfx1103", "gfx1151"})
    EXPECT_EQ(settings(target, "7.2.0"), "") << target;
}

}  // namespace
}  // namespace anyfer::host
