// The choice of kernels for real devices, none of which need be present.

#include <gmock/gmock.h>

#include <algorithm>

#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/params/params.hpp"
#include "profiles.hpp"
#include "runtime/model.hpp"
#include "spirv.hpp"
#include "steps.hpp"
#include "support/corpus.hpp"
#include "support/tensors.hpp"

namespace anyfer::vulkan {
namespace {

using testing::error_of;
using ::testing::HasSubstr;

/// By SPIR-V's number. One that is not listed here has not been thought about, and so counts as missing.
bool has_capability(const Capabilities& device, uint32_t capability) {
  const std::map<uint32_t, bool> known{
      {1, true},   // Shader
      {61, true},  // GroupNonUniform, which Vulkan 1.1 requires
      {64, device.properties11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_BALLOT_BIT},
      {9, device.features12.shaderFloat16},
      {11, device.features.shaderInt64},
      {4433, device.features11.storageBuffer16BitAccess},
      {4448, device.features12.storageBuffer8BitAccess},
      {4466, device.properties12.shaderSignedZeroInfNanPreserveFloat32},
      {4467, device.properties12.shaderRoundingModeRTEFloat16},
      {5345, device.features12.vulkanMemoryModel},
      {5347, device.features12.bufferDeviceAddress},
      {6018, device.has_dots},
      {6019, device.has_dots},
      {6022, !device.matrix_shapes.empty()}};
  return known.contains(capability) && known.at(capability);
}

void expect_fits(const Launch& launch, const Capabilities& device, const Limits& limits) {
  const VkPhysicalDeviceLimits& given = device.properties.limits;
  const Needs needs = needs_of(launch, limits);
  for (const uint32_t capability : needs.capabilities) EXPECT_TRUE(has_capability(device, capability)) << capability;
  EXPECT_LE(needs.shared_bytes, given.maxComputeSharedMemorySize);
  EXPECT_LE(launch.threads, std::min(given.maxComputeWorkGroupInvocations, given.maxComputeWorkGroupSize[0]));
  EXPECT_GT(launch.groups, 0);
  EXPECT_LE(launch.constants.size(), kHasBytesId - kFirstConstantId);
  if (launch.subgroup_size == 0) return;
  const VkPhysicalDeviceSubgroupSizeControlProperties& sizes = device.subgroup_sizes;
  EXPECT_TRUE(sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT);
  EXPECT_GE(launch.subgroup_size, sizes.minSubgroupSize);
  EXPECT_LE(launch.subgroup_size, sizes.maxSubgroupSize);
  EXPECT_EQ(launch.threads % launch.subgroup_size, 0);
  EXPECT_LE(launch.threads / launch.subgroup_size, sizes.maxComputeWorkgroupSubgroups);
}

const std::vector<Step>& all_steps() {
  static const std::vector<Step> steps = [] {
    std::vector<Step> found = varied_steps();
    const Graph graph = Model(testing::corpus_path("models/onnx/yolov8n.onnx")).graph({});
    for (const Precision precision : {Precision::f32, Precision::f16})
      std::ranges::move(make_schedule(graph, precision, 8).steps, std::back_inserter(found));
    return found;
  }();
  return steps;
}

void expect_all_offers_fit(const Capabilities& device, const Switches& switches = {}) {
  const Limits limits = limits_of(device, switches);
  EXPECT_LE(limits.groups, device.properties.limits.maxComputeWorkGroupCount[0]);
  EXPECT_LE(sizeof(PushConstants), device.properties.limits.maxPushConstantsSize);
  for (const Step& step : all_steps()) {
    SCOPED_TRACE(to_string(step.output.shape()) + " " + step.layer);
    const Offers offers = offers_for(step, limits);
    EXPECT_FALSE(offers.empty());
    std::set<std::string> names;
    for (const Offer& offer : offers) {
      SCOPED_TRACE(offer.family + offer.details);
      EXPECT_TRUE(names.insert(offer.family + offer.details).second) << "timings are kept by name";
      expect_fits(offer.launch, device, limits);
    }
  }
}

std::string family_chosen(const std::string& profile, const Step& step) {
  return std::ranges::min(offers_for(step, limits_of(read_profile(profile))), {}, &Offer::estimated_us).family;
}

using Profiles = ::testing::TestWithParam<std::string>;

TEST_P(Profiles, NoOfferExceedsTheLimitsOrTheFeatures) {
  SKIP_WITHOUT_CORPUS();
  expect_all_offers_fit(read_profile(GetParam()));
  expect_all_offers_fit(read_profile(GetParam()), {.general = true});
}

INSTANTIATE_TEST_SUITE_P(, Profiles,
                         ::testing::Values("amd-igpu-8060s-radv", "amd-rx570-radv", "intel-arc-a770-anv",
                                           "intel-igpu-iris-xe-anv", "lavapipe", "nvidia-rtx2070", "dozen-intel",
                                           "dozen-least", "v3dv"));

TEST(Choice, KeepsWithinTheBaseline) {
  SKIP_WITHOUT_CORPUS();
  Capabilities device = read_profile("amd-igpu-8060s-radv");
  device.properties.apiVersion = VK_API_VERSION_1_2;
  VkPhysicalDeviceLimits& limits = device.properties.limits;
  limits.maxComputeSharedMemorySize = 16 << 10;
  limits.maxComputeWorkGroupInvocations = 256;
  limits.maxComputeWorkGroupCount[0] = 65535;
  limits.maxPushConstantsSize = 128;
  expect_all_offers_fit(device);
}

TEST(Choice, NamesWhatADeviceLacks) {
  SKIP_WITHOUT_CORPUS();
  Capabilities device = read_profile("intel-igpu-iris-xe-anv");
  device.properties.limits.maxComputeSharedMemorySize = 8 << 10;
  EXPECT_EQ(error_of([&] { limits_of(device); }), "its driver lacks 16 KiB of shared memory");
  device.features12.bufferDeviceAddress = false;
  EXPECT_EQ(error_of([&] { limits_of(device); }), "its driver lacks bufferDeviceAddress");
  device.properties12.driverID = VK_DRIVER_ID_MESA_DOZEN;
  EXPECT_THAT(error_of([&] { limits_of(device); }), HasSubstr("shader model 6.6"));
  device.properties.apiVersion = VK_API_VERSION_1_1;
  EXPECT_EQ(error_of([&] { limits_of(device); }), "its driver has Vulkan 1.1.0, and 1.2 is needed");
}

TEST(Choice, TakesMatricesAndPackedHalvesOnlyWhereTheyAreFaster) {
  SKIP_WITHOUT_CORPUS();
  const Step step = conv_step(Precision::f16, {1, 256, 40, 40}, 256, 1);
  EXPECT_EQ(family_chosen("nvidia-rtx2070", step), "conv_matrix");
  EXPECT_EQ(family_chosen("amd-igpu-8060s-radv", step), "conv_matrix");
  EXPECT_EQ(family_chosen("intel-arc-a770-anv", step), "conv_broadcast_packed");
  EXPECT_EQ(family_chosen("intel-igpu-iris-xe-anv", step), "conv_broadcast_packed");
  EXPECT_EQ(family_chosen("amd-rx570-radv", step), "conv_tiled");
}

TEST(Choice, TakesTheDotProductOnlyWhereItIsAccelerated) {
  SKIP_WITHOUT_CORPUS();
  const Step step = in_bytes(conv_step(Precision::f16, {1, 256, 40, 40}, 256, 1));
  EXPECT_EQ(family_chosen("intel-igpu-iris-xe-anv", step), "conv_broadcast_dots");
  EXPECT_EQ(family_chosen("amd-rx570-radv", step), "conv_tiled_bytes");
  EXPECT_EQ(family_chosen("nvidia-rtx2070", step), "conv_matrix_bytes");
  for (const Offer& offer : offers_for(step, limits_of(read_profile("amd-igpu-8060s-radv"), {.no_matrices = true})))
    EXPECT_THAT(offer.family, ::testing::Not(HasSubstr("packed"))) << "its sums would not be exact";
}

TEST(Choice, TheLeastSetIsWithinEverySmallDriver) {
  SKIP_WITHOUT_CORPUS();
  const Limits limits = limits_of(read_profile("nvidia-rtx2070"), {.least = true});
  for (const Step& step : varied_steps()) {
    for (const Offer& offer : offers_for(step, limits)) {
      for (const char* driver : {"dozen-least", "v3dv"}) expect_fits(offer.launch, read_profile(driver), limits);
    }
  }
}

TEST(Choice, KnowsATuringWithoutMatricesFromEarlierCards) {
  SKIP_WITHOUT_CORPUS();
  Capabilities device = read_profile("nvidia-rtx2070");
  device.matrix_shapes.clear();
  EXPECT_TRUE(limits_of(device).has_quick_f16);
  device.unit_subgroups = 64;
  EXPECT_FALSE(limits_of(device).has_quick_f16);
}

TEST(Choice, EstimatesFollowTheMeasuredSpeed) {
  const Capabilities device = read_profile("dozen-intel");
  const Step step = conv_step(Precision::f16, {8, 128, 80, 80}, 128, 3);
  const auto estimate_at = [&](double speed) {
    return std::ranges::min(offers_for(step, rescaled(limits_of(device), device, speed)), {}, &Offer::estimated_us)
        .estimated_us;
  };
  for (const double speed : {0.01, 0.25, 0.5, 2.0})
    EXPECT_NEAR(estimate_at(1) / estimate_at(speed) / speed, 1, 0.1) << speed;
}

TEST(Choice, TakesWinogradOnlyForManyChannels) {
  SKIP_WITHOUT_CORPUS();
  EXPECT_EQ(family_chosen("amd-rx570-radv", conv_step(Precision::f32, {1, 256, 56, 56}, 256, 3)), "conv_winograd");
  EXPECT_EQ(family_chosen("amd-rx570-radv", conv_step(Precision::f32, {1, 8, 160, 160}, 16, 3)), "conv_tiled");
}

TEST(Switches, AreWordsBetweenCommas) {
  const Switches switches = Switches::parse("no-f16,staged");
  EXPECT_TRUE(switches.no_f16 && switches.staged && !switches.no_matrices);
  EXPECT_FALSE(Switches::parse("").staged);
  EXPECT_THAT(error_of([] { Switches::parse("staged,fast"); }), HasSubstr("ANYFER_VULKAN holds \"fast\""));
}

}  // namespace
}  // namespace anyfer::vulkan
