// What needs no TensorFlow to check. tools/formats compares the operations and whole models with it.

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "core/npy.hpp"
#include "import/import.hpp"
#include "operators/specialise.hpp"
#include "passes/schedule.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

/// Its models were written by tools/formats/fixtures.py, and their outputs by TensorFlow.
const std::string kFiles = "tests/import/files/";

void expect_tensorflows_outputs(const std::string& model, const Network& network, size_t count) {
  const Tensor input = read_npy(kFiles + model + "/input.npy");
  const Graph graph = specialise(network, {input.shape()});
  const std::vector<Tensor> outputs = run_reference(graph, {input});
  ASSERT_EQ(outputs.size(), count);
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = graph.outputs[i].name;
    EXPECT_TRUE(tensors_near(outputs[i], read_npy(text("{}{}/{}.npy", kFiles, model, name)), 1e-5)) << name;
  }
}

TEST(TensorFlow, RunsASavedModelWithVariablesAndNestedCalls) {
  const Network network = import_network(kFiles + "classifier");
  EXPECT_EQ(network.inputs.at(0).name, "image");
  EXPECT_EQ(network.inputs.at(0).type, (TensorType{DType::f32, {kUnknownDim, 8, 8, 3}}));
  expect_tensorflows_outputs("classifier", network, 1);
}

TEST(TensorFlow, ReplacesTheObjectDetectionApisLoops) {
  const Network network = import_network(kFiles + "detector/frozen.pb");
  EXPECT_EQ(network.inputs.at(0).type, (TensorType{DType::u8, {1, kUnknownDim, kUnknownDim, 3}}));
  EXPECT_EQ(network.metadata.at("imgsz"), "[8, 8]");
  EXPECT_EQ(network.metadata.at("detection.class_count"), "3");
  expect_tensorflows_outputs("detector", network, 4);
}

/// Padding, a normalisation, an activation, a dilation and a residual all join the convolutions.
TEST(TensorFlow, TransposesLeaveNoSteps) {
  const Schedule schedule =
      make_schedule(specialise(import_network(kFiles + "classifier"), {{1, 8, 8, 3}}), Precision::f32, 1);
  std::vector<std::string_view> steps;
  steps.reserve(schedule.steps.size());
  for (const Step& step : schedule.steps) steps.push_back(std::visit([](const auto& op) { return op.name; }, step.op));
  EXPECT_THAT(steps, ::testing::ElementsAre("conv", "conv", "conv", "reduce", "conv"));
}

TEST(TensorFlow, NamesAShortOrMissingVariablesFile) {
  for (const std::string name : {"variables/variables.index", "variables/variables.data-00000-of-00001"}) {
    const Scratch scratch;
    fs::copy(kFiles + "classifier", scratch.path(""), fs::copy_options::recursive);
    const auto refusal = [&] { return error_of([&] { import_network(scratch.path("")); }); };
    for (const int size : {60, 0}) {
      fs::resize_file(scratch.path(name), size);
      EXPECT_THAT(refusal(), AllOf(HasSubstr(name), HasSubstr("cut short")));
    }
    fs::remove(scratch.path(name));
    EXPECT_THAT(refusal(), HasSubstr(name + " is missing"));
  }
}

TEST(TensorFlow, RefusesVariablesThatFailTheirChecksum) {
  const std::string name = "variables/variables.data-00000-of-00001";
  const Scratch scratch;
  fs::copy(kFiles + "classifier", scratch.path(""), fs::copy_options::recursive);
  std::string shard = contents_of(scratch.path(name));
  shard[40] ^= 1;
  scratch.write(name, shard);
  EXPECT_THAT(error_of([&] { import_network(scratch.path("")); }), AllOf(HasSubstr(name), HasSubstr("checksums")));
}

TEST(TensorFlow, RefusesOtherLoopsWithWhereToCut) {
  const std::string path = kFiles + "loop.pb";
  EXPECT_THAT(error_of([&] { import_network(path); }),
              AllOf(HasSubstr("control flow"), HasSubstr("--outputs before "), HasSubstr("--inputs while/Exit_1")));
  EXPECT_EQ(import_network(path, Cut{.outputs = {"before"}}).outputs.at(0).name, "before");
  const Network rest = import_network(path, Cut{.inputs = {"while/Exit_1"}, .shapes = {{"while/Exit_1", {2}}}});
  EXPECT_EQ(run_reference(specialise(rest, {{2}}), {Tensor::from_floats({2}, {3, -4})}).at(0).to_floats(),
            (std::vector<float>{9, 16}));
  EXPECT_THAT(error_of([&] { import_network(path, Cut{.outputs = {"Exit_1"}}); }),
              HasSubstr("did you mean \"while/Exit_1\""));
}

TEST(TensorFlow, DamageGivesOneLineOrAModel) {
  std::mt19937 random(1);
  for (const std::string name : {"classifier/saved_model.pb", "detector/frozen.pb"}) {
    const std::string whole = contents_of(kFiles + name);
    for (int round = 0; round < 100; ++round) {
      std::string damaged = whole;
      damaged[random() % whole.size()] = "\1\2_/:x"[random() % 6];
      EXPECT_EQ(error_of([&] { import_network(kFiles + name, std::as_bytes(std::span(damaged))); }).find('\n'),
                std::string::npos);
    }
  }
}

}  // namespace
}  // namespace anyfer::testing
