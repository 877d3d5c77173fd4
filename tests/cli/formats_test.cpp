// The commands on models of other formats than ONNX.

#include <gmock/gmock.h>

#include <filesystem>
#include <sstream>

#include "program.hpp"
#include "support/ffmpeg.hpp"

namespace anyfer::testing {
namespace {

using OtherFormats = CorpusProgramTest;

TEST_F(OtherFormats, DetectPaintsThePeopleInAVideo) {
  SKIP_WITHOUT_FFMPEG();
  for (const auto& [file, person] : {std::pair{"tflite/ssd_mobilenet_v1_coco_uint8.tflite", "person"},
                                     {"openvino/person-detection-retail-0013.xml", "1"}}) {
    const std::string copy = scratch.path("painted.mp4");
    const Outcome outcome = run({"detect", "-m", corpus_path(std::string("models/") + file),
                                 corpus_path("video/people.mp4"), "--stride", "45", "-o", copy, "--json"});
    ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    std::vector<nlohmann::json> frames;
    std::istringstream lines(outcome.out);
    for (std::string line; std::getline(lines, line);) frames.push_back(nlohmann::json::parse(line));
    EXPECT_EQ(frames.at(2).at("detections").at(0).at("name"), person);
    EXPECT_THAT(probe(copy, "v", "stream=nb_read_frames"), ::testing::ElementsAre("6"));
  }
}

TEST_F(OtherFormats, AnOutputNeverReplacesTheWeights) {
  for (const std::string extension : {".xml", ".bin"}) {
    std::filesystem::copy(corpus_path("models/openvino/landmarks-regression-retail-0009" + extension),
                          scratch.path("landmarks" + extension));
  }
  const std::string weights = scratch.path("landmarks.bin"), before = contents_of(weights);
  expect_refusal({"compile", scratch.path("landmarks.xml"), "-o", weights}, 1, "landmarks.bin");
  expect_refusal({"inspect", scratch.path("landmarks.xml"), "--trace", weights}, 1, "landmarks.bin");
  EXPECT_TRUE(contents_of(weights) == before);
}

TEST_F(OtherFormats, InputsAndOutputsCutOnlyTensorFlowGraphs) {
  const std::string loop = "tests/import/files/loop.pb";
  expect_refusal({"inspect", loop}, 1, "--outputs before or start after that with --inputs while/Exit_1");
  EXPECT_EQ(run_json({"inspect", "--outputs", "before,x", loop}).at("outputs").size(), 2);
  const nlohmann::json rest = run_json({"inspect", "--inputs", "while/Exit_1", "--shape", "while/Exit_1=2", loop});
  EXPECT_EQ(rest.at("inputs").at(0).at("name"), "while/Exit_1");
  expect_refusal({"inspect", "--outputs", "output", model("super_resolution")}, 1, "cut only TensorFlow graphs");
}

}  // namespace
}  // namespace anyfer::testing
