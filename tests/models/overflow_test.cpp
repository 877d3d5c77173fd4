// What runners and detectors do when f16 is too narrow for a layer, on each usable device that has f16.

#include <gmock/gmock.h>

#include "media/image_file.hpp"
#include "support/corpus.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"
#include "vision/detector.hpp"

namespace anyfer::testing {
namespace {

/// A software driver is no faster in f16, so by itself it would not choose that.
class PreferringF16 final : public Device {
 public:
  explicit PreferringF16(std::shared_ptr<Device> real) : real_(std::move(real)) {}

  const DeviceInfo& info() const override { return real_->info(); }
  std::vector<Precision> precisions() const override { return {Precision::f16, Precision::f32}; }
  int concurrency() const override { return real_->concurrency(); }
  std::unique_ptr<Buffer> allocate(size_t bytes) override { return real_->allocate(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override { return real_->allocate_mirrored(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mapped(size_t bytes) override { return real_->allocate_mapped(bytes); }
  std::unique_ptr<Stream> create_stream() override { return real_->create_stream(); }
  std::unique_ptr<Encoder> create_encoder() override { return real_->create_encoder(); }
  std::vector<Candidate> candidates(const Step& step) override { return real_->candidates(step); }

 private:
  std::shared_ptr<Device> real_;
};

class Overflow : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const std::shared_ptr<Device>& device : usable_devices()) {
      if (std::ranges::count(device->precisions(), Precision::f16) > 0)
        devices.push_back(std::make_shared<PreferringF16>(device));
    }
    if (devices.empty()) GTEST_SKIP() << "no device has f16";
  }

  void listen_to(Model& model) {
    notices.clear();
    model.on_notice([this](const std::string& line) { notices.push_back(line); });
  }

  /// Puts layers "gain0", "gain1" and so on before the first input, which multiply it by each of the gains.
  static Network with_gains(Network network, const std::vector<float>& gains) {
    const std::string input = network.inputs[0].name;
    const int64_t channels = network.inputs[0].type.shape[1];
    std::string last = network.inputs[0].name = "unscaled";
    std::vector<Layer> layers;
    for (size_t index = 0; index < gains.size(); ++index) {
      const std::string name = "gain" + std::to_string(index), result = index + 1 < gains.size() ? name + ".y" : input;
      Tensor& weights = network.constants[name + ".w"] = Tensor({DType::f32, {channels, channels, 1, 1}});
      for (int64_t channel = 0; channel < channels; ++channel)
        weights.values<float>()[channel * (channels + 1)] = gains[index];
      layers.push_back({name, "Conv", 17, {std::exchange(last, result), name + ".w"}, {name + ".sum"}});
      layers.push_back({name + ".relu", "Relu", 17, {name + ".sum"}, {result}});
    }
    network.layers.insert(network.layers.begin(), layers.begin(), layers.end());
    return network;
  }

  static Network scaling(const std::vector<float>& gains) {
    return with_gains({.inputs = {kPort}, .outputs = {kPort}}, gains);
  }
  static Tensor filled(float value) {
    return Tensor::from_floats(kPort.type.shape, std::vector(kPort.type.count(), value));
  }

  static inline const Port kPort{"y", {DType::f32, {1, 8, 4, 4}}};
  static inline const std::vector<float> kUpAndDown{1, 400, 400, 1 / 400.0F, 1 / 400.0F, 1};
  std::vector<std::shared_ptr<Device>> devices;
  std::vector<std::string> notices;
};

TEST_F(Overflow, WidensOnlyTheLayersAroundItAndSaysSoOnce) {
  for (const std::shared_ptr<Device>& device : devices) {
    Model model("m", scaling(kUpAndDown));
    listen_to(model);
    Runner runner(model, device), other(model, device);
    const Address output = runner.output_address(0);
    runner.run({filled(0.25F)});
    EXPECT_THAT(notices, ::testing::IsEmpty());

    for (Runner* each : {&runner, &other}) {
      each->run({filled(2)});
      EXPECT_TRUE(tensors_near(each->output(0), filled(2), 5e-3));
    }
    EXPECT_THAT(notices, ::testing::ElementsAre(::testing::StartsWith("m: layer \"gain2")));
    EXPECT_EQ(runner.output_address(0).buffer, output.buffer);

    const Runner later(model, device);
    std::vector<Precision> precisions;
    for (const Step& step : later.plan().schedule().steps) {
      if (step.as<Conv>()) precisions.push_back(step.precision);
    }
    using enum Precision;
    EXPECT_THAT(precisions, ::testing::ElementsAre(f16, f16, f32, f32, f16, f16));
  }
}

TEST_F(Overflow, IsMendedInInputsWeightsAndLongChains) {
  std::vector<float> chain{300, 300};
  chain.insert(chain.end(), 30, 1);
  const std::pair<std::vector<float>, float> cases[] = {{{1e-3F, 1}, 1e6F}, {{1e5F, 1}, 1e-2F}, {chain, 1}};
  for (const std::shared_ptr<Device>& device : devices) {
    for (auto [gains, value] : cases) {
      Model model("m", scaling(gains));
      listen_to(model);
      Runner runner(model, device);
      runner.run({filled(value)});
      for (const float gain : gains) value *= gain;
      EXPECT_TRUE(tensors_near(runner.output(0), filled(value), 5e-3)) << gains[0];
      EXPECT_EQ(notices.size(), 1);
    }
  }
}

TEST_F(Overflow, DynamicallyQuantisedModelsDefaultToF32) {
  Network network = scaling({1});
  const std::string result = network.outputs[0].name;
  network.layers.push_back({"round", "DynamicQuantizeLinear", 11, {result}, {"bytes", "scale", "zero"}});
  for (const std::shared_ptr<Device>& device : devices) {
    Model plain("m", scaling({1})), dynamic("m", network);
    EXPECT_EQ(Runner(plain, device).plan().precision(), Precision::f16);
    EXPECT_EQ(Runner(dynamic, device).plan().precision(), Precision::f32);
  }
}

TEST_F(Overflow, IsAnErrorWhereF16IsAskedFor) {
  for (const std::shared_ptr<Device>& device : devices) {
    Model model("m", scaling(kUpAndDown)), heavy("m", scaling({1e5F, 1}));
    Runner runner(model, device, {.precision = Precision::f16});
    EXPECT_THAT(error_of([&] { runner.run({filled(2)}); }), ::testing::StartsWith("m: layer \"gain2"));
    runner.run({filled(0.25F)});
    EXPECT_TRUE(tensors_near(runner.output(0), filled(0.25F), 5e-3));
    EXPECT_THAT(error_of([&] { Runner(heavy, device, {.precision = Precision::f16}).run({filled(0)}); }),
                ::testing::StartsWith("m: layer \"gain0"));
  }
}

TEST_F(Overflow, IsAnErrorForARunThatWasNotWaitedFor) {
  for (const std::shared_ptr<Device>& device : devices) {
    Model model("m", scaling(kUpAndDown));
    listen_to(model);
    Runner runner(model, device);
    runner.set_input(0, filled(2));
    runner.start(false);
    runner.stream().synchronise();
    EXPECT_THAT(error_of([&] { runner.start(false); }), ::testing::StartsWith("m: layer \"gain2"));
    runner.start(false);
    runner.stream().synchronise();
    EXPECT_FALSE(runner.must_repeat());
    EXPECT_TRUE(tensors_near(runner.output(0), filled(2), 5e-3));
  }
}

TEST_F(Overflow, IsMendedBeforeAShapeDependsOnIt) {
  Network network{.inputs = {kPort}, .outputs = {{"where", {DType::i64, {4, kUnknownDim}}}}};
  network.constants["three"] = Tensor::from_floats({}, {3});
  network.layers = {{"less", "Less", 17, {"y", "three"}, {"small"}}, {"find", "NonZero", 17, {"small"}, {"where"}}};
  for (const std::shared_ptr<Device>& device : devices) {
    Model model("m", with_gains(network, kUpAndDown));
    listen_to(model);
    Runner runner(model, device);
    runner.run({filled(2)});
    EXPECT_EQ(runner.outputs()[0].type.shape, (Shape{4, kPort.type.count()}));
    EXPECT_EQ(notices.size(), 1);
  }
}

TEST_F(Overflow, DoesNotHideAnObjectBehindASigmoid) {
  SKIP_WITHOUT_CORPUS();
  const Image image = read_image(corpus_path("../cases/files/t.jpg"));
  for (const std::shared_ptr<Device>& device : devices) {
    Model model(corpus_path("../cases/files/overflow.onnx"));
    listen_to(model);
    EXPECT_THAT(error_of([&] { Detector(model, device, {.precision = Precision::f16}).detect(image); }),
                ::testing::ContainsRegex("layer \".*\" overflows f16"));
    const std::vector<Detection> found = Detector(model, device).detect(image);
    ASSERT_EQ(found.size(), 1);
    EXPECT_NEAR(found[0].score, 1, 1e-3);
  }
}

TEST_F(Overflow, LeavesADetectorsBoxesAsTheyAre) {
  SKIP_WITHOUT_CORPUS();
  const Image image = read_image(corpus_path("images/bus.jpg"));
  Model plain(corpus_path("models/onnx/yolov8n.onnx"));
  const std::vector<Detection> expected = Detector(plain, open_device("cpu").device).detect(image);
  for (const std::shared_ptr<Device>& device : devices) {
    Model model("wide", with_gains(plain.network(), {400, 400, 1 / 400.0F, 1 / 400.0F}));
    listen_to(model);
    const std::vector<Detection> found = Detector(model, device).detect(image);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].class_index, expected[i].class_index);
      EXPECT_NEAR(found[i].score, expected[i].score, 0.02);
      EXPECT_NEAR(found[i].box.x1, expected[i].box.x1, 2);
      EXPECT_NEAR(found[i].box.y2, expected[i].box.y2, 2);
    }
  }
}

}  // namespace
}  // namespace anyfer::testing
