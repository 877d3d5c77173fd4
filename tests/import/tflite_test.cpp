// tools/formats compares the operators with LiteRT, and the metadata with MediaPipe.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "import/import.hpp"
#include "support/corpus.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::HasSubstr;

/// Written by tools/formats/fixtures.py, with MediaPipe's own metadata writer.
const std::string kDetector = contents_of("tests/import/files/detector.tflite");

Network read(const std::string& file) { return import_from_memory(std::as_bytes(std::span(file))); }

TEST(Tflite, MetadataBecomesADetectorsSettings) {
  const Network network = read(kDetector);
  const auto& metadata = network.metadata;
  EXPECT_EQ(metadata.at("anyfer.labels"), "apple\npear\nsweet plum\n");
  EXPECT_EQ(metadata.at("detection.coordinates"), "unstated");
  EXPECT_EQ(metadata.at("anyfer.mean"), "100");
  EXPECT_EQ(metadata.at("anyfer.std"), "70");
  EXPECT_EQ(metadata.at("anyfer.scores"), "sigmoid");
  EXPECT_EQ(metadata.at("detection.scales"), "8 10 4 5");
  EXPECT_EQ(metadata.at("detection.boxes"), network.outputs.at(1).name);
  EXPECT_TRUE(metadata.at("anyfer.anchors").starts_with("0.3 0.3 0.3 0.2\n0.38333"));
  EXPECT_EQ(std::ranges::count(metadata.at("anyfer.anchors"), '\n'), 64);
}

TEST(Tflite, ReadsYoloV5sDescription) {
  const auto metadata = import_network("tests/import/files/described.tflite").metadata;
  EXPECT_EQ(metadata.at("names"), "{0: 'ant', 1: 'bee'}");
  EXPECT_EQ(metadata.at("detection.coordinates"), "fractions");
}

TEST(Tflite, EveryTruncationIsRefused) {
  for (size_t size = 8; size < kDetector.size(); size += 7) {
    EXPECT_THAT(error_of([&] { read(kDetector.substr(0, size)); }),
                ::testing::AnyOf(HasSubstr("truncated"), HasSubstr("cut short")))
        << size;
  }
}

TEST(Tflite, DamageGivesOneLineOrAModel) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string damaged = kDetector;
    for (int i = 0; i < 4; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    EXPECT_EQ(error_of([&] { read(damaged); }).find('\n'), std::string::npos);
  }
}

TEST(Tflite, OnlyRoundsWhereValuesChange) {
  SKIP_WITHOUT_CORPUS();
  const Network network = import_network(corpus_path("models/tflite/ssd_mobilenet_v1_coco_uint8.tflite"));
  const auto count = [&](const char* type) { return std::ranges::count(network.layers, type, &Layer::type); };
  ASSERT_GT(count("Reshape"), 10);
  EXPECT_LE(count("QuantizeLinear"), count("anyfer.GroupedConv") + count("Sigmoid") + count("Concat"));
}

}  // namespace
}  // namespace anyfer::testing
