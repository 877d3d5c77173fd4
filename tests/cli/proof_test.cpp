// compile, inspect and verify.

#include "engine/engine.hpp"
#include "program.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kClassifier = "ppocr_mobile_v2_cls", kShape = "x=1x3x48x64";

using Compile = CorpusProgramTest;
using Inspect = CorpusProgramTest;
using Verify = CorpusProgramTest;

TEST_F(Compile, MakesAnEngineThatDetectsAsItsModelOnEveryDevice) {
  const std::string engine = scratch.path("yolo.afe");
  const nlohmann::json result = run_json({"compile", model("yolov8n"), "-o", engine, "-d", "cpu", "--batch", "2"});
  EXPECT_EQ(result["bytes"], contents_of(engine).size());
  for (const std::string& device : usable_devices()) {
    const Outcome outcome = run({"detect", "-m", engine, "samples/coffee.png", "-d", device});
    EXPECT_THAT(outcome.out, HasSubstr(": cup "));
    EXPECT_EQ(outcome.out, run({"detect", "-m", model("yolov8n"), "samples/coffee.png", "-d", device}).out);
  }
  expect_refusal({"bench", scratch.write("cut.afe", contents_of(engine).substr(0, 5000))}, 1,
                 "cut.afe: the engine file is truncated: it has 5000 of its");
  expect_refusal({"compile", engine, "-o", engine}, 1, "would overwrite the input");
}

TEST_F(Compile, KeepsOpenShapesOrTheGivenOnesAndItsTuning) {
  const std::string engine = scratch.path("classifier.afe");
  expect_refusal({"compile", model(kClassifier), "-o", engine, "--tune"}, 1, "--shape x=");
  EXPECT_TRUE(scratch.names().empty());
  EXPECT_EQ(run_json({"compile", model(kClassifier), "-o", engine})["device"], nullptr);
  EXPECT_EQ(run_json({"inspect", engine})["inputs"][0]["shape"].dump(), "[-1,3,-1,-1]");

  const size_t untuned_size = contents_of(engine).size();
  const Outcome tuned =
      run({"compile", model(kClassifier), "-o", engine, "--shape", kShape, "--tune", "--tune-time", "1"});
  EXPECT_THAT(tuned.err, HasSubstr("timing kernels ["));
  EXPECT_GT(contents_of(engine).size(), untuned_size);
  EXPECT_EQ(run_json({"inspect", engine})["inputs"][0]["shape"].dump(), "[1,3,48,64]");
}

TEST_F(Inspect, AccountsForEachStep) {
  const nlohmann::json result = run_json({"inspect", model("yolov8n"), "-d", "cpu"});
  EXPECT_EQ(result["metadata"]["task"], "detect");
  EXPECT_EQ(result["quantised"], nullptr);
  EXPECT_GT(result["memory_bytes"]["weights"], 12e6);
  const nlohmann::json& stem = result["steps"][0];
  EXPECT_THAT(stem["layers"].get<Words>(),
              ElementsAre("/model.0/conv/Conv", "/model.0/act/Sigmoid", "/model.0/act/Mul"));
  EXPECT_EQ(stem["operation"], "conv 3x3, stride 2x2, silu");
  EXPECT_EQ(stem["device"], "cpu");
  EXPECT_EQ(stem["precision"], "f32");
  EXPECT_EQ(stem["flops"], 2 * 16 * 320 * 320 * 27);
}

TEST_F(Inspect, SaysInWhichPrecisionAQuantisedModelRuns) {
  EXPECT_THAT(run({"inspect", model("mobilenet_v2_int8_qdq"), "-d", "cpu"}).out,
              HasSubstr("layers; the convolutions and matrix products run in i8\n"));
}

TEST_F(Inspect, ProfilesAndTraces) {
  const std::string trace = scratch.path("trace.json");
  for (const std::string& device : usable_devices()) {
    const nlohmann::json steps = run_json({"inspect", "tests/engine/version1.afe", "--batch", "999", "--candidates",
                                           "--trace", trace, "-d", device})["steps"];
    const nlohmann::json events = nlohmann::json::parse(contents_of(trace))["traceEvents"];
    ASSERT_EQ(events.size(), 1 + steps.size());
    EXPECT_EQ(events[1]["name"], "times");
    EXPECT_GT(steps[0]["us"], 0);
    EXPECT_GT(steps[0]["gb_per_s"], 0);
    for (const nlohmann::json& candidate : steps[0]["candidates"]) EXPECT_GT(candidate.at("us"), 0);
  }
  EXPECT_THAT(run({"inspect", "tests/engine/version1.afe", "--profile"}).out,
              AllOf(HasSubstr("input x: f32[3, 2]\n"), HasSubstr("GFLOP/s"), HasSubstr("times, plus")));
}

TEST_F(ProgramTest, InspectsAndVerifiesEverySegment) {
  const std::vector<std::byte> file = encode_engine({.inputs = {{"x", {DType::f32, {50}}}},
                                                     .outputs = {{"y", {DType::f32}}},
                                                     .layers = {{"round", "Round", 17, {"x"}, {"a"}},
                                                                {"find", "NonZero", 17, {"a"}, {"b"}},
                                                                {"pick", "Gather", 17, {"x", "b"}, {"y"}}}},
                                                    {}, {});
  const std::string engine = scratch.write("cut.afe", {reinterpret_cast<const char*>(file.data()), file.size()});
  for (const std::string& device : usable_devices()) {
    const nlohmann::json result = run_json({"inspect", engine, "--profile", "--keep-f32", "pick", "-d", device});
    const int cut = result["host_layers"][0]["before_step"];
    EXPECT_EQ(result["host_layers"][0]["name"], "find");
    EXPECT_EQ(result["steps"][0]["layers"][0], "round");
    EXPECT_EQ(result["steps"].back()["layers"][0], "pick");
    EXPECT_GT(result["steps"][cut]["start_us"], 0);
    EXPECT_EQ(run_json({"verify", engine, "-d", device})["outputs"][0]["name"], "y");
  }
}

TEST_F(Verify, AllowsForTheRoundingOfAQuantisedModel) {
  const nlohmann::json result = run_json({"verify", model("mobilenet_v2_int8_qdq"), "-d", "cpu"});
  EXPECT_EQ(result["outputs"][0]["tolerance"], 0.05);
  EXPECT_EQ(result["agrees"], true);
  EXPECT_LT(result["outputs"][0]["error"], 0.005) << "the reference follows the device where a tie is rounded";
  // In floats, no step rounds a sum of its own, so none can fall on the other side of a tie.
  EXPECT_LT(run_json({"verify", model("mobilenet_v2_int8_qdq"), "-d", "cpu", "--keep-f32", "*"})["worst_step_error"],
            1e-4);
}

TEST_F(Verify, PassesEveryDeviceAndNamesALayerOtherwise) {
  for (const std::string& device : usable_devices()) {
    EXPECT_EQ(run_json({"verify", model(kClassifier), "--shape", kShape, "-d", device})["agrees"], true);
  }
  const Outcome outcome = run({"verify", model(kClassifier), "--shape", kShape, "--tolerance", "0", "-d", "cpu"});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("first departure: layer \""), HasSubstr("cpu disagrees")));
  expect_refusal({"verify", model(kClassifier), "--shape", kShape, "--keep-f32", "none*"}, 1, "no layer is named");
}

}  // namespace
}  // namespace anyfer::testing
