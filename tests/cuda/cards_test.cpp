// The choices for real cards, none of which need be present. Their limits are those of the table of compute
// capabilities in NVIDIA's CUDA Programming Guide.

#include <gmock/gmock.h>

#include <algorithm>

#include "backends/cuda/card.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "runtime/model.hpp"
#include "support/corpus.hpp"
#include "support/tensors.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kRelease[] = {60, 70, 75, 80, 90, 100, 120}, kArmRelease[] = {87, 90, 100, 120};

struct Card {
  const char* name;
  int capability, multiprocessors, block_kib, multiprocessor_kib, multiprocessor_threads;
  int kernels;        ///< The architecture that it should get,
  const char* convs;  ///< and the module of its fastest kernel for a large convolution in f16.
  std::span<const int> built = kRelease;

  Limits limits(std::string_view generation = "") const {
    return limits_for_card(
        name, {capability, multiprocessors, block_kib << 10, false, multiprocessor_kib << 10, multiprocessor_threads},
        built, generation);
  }

  friend std::ostream& operator<<(std::ostream& out, const Card& card) { return out << card.name; }
};

constexpr Card kCards[] = {
    {"Tesla P100-PCIE-16GB", 60, 56, 48, 64, 2048, 60, "conv_floats"},
    {"NVIDIA GeForce GTX 1080", 61, 20, 48, 96, 2048, 60, "conv_floats"},
    {"Tesla V100-SXM2-16GB", 70, 80, 96, 96, 2048, 70, "conv_floats"},
    {"NVIDIA GeForce GTX 1650", 75, 14, 64, 64, 1024, 75, "conv_floats"},
    {"NVIDIA GeForce GTX 1660 SUPER", 75, 22, 64, 64, 1024, 75, "conv_floats"},
    {"NVIDIA T400 4GB", 75, 6, 64, 64, 1024, 75, "conv_floats"},
    {"Tesla T4", 75, 40, 64, 64, 1024, 75, "conv_mma"},
    {"NVIDIA GeForce RTX 2060", 75, 30, 64, 64, 1024, 75, "conv_mma"},
    {"NVIDIA A100-SXM4-40GB", 80, 108, 163, 164, 2048, 80, "conv_mma"},
    {"NVIDIA GeForce RTX 3060", 86, 28, 99, 100, 1536, 80, "conv_mma"},
    {"NVIDIA GeForce RTX 4090", 89, 128, 99, 100, 1536, 80, "conv_mma"},
    {"NVIDIA H100 80GB HBM3", 90, 132, 227, 228, 2048, 90, "conv_wgmma"},
    {"NVIDIA B200", 100, 148, 227, 228, 2048, 100, "conv_mma"},
    {"NVIDIA GeForce RTX 5090", 120, 170, 99, 100, 1536, 120, "conv_mma"},
    {"Orin", 87, 16, 163, 164, 1536, 87, "conv_mma", kArmRelease},
    {"NVIDIA GH200 480GB", 90, 132, 227, 228, 2048, 90, "conv_wgmma", kArmRelease},
    {"NVIDIA Thor", 110, 20, 227, 228, 1536, 100, "conv_mma", kArmRelease},
    {"NVIDIA GB10", 121, 48, 99, 100, 1536, 120, "conv_mma", kArmRelease},
};

const std::vector<Step>& detector_steps() {
  static const std::vector<Step> steps = [] {
    std::vector<Step> found;
    const Graph graph = Model(testing::corpus_path("models/onnx/yolov8n.onnx")).graph({});
    for (const Precision precision : {Precision::f32, Precision::f16})
      std::ranges::move(make_schedule(graph, precision, 8).steps, std::back_inserter(found));
    return found;
  }();
  return steps;
}

using Cards = ::testing::TestWithParam<Card>;

TEST_P(Cards, GetTheirKernels) {
  const Limits limits = GetParam().limits();
  EXPECT_EQ(limits.architecture, GetParam().kernels);
  EXPECT_EQ(limits.has_slow_halves, GetParam().capability == 61);
  const Window three{3, 1, 1, 1, 1};
  const Operand image{DType::f16, View::dense({32, 128, 80, 80}, {0, 2, 3, 1})};
  const Conv conv{Tensor({DType::f32, {128, 128, 3, 3}}), Tensor({DType::f32, {128}}), three, three};
  const Offers offers = offers_for({conv, {image}, image, Precision::f16}, limits);
  const std::string module = std::ranges::min(offers, {}, &Offer::estimated_us).launch.module;
  EXPECT_EQ(module == "conv_direct" ? "conv_mma" : module, GetParam().convs);  // Both of those are on mma.sync.
}

TEST_P(Cards, AreOfferedNothingBeyondTheirLimits) {
  SKIP_WITHOUT_CORPUS();
  const Card& card = GetParam();
  const bool is_plain = card.convs == std::string_view("conv_floats");
  for (const Step& step : detector_steps()) {
    const Offers offers = offers_for(step, card.limits());
    ASSERT_FALSE(offers.empty()) << step.layer;
    for (const Offer& offer : offers) {
      const Launch& launch = offer.launch;
      const bool needs_tensor_cores =
          launch.module.ends_with("mma") || launch.module == "conv_direct" || launch.module == "conv_stem";
      const bool has_instructions = !(is_plain && needs_tensor_cores) &&
                                    (launch.module != "conv_wgmma" || card.capability == 90) &&
                                    (!launch.function.starts_with("conv_tf32") || card.capability >= 80);
      ASSERT_TRUE(has_instructions && launch.shared_bytes <= card.block_kib << 10 && launch.threads <= 1024 &&
                  launch.blocks > 0 && launch.blocks <= INT32_MAX)
          << launch.function << offer.details << " for " << step.layer;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Cards, ::testing::ValuesIn(kCards));

TEST(Card, IsRefusedWithWhatToDo) {
  EXPECT_EQ(testing::error_of([] { Card{"NVIDIA GeForce GTX 970", 52}.limits(); }),
            "compute capability 5.2 is older than 6.0");
  constexpr int kHopperOnly[] = {90};
  EXPECT_EQ(testing::error_of([&] { Card{.name = "NVIDIA B200", .capability = 100, .built = kHopperOnly}.limits(); }),
            "this build has no kernels for sm_100: build with ANYFER_CUDA_ARCHITECTURES=100");
}

TEST(Card, CanBeToldToUseAnEarlierGeneration) {
  const Card hopper{"NVIDIA H200", 90, 132, 227, 228, 2048};
  EXPECT_EQ(hopper.limits("plain").architecture, 60);
  EXPECT_EQ(hopper.limits("turing").shared_bytes, 64 << 10);
  EXPECT_THAT(testing::error_of([&] { hopper.limits("volta"); }), ::testing::HasSubstr("use plain, turing or ampere"));
}

}  // namespace
}  // namespace anyfer::cuda
