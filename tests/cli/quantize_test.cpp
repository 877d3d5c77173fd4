#include <filesystem>

#include "core/files.hpp"
#include "core/npy.hpp"
#include "import/onnx/writer.hpp"
#include "program.hpp"
#include "support/ffmpeg.hpp"
#include "support/lavapipe.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Ints = std::vector<int64_t>;

/// Two convolutions with a Split and a Concat between them, a matrix product and a Softmax, in operator set 11.
class Quantize : public ProgramTest {
 protected:
  Quantize() {
    network.inputs = {{"x", {DType::f32, {kUnknownDim, 6, 5, 5}}}};
    network.outputs = {{"y", {DType::f32, {kUnknownDim, 2, 5}}}};
    network.constants = {{"a", random_tensor({DType::f32, {16, 6, 3, 3}}, 1, 0.3F)},
                         {"b", random_tensor({DType::f32, {8, 16, 1, 1}}, 2, 0.3F)},
                         {"c", random_tensor({DType::f32, {72, 10}}, 3, 0.3F)},
                         {"bias", random_tensor({DType::f32, {10}}, 4)},
                         {"shape", Tensor::from_ints({3}, {0, 2, 5})}};
    network.layers = {
        {"first", "Conv", 11, {"x", "a"}, {"sums"}},
        {"relu", "Relu", 11, {"sums"}, {"active"}},
        {"split", "Split", 11, {"active"}, {"left", "right"}, {{"axis", int64_t{1}}, {"split", Ints{4, 12}}}},
        {"join", "Concat", 11, {"right", "left"}, {"joined"}, {{"axis", int64_t{1}}}},
        {"second", "Conv", 11, {"joined", "b"}, {"mixed"}},
        {"flatten", "Flatten", 11, {"mixed"}, {"rows"}},
        {"last", "Gemm", 11, {"rows", "c", "bias"}, {"logits"}},
        {"reshape", "Reshape", 11, {"logits", "shape"}, {"pairs"}},
        {"softmax", "Softmax", 11, {"pairs"}, {"y"}}};
    save_model();
    write_file(samples, encode_npy(random_tensor({DType::f32, {40, 6, 5, 5}}, 5)));
  }

  void save_model() const { write_file(floats, onnx::write_model(network)); }

  Words quantize(const std::string& output, const Words& more = {}) const {
    Words words{"quantize", floats, "--data", samples, "-q", "-o", output};
    words.insert(words.end(), more.begin(), more.end());
    return words;
  }

  Words product_precisions(const std::string& path) const {
    Words found;
    const nlohmann::json steps = run_json({"inspect", path, "-d", "cpu"})["steps"];
    for (const nlohmann::json& step : steps) {
      if (step["operation"].get<std::string>().starts_with("conv")) found.push_back(step["precision"]);
    }
    return found;
  }

  Network network;
  const std::string floats = scratch.path("floats.onnx"), samples = scratch.path("x.npy"),
                    engine = scratch.path("out.afe");
};

TEST_F(Quantize, WritesBothFormatsFromArrays) {
  for (const std::string& output : {engine, scratch.path("out.onnx")}) {
    const nlohmann::json report = run_json(quantize(output));
    EXPECT_EQ(report["calibration_samples"], 32);
    EXPECT_EQ(report["held_out_samples"], 8);
    EXPECT_GT(report["after"]["agreement"], 0.97);
    EXPECT_LT(report["after"]["agreement"], 1);
    EXPECT_EQ(report["after"]["bytes"], std::filesystem::file_size(output));
    EXPECT_THAT(product_precisions(output), ElementsAre("i8", "i8", "i8"));
    EXPECT_EQ(run_json({"verify", output, "-d", "cpu", "--batch", "3"})["agrees"], true);
  }
}

TEST_F(Quantize, TheResultRunsInIntegersOnVulkanWithOneStepMore) {
  run_json(quantize(engine));
  const Lavapipe lavapipe;
  const auto steps = [&](const std::string& path, const std::string& precision) {
    return run_json({"inspect", path, "-d", "vulkan", "--precision", precision})["steps"].size();
  };
  for (const char* precision : {"f16", "f32"}) EXPECT_LE(steps(engine, precision), steps(floats, precision) + 1);
  EXPECT_EQ(run_json({"inspect", engine, "-d", "vulkan"})["steps"][1]["precision"], "i8");
  EXPECT_EQ(run_json({"verify", engine, "-d", "vulkan"})["agrees"], true);
}

TEST_F(Quantize, KeepsNamedLayersInFloat) {
  EXPECT_THAT(run_json(quantize(engine, {"--keep-f32", "sec*"}))["float_layers"].get<Words>(), ElementsAre("second"));
  EXPECT_THAT(product_precisions(engine), ElementsAre("i8", "f32", "i8"));
  expect_refusal(quantize(engine, {"--keep-f32", "relu"}), 1, "no convolution or matrix product is named");
}

TEST_F(Quantize, KeepsALayerThatHurtsInFloat) {
  // One channel sets the range of the second layer's input, and that layer ignores it.
  for (float& weight : network.constants["a"].values<float>().subspan(4 * 54, 54)) weight *= 300;
  for (int output = 0; output < 8; ++output) network.constants["b"].values<float>()[output * 16] = 0;
  save_model();
  const nlohmann::json report = run_json(quantize(engine));
  EXPECT_THAT(report["float_layers"].get<Words>(), ElementsAre("second"));
  EXPECT_GT(report["after"]["agreement"], 0.97);
}

TEST_F(Quantize, EqualisesChannelsAcrossAReluUnlessAnotherLayerReadsThem) {
  // One channel is far larger than the rest, and the second layer's weights take that back.
  for (float& weight : network.constants["a"].values<float>().first(54)) weight *= 40;
  for (int output = 0; output < 8; ++output) network.constants["b"].values<float>()[output * 16] /= 40;
  network.layers.erase(network.layers.begin() + 2, network.layers.begin() + 4);
  network.layers[2].inputs[0] = "active";
  save_model();
  nlohmann::json report = run_json(quantize(engine));
  EXPECT_THAT(product_precisions(engine), ElementsAre("i8", "i8", "i8"));
  EXPECT_GT(report["after"]["agreement"], 0.97);

  // Neither an output of f16 nor a layer that nothing reads changes that.
  network.outputs[0].type.dtype = DType::f16;
  network.layers.back().outputs = {"wide"};
  network.layers.push_back({"narrow", "Cast", 11, {"wide"}, {"y"}, {{"to", int64_t{10}}}});
  network.layers.push_back({"unused", "Conv", 11, {"x", "a"}, {"nothing"}});
  save_model();
  run_json(quantize(engine));
  EXPECT_THAT(product_precisions(engine), ElementsAre("i8", "i8", "i8"));

  network.layers.push_back({"other", "Neg", 11, {"active"}, {"z"}});
  network.outputs.push_back({"z", {DType::f32, {kUnknownDim, 16, 3, 3}}});
  save_model();
  report = run_json(quantize(engine));
  EXPECT_THAT(report["float_layers"].get<Words>(), ElementsAre("second"));
  EXPECT_GT(report["after"]["agreement"], 0.97);
}

TEST_F(Quantize, KeepsANarrowLayerOnALargeImageInFloatIfItsNeighboursAre) {
  network.inputs = {{"x", {DType::f32, {1, 6, 66, 66}}}};
  network.outputs = {{"y", {DType::f32, {1, 6, 64, 64}}}};
  network.constants["b"] = random_tensor({DType::f32, {16, 16, 1, 1}}, 2, 0.3F);
  network.constants["c"] = random_tensor({DType::f32, {6, 16, 1, 1}}, 3);
  network.layers = {{"first", "Conv", 11, {"x", "a"}, {"p"}},
                    {"before", "Conv", 11, {"p", "b"}, {"q"}},
                    {"between", "Conv", 11, {"q", "b"}, {"r"}},
                    {"beyond", "Conv", 11, {"r", "c"}, {"y"}}};
  save_model();
  write_file(samples, encode_npy(random_tensor({DType::f32, {5, 6, 66, 66}}, 5)));
  EXPECT_THAT(run_json(quantize(engine, {"--keep-f32", "be*o*"}))["float_layers"].get<Words>(),
              ElementsAre("before", "between", "beyond"));
}

TEST_F(Quantize, BranchesOfOneImageBeginAsOneLayerIfTheirRangesAreAlike) {
  network.outputs = {{"y", {DType::f32, {kUnknownDim, 8, 3, 3}}}, {"z", {DType::f32, {kUnknownDim, 8, 3, 3}}}};
  network.layers = {{"box", "Conv", 11, {"x", "a"}, {"p"}},   {"relu", "Relu", 11, {"p"}, {"q"}},
                    {"boxes", "Conv", 11, {"q", "b"}, {"y"}}, {"class", "Conv", 11, {"x", "other"}, {"r"}},
                    {"active", "Relu", 11, {"r"}, {"s"}},     {"classes", "Conv", 11, {"s", "b"}, {"z"}}};
  for (const auto& [scale, steps] : {std::pair{0.35F, 3}, {0.9F, 4}}) {
    network.constants["other"] = random_tensor({DType::f32, {16, 6, 3, 3}}, 7, scale);
    save_model();
    EXPECT_GT(run_json(quantize(engine))["after"]["agreement"], 0.97);
    EXPECT_EQ(product_precisions(engine), Words(steps, "i8"));
  }
}

TEST_F(Quantize, RoundingErrorsCancelWhereInputsVaryTogether) {
  // All of a sample's elements are one number, which bytes hold exactly, so only the weights' errors are left.
  Tensor flat({DType::f32, {40, 6, 5, 5}});
  for (int64_t i = 0; i < flat.count(); ++i) flat.values<float>()[i] = i / 150 % 3 == 0 ? 255 : 0;
  write_file(samples, encode_npy(flat));
  network.outputs = {{"sums", {DType::f32, {kUnknownDim, 16, 3, 3}}}};
  network.layers.resize(1);
  save_model();
  EXPECT_GT(run_json(quantize(engine))["after"]["agreement"], 0.9985);  // The nearest weights give about 0.997.
}

TEST_F(Quantize, NoShortcutPassesThroughFloats) {
  network.outputs = {{"y", {DType::f32, {kUnknownDim, 8, 5, 5}}}};
  using Attributes = decltype(Layer::attributes);
  const Attributes padded{{"pads", Ints{1, 1, 1, 1}}};
  for (const int64_t size : {1, 3}) {
    network.constants = {{"a", random_tensor({DType::f32, {16, 6, 3, 3}}, 1, 0.3F)},
                         {"b", random_tensor({DType::f32, {16, 16, 1, 1}}, 2, 0.3F)},
                         {"c", random_tensor({DType::f32, {16, 16, size, size}}, 3, 0.1F)},
                         {"d", random_tensor({DType::f32, {16, 16, 1, 1}}, 4, 0.3F)},
                         {"e", random_tensor({DType::f32, {8, 16, 1, 1}}, 5, 0.3F)}};
    network.layers = {{"stem", "Conv", 11, {"x", "a"}, {"sums"}, padded},
                      {"relu", "Relu", 11, {"sums"}, {"block"}},
                      {"first", "Conv", 11, {"block", "b"}, {"inner sums"}},
                      {"inner relu", "Relu", 11, {"inner sums"}, {"inner"}},
                      {"main", "Conv", 11, {"inner", "c"}, {"main sums"}, size > 1 ? padded : Attributes()},
                      {"shortcut", "Conv", 11, {"block", "d"}, {"projected"}},
                      {"add", "Add", 11, {"projected", "main sums"}, {"both"}},
                      {"last", "Conv", 11, {"both", "e"}, {"y"}}};
    save_model();
    EXPECT_GT(run_json(quantize(engine))["after"]["agreement"], 0.95);
    Words outputs;
    const nlohmann::json steps = run_json({"inspect", engine, "-d", "cpu"})["steps"];
    for (const nlohmann::json& step : steps) {
      if (step["precision"] == "i8") outputs.push_back(step["output"]["dtype"]);
    }
    Words expected(size == 1 ? 3 : 4, "u8");  // Two 1x1 layers are one step.
    expected.emplace_back("f32");
    EXPECT_EQ(outputs, expected);
  }
}

TEST_F(Quantize, RoundsNoShortcutWhoseChannelsDifferTooMuch) {
  network.outputs = {{"y", {DType::f32, {kUnknownDim, 8, 5, 5}}}};
  network.constants = {{"a", random_tensor({DType::f32, {8, 6, 3, 3}}, 1, 0.1F)},
                       {"b", random_tensor({DType::f32, {8, 6, 1, 1}}, 2, 0.3F)},
                       {"c", random_tensor({DType::f32, {8, 8, 1, 1}}, 3, 0.3F)},
                       {"evening", Tensor::from_floats({8, 1, 1}, {1.0F / 300, 1, 1, 1, 1, 1, 1, 1})}};
  for (float& weight : network.constants["b"].values<float>().first(6)) weight *= 300;
  for (const bool is_last : {true, false}) {
    network.layers = {{"main", "Conv", 11, {"x", "a"}, {"sums"}, {{"pads", Ints{1, 1, 1, 1}}}},
                      {"shortcut", "Conv", 11, {"x", "b"}, {"projected"}},
                      {"add", "Add", 11, {"sums", "projected"}, {"both"}},
                      {"even", "Mul", 11, {"both", "evening"}, {is_last ? "y" : "level"}}};
    if (!is_last) network.layers.push_back({"last", "Conv", 11, {"level", "c"}, {"y"}});
    save_model();
    EXPECT_GT(run_json(quantize(engine))["after"]["agreement"], 0.97);
  }
}

TEST_F(Quantize, WritesNothingBeyondTheLimit) {
  expect_refusal(quantize(engine, {"--max-loss", "0.0001"}), 1, "out.afe is not written");
  EXPECT_FALSE(std::filesystem::exists(engine));
}

TEST_F(Quantize, RefusesWhatItCannotUse) {
  expect_refusal(quantize(floats), 1, "floats.onnx");
  expect_refusal(quantize(scratch.path("out.bin")), 2, ".afe or .onnx");
  expect_refusal(quantize(scratch.path("none/out.afe")), 1, "no such folder");
  run_json(quantize(engine));
  expect_refusal({"quantize", engine, "--data", samples, "-o", scratch.path("again.afe")}, 1, "quantised already");

  Tensor broken = random_tensor({DType::f32, {5, 6, 5, 5}}, 6);
  broken.values<float>()[0] = NAN;
  for (const auto& [array, cause] : {std::pair{broken, "infinite or NaN"},
                                     {Tensor({DType::f32, {1, 6, 5, 5}}), "two samples or more"},
                                     {Tensor({DType::f32, {4, 5, 5, 6}}), "x.npy: f32[4, 5, 5, 6] does not hold"},
                                     {Tensor({DType::u8, {4, 6, 5, 5}}), "does not hold samples"}}) {
    write_file(samples, encode_npy(array));
    expect_refusal(quantize(engine), 1, cause);
  }
}

using QuantizeDetector = CorpusProgramTest;

TEST_F(QuantizeDetector, ScoresADataSetAndTheResultDetects) {
  const std::string output = scratch.path("out.onnx");
  const Outcome outcome = run({"quantize", model("yolov5n_fp16"), "--data", corpus_path("coco/instances.json"),
                               "--samples", "3", "-o", output});
  ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("mAP50-95"));
  EXPECT_THAT(outcome.out, HasSubstr("calibrated on 2 samples; the boxes are compared on 1 others"));
  EXPECT_THAT(outcome.err, HasSubstr("calibrating"));
  EXPECT_THAT(run({"detect", "-m", output, corpus_path("images/bus.jpg"), "-d", "cpu"}).out, HasSubstr("person"));
}

TEST_F(QuantizeDetector, TakesFramesOfAVideo) {
  SKIP_WITHOUT_FFMPEG();
  const nlohmann::json report = run_json({"quantize", model("yolox_nano"), "--data", corpus_path("video/people.mp4"),
                                          "--samples", "3", "-o", scratch.path("out.afe")});
  EXPECT_EQ(report["calibration_samples"], 2);
  EXPECT_EQ(report["compared"], "boxes");
  EXPECT_EQ(report["after"]["mAP50-95"], nullptr);
}

}  // namespace
}  // namespace anyfer::testing
