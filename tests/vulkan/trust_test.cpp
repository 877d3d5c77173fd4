// The self-test, the files that outlast a process, and which device a name means.

#include <filesystem>
#include <fstream>

#include "backends/vulkan/embedded_shaders.hpp"
#include "backends/vulkan/gpu_device.hpp"
#include "backends/vulkan/self_test.hpp"
#include "backends/vulkan/self_test_cases.hpp"
#include "runtime/devices.hpp"
#include "spy.hpp"
#include "steps.hpp"
#include "support/tensors.hpp"

namespace anyfer::vulkan {
namespace {

using ::testing::ElementsAre;
using testing::error_of;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

void damage(const std::string& path) {
  ASSERT_TRUE(std::filesystem::exists(path));
  std::fstream(path, std::ios::in | std::ios::out | std::ios::binary) << "damage";
}

using SelfTest = SpiedTest;

TEST_F(SelfTest, ReachesEveryFamily) {
  std::set<std::string> shaders{"matrix_layout"};  // Every conv_matrix rests on it.
  for (const bool few_registers : {false, true}) {
    const Limits limits = limits_of(lavapipe(), {.specialised = true, .few_registers = few_registers});
    std::set<std::string> families;
    for (const TestCase& test : self_test_cases()) {
      for (const Offer& offer : offers_for(test.step, limits))
        families.insert(offer.family), shaders.insert(offer.launch.shader);
    }
    for (const Step& step : varied_steps()) {
      for (const Offer& offer : offers_for(step, limits)) EXPECT_TRUE(families.contains(offer.family)) << offer.family;
    }
  }
  for (const EmbeddedShader& shader : embedded_shaders())
    EXPECT_TRUE(shaders.contains(std::string(shader.name))) << shader.name;
}

// Its shaders are the least set's with f16 arithmetic, which no word of ANYFER_VULKAN gives.
TEST_F(SelfTest, PassesWithWhatDozenHasOnAnIntelGpu) {
  Capabilities dozen = lavapipe();
  dozen.features12.storageBuffer8BitAccess = dozen.properties12.shaderSignedZeroInfNanPreserveFloat32 = VK_FALSE;
  const std::shared_ptr<Gpu> gpu = open({.few_registers = true}, dozen);
  ASSERT_TRUE(gpu->limits.is_least && gpu->limits.has_f16);
  EXPECT_THAT(findings_for(gpu).failed_families, IsEmpty());
}

TEST_F(SelfTest, ThatLostTheGpuIsNotRepeatedUnasked) {
  spy.submitting = VK_ERROR_DEVICE_LOST;
  EXPECT_THAT(error_of([] { findings_for(open()); }), HasSubstr("the GPU was reset or lost"));
  spy.submitting = VK_SUCCESS;
  spy.submissions = 0;
  EXPECT_THAT(error_of([] { findings_for(open()); }), HasSubstr("an earlier self-test lost the GPU (cannot give work"));
  EXPECT_EQ(spy.submissions, 0);
  test_and_remember(open(), false);
  EXPECT_THAT(findings_for(open()).failed_families, IsEmpty());
}

TEST_F(SelfTest, TimesOnlyAGpuOfUnknownSizeAndOnlyOnce) {
  const Switches switches{.general = true};
  Capabilities integrated = lavapipe();
  integrated.properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  const double speed = findings_for(open(switches, integrated)).speed;
  EXPECT_GT(speed, 0);
  EXPECT_NE(speed, 1);
  spy.dispatches = 0;
  EXPECT_EQ(findings_for(open(switches, integrated)).speed, speed);
  EXPECT_EQ(spy.dispatches, 0);
  EXPECT_EQ(findings_for(open()).speed, 1);
}

TEST_F(SelfTest, RunsOnceForEachDriver) {
  EXPECT_THAT(findings_for(open()).failed_families, IsEmpty());
  EXPECT_GT(spy.dispatches.exchange(0), 20);
  EXPECT_THAT(findings_for(open()).failed_families, IsEmpty());
  EXPECT_EQ(spy.dispatches, 0);

  Capabilities updated = lavapipe();
  ++updated.properties.driverVersion;
  EXPECT_NE(open({}, updated)->cache_path("tested"), open()->cache_path("tested"));
}

TEST_F(SelfTest, DropsWhatIsWrongOrDoesNotCompileAndSaysSo) {
  spy.always_idle = "pointwise_floats";
  spy.refused = "lanes";
  EXPECT_THAT(findings_for(open()).failed_families, ElementsAre("lanes", "pointwise_floats", "pointwise_floats_bytes"));

  spy.refused.clear();
  const std::shared_ptr<Gpu> gpu = open();
  const auto device = std::make_shared<GpuDevice>(gpu, "vulkan:0", findings_for(gpu).failed_families);
  EXPECT_THAT(device->info().warning, HasSubstr("vulkan:0 does without the kernels lanes, pointwise_floats"));
  EXPECT_EQ(squares(device), kSquares);
  const Operand list{DType::f32, View::row_major({9})};
  EXPECT_THAT(error_of([&] { device->candidates({Softmax{0}, {list}, list}); }),
              HasSubstr("gets every kernel for this softmax wrong"));
}

TEST_F(SelfTest, FallsBackToAGeneralPipelineThatItHasTested) {
  spy.idle_when_specialised = "lanes";
  const std::shared_ptr<Gpu> gpu = open({.specialised = true});
  std::map<std::string, std::string> problems;
  for (const FamilyResult& result : test_and_remember(gpu, false)) problems[result.family] = result.problem;
  EXPECT_THAT(problems.at("lanes"), HasSubstr("gave"));
  EXPECT_EQ(problems.at("lanes_general"), "");
  EXPECT_THAT(findings_for(gpu).failed_families, ElementsAre("lanes"));

  const Operand list{DType::f32, View::row_major({9})};
  const Offers offers = GpuDevice(gpu, "vulkan:0", {"lanes"}).offers({Softmax{0}, {list}, list});
  ASSERT_FALSE(offers.empty());
  for (const Offer& offer : offers) EXPECT_EQ(offer.family, "lanes_general");
}

using PipelineCache = SpiedTest;

TEST_F(PipelineCache, IsKeptOnDiskAndIgnoredWhenDamaged) {
  const auto run = [&] {
    EXPECT_EQ(squares(std::make_shared<GpuDevice>(open(), "vulkan:0")), kSquares);
    return spy.cache_bytes_given;
  };
  EXPECT_EQ(run(), 0);
  EXPECT_GT(run(), 0);
  damage(open()->cache_path("pipelines"));
  EXPECT_EQ(run(), 0);
  EXPECT_GT(run(), 0);
}

TEST_F(PipelineCache, NeedsNoFolderThatCanBeWritten) {
  const testing::ScopedVariable cache("XDG_CACHE_HOME", scratch.write("file", "not a folder"));
  EXPECT_EQ(squares(std::make_shared<GpuDevice>(open(), "vulkan:0")), kSquares);
}

TEST_F(PipelineCache, CompilesLikeStepsOnce) {
  const auto device = std::make_shared<GpuDevice>(open({.specialised = true}), "vulkan:0");
  Execution first(plan_squares(device));
  first.submit();
  EXPECT_EQ(squares(device), kSquares);
  EXPECT_EQ(spy.compilations, 1);
}

using Names = SpiedTest;

TEST_F(Names, ASoftwareDriverServesOnlyItsOwn) {
  if (find_devices().size() > 1) GTEST_SKIP() << "there is a real GPU";
  const testing::ScopedVariable no_cuda("CUDA_VISIBLE_DEVICES", "");
  const OpenedDevice automatic = anyfer::open_device("auto");
  EXPECT_EQ(automatic.device->info().id, "cpu");
  EXPECT_THAT(automatic.notice, HasSubstr("no GPU is usable"));
  EXPECT_THAT(error_of([] { anyfer::open_device("gpu"); }), HasSubstr("Vulkan has only a software driver"));
  EXPECT_EQ(error_of([] { anyfer::open_device("Vulkan:1"); }),
            "vulkan:1 is not usable: Vulkan shows 1 device, counted from 0");
}

TEST(Cards, AreMatchedByIdentityAndNotByIndex) {
  std::vector<DeviceReport> reports{{{.id = "cpu"}},
                                    {{.id = "cuda:0", .card = "first"}},
                                    {{.id = "cuda:1", .card = "second"}},
                                    {{.id = "cuda:2"}, "broken"},
                                    {{.id = "vulkan:0", .card = "second"}},
                                    {{.id = "vulkan:1", .card = "third"}}};
  match_cards(reports);
  for (const DeviceReport& report : reports) EXPECT_EQ(report.same_as, report.info.id == "vulkan:0" ? "cuda:1" : "");
}

}  // namespace
}  // namespace anyfer::vulkan
