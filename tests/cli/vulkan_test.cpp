#include "program.hpp"
#include "support/lavapipe.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using VulkanProgram = ProgramTest;

TEST_F(VulkanProgram, DevicesTestPrintsAReport) {
  const Lavapipe lavapipe;
  const Outcome outcome = run({"devices", "--test"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.out;
  EXPECT_THAT(outcome.out, StartsWith("anyfer "));
  EXPECT_THAT(outcome.out,
              ContainsRegex("vulkan:0: llvmpipe.*driver: llvmpipe Mesa.*test of conv_tiled: [0-9]+ passed"));
}

TEST_F(VulkanProgram, SaysWhyThereIsNoDevice) {
  const ScopedVariable no_driver("VK_DRIVER_FILES", scratch.path("none.json"));
  const Outcome outcome = run({"devices", "--test"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.out, HasSubstr("no Vulkan driver is installed"));
}

}  // namespace
}  // namespace anyfer::testing
