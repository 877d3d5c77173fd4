#include <gmock/gmock.h>
#include <onnx/schema.pb.h>

#include <filesystem>
#include <random>

#include "core/error.hpp"
#include "import/import.hpp"
#include "import/support/onnx_file.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
namespace schema = onnx::schema;

class Import : public ::testing::Test {
 protected:
  Import() { encode(network_, model_); }

  Network read(const std::string& bytes) { return import_network(scratch_.write("model.onnx", bytes)); }
  Network read() { return read(model_.SerializeAsString()); }
  std::string refusal(const std::string& bytes) {
    return error_of([&] { read(bytes); });
  }
  std::string refusal() { return refusal(model_.SerializeAsString()); }

  schema::Tensor& weights() { return *model_.mutable_graph()->mutable_initializer(0); }

  void store_outside(const std::map<std::string, std::string>& entries) {
    weights().clear_raw_data();
    weights().clear_external_data();
    weights().set_data_location(1);
    for (const auto& [key, value] : entries) {
      schema::Entry& entry = *weights().add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  schema::Function& add_function(const std::string& name, const std::vector<Layer>& body) {
    schema::Function& function = *model_.add_functions();
    function.set_name(name);
    function.add_input("in");
    function.add_output("out");
    for (const Layer& step : body) encode(step, *function.add_node());
    return function;
  }

  Network network_{.inputs = {floats("x", {kUnknownDim, 2})},
                   .outputs = {floats("y")},
                   .constants = {{"w", Tensor::from_floats({2}, {1, -2})}},
                   .layers = {layer("Add", {"x", "w"}, {"sum"}), layer("Elu", {"sum"}, {"y"}, {{"alpha", 0.5F}})},
                   .metadata = {{"names", "{0: 'cat'}"}}};
  schema::Model model_;
  Scratch scratch_;
};

TEST_F(Import, ReadsPortsLayersConstantsAndMetadata) {
  const Network network = read();
  EXPECT_EQ(to_string(network.inputs.at(0).type), "f32[?, 2]");
  EXPECT_THAT(network.constants.at("w").to_floats(), ElementsAre(1, -2));
  EXPECT_EQ(network.layers.at(1).type, "Elu");
  EXPECT_EQ(network.layers.at(1).version, kTestVersion);
  EXPECT_EQ(std::get<float>(network.layers.at(1).attributes.at("alpha")), 0.5F);
  EXPECT_EQ(network.metadata, network_.metadata);
}

TEST_F(Import, AnInitialiserIsNoInput) {
  network_.inputs.push_back(floats("w", {2}));
  EXPECT_EQ(read(onnx_bytes(network_)).inputs.size(), 1);
}

TEST_F(Import, ReadsListedHalvesAndBrainFloats) {
  weights().clear_raw_data();
  weights().add_int32_data(0x4000);
  weights().add_int32_data(0xBF80);
  weights().set_data_type(10);
  EXPECT_THAT(read().constants.at("w").to_floats(), ElementsAre(2, -1.875F));
  weights().set_data_type(16);
  EXPECT_THAT(read().constants.at("w").to_floats(), ElementsAre(2, -1));
}

TEST_F(Import, RefusesATensorWithoutItsData) {
  weights().set_dims(0, 2'000'000'000);
  EXPECT_THAT(refusal(), HasSubstr("tensor \"w\": f32[2000000000] needs 8000000000 bytes, but has 8"));
  weights().add_dims(INT64_MAX);
  EXPECT_THAT(refusal(), HasSubstr("exceeds the limit"));
}

TEST_F(Import, OrdersLayersAndRefusesBrokenGraphs) {
  std::swap(network_.layers[0], network_.layers[1]);
  EXPECT_EQ(read(onnx_bytes(network_)).layers.at(0).type, "Add");
  network_.layers[1].inputs[0] = "y";
  EXPECT_THAT(refusal(onnx_bytes(network_)), HasSubstr("cycle"));
  network_.layers[1].inputs[0] = "nothing";
  EXPECT_THAT(refusal(onnx_bytes(network_)), HasSubstr("\"nothing\" is used but never defined"));
  network_.layers[1].outputs[0] = "w";
  EXPECT_THAT(refusal(onnx_bytes(network_)), HasSubstr("\"w\" is defined twice"));
}

TEST_F(Import, ReadsExternalData) {
  scratch_.write("weights.bin", "head" + std::string(weights().raw_data()));
  store_outside({{"location", "weights.bin"}, {"offset", "4"}, {"length", "8"}});
  EXPECT_THAT(read().constants.at("w").to_floats(), ElementsAre(1, -2));
  store_outside({{"location", "weights.bin"}, {"offset", "5"}});
  EXPECT_THAT(refusal(), HasSubstr("\"weights.bin\" is truncated"));
  store_outside({{"location", "weights.bin"}, {"offset", "-1"}});
  EXPECT_THAT(refusal(), HasSubstr("is not a number"));
  store_outside({{"location", "other.bin"}});
  EXPECT_THAT(refusal(), HasSubstr("\"other.bin\" is missing"));
}

TEST_F(Import, ReportsTheDataFilesThatItRead) {
  const std::string data = scratch_.write("any name", std::string(weights().raw_data()));
  store_outside({{"location", "any name"}});
  const std::string file = model_.SerializeAsString();
  Paths files;
  import_network(scratch_.path("model.onnx"), std::as_bytes(std::span(file)), {}, &files);
  EXPECT_THAT(files, ElementsAre(std::filesystem::canonical(data)));
}

TEST_F(Import, ExternalDataStaysInTheModelsFolder) {
  const Scratch elsewhere;
  const std::string outside = elsewhere.write("data.bin", "12345678");
  std::filesystem::create_symlink(outside, scratch_.path("link.bin"));
  const std::string relative = std::filesystem::relative(outside, scratch_.path("."));
  for (const std::string& location : Names{outside, relative, "link.bin"}) {
    store_outside({{"location", location}});
    EXPECT_THAT(refusal(), HasSubstr("lies outside the model's folder")) << location;
  }
}

TEST_F(Import, InlinesFunctionsWithTheirAttributes) {
  schema::Function& function = add_function("Elu", {layer("Neg", {"in"}, {"sum"}), layer("Celu", {"sum"}, {"out"})});
  schema::Attribute& forwarded = *function.mutable_node(1)->add_attribute();
  forwarded.set_name("alpha");
  forwarded.set_ref_attr_name("alpha");
  const std::vector<Layer> layers = read().layers;
  ASSERT_EQ(layers.size(), 4);
  EXPECT_THAT(layers[1].inputs, ElementsAre("sum"));
  EXPECT_NE(layers[1].outputs[0], "sum");
  EXPECT_EQ(layers[2].inputs, layers[1].outputs);
  EXPECT_EQ(std::get<float>(layers[2].attributes.at("alpha")), 0.5F);
  EXPECT_THAT(layers[3].outputs, ElementsAre("y"));
}

TEST_F(Import, RefusesFunctionsThatNeverEnd) {
  add_function("Elu", {layer("Elu", {"in"}, {"out"})});
  EXPECT_THAT(refusal(), HasSubstr("recursive"));
  model_.clear_functions();
  for (int level = 0; level < 40; ++level) {
    const std::string next = text("Level{}", level + 1);
    add_function(level == 0 ? "Elu" : text("Level{}", level),
                 {layer(next, {"in"}, {"half"}), layer(next, {"half"}, {"out"})});
  }
  EXPECT_THAT(refusal(), HasSubstr("functions expand to more than"));
}

TEST_F(Import, SaysWhatAForeignFileIs) {
  const std::pair<std::string, const char*> files[] = {
      {"", "empty"},
      {"PK\x03\x04rest", "torch.onnx.export"},
      {"\x80\x02}q", "torch.onnx.export"},
      {"ftrt\x01", "TensorRT"},
      {"\x84\xa7version\x07\xb0migraphx_version", "MIGraphX"},
      {"\x89PNG\r\n\x1a\n", "image"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!DOCTYPE html>\n<html>", "web page"},
      {"\xfe\x01\x02", "not an ONNX, OpenVINO IR, TFLite or TensorFlow model"},
  };
  for (const auto& [content, advice] : files) {
    EXPECT_THAT(refusal(content), AllOf(StartsWith(scratch_.path("model.onnx")), HasSubstr(advice)));
  }
  EXPECT_THAT(error_of([&] { import_network(scratch_.path("absent.onnx")); }), HasSubstr("absent.onnx: No such file"));
}

TEST_F(Import, EveryTruncationIsRefused) {
  network_.metadata.clear();
  const std::string whole = onnx_bytes(network_);
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

TEST_F(Import, DamageGivesOneLineOrAModel) {
  const std::string whole = onnx_bytes(network_);
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = static_cast<char>(random());
    EXPECT_EQ(refusal(damaged).find('\n'), std::string::npos);
  }
}

class MmDeploy : public Import {
 protected:
  MmDeploy() { scratch_.write("deploy.json", R"({"task": "Detector", "models": [{"net": "model.onnx"}]})"); }

  /// The settings that these transforms add to the model's own metadata.
  std::map<std::string, std::string> settings_for(const std::string& transforms) {
    scratch_.write("pipeline.json", R"({"pipeline": {"tasks": [{"transforms": [)" + transforms + "]}]}}");
    std::map<std::string, std::string> metadata = read().metadata;
    for (const auto& [key, value] : network_.metadata) metadata.erase(key);
    return metadata;
  }
};

TEST_F(MmDeploy, PipelineTellsHowADetectorIsFed) {
  using ::testing::IsSupersetOf;
  using ::testing::Pair;
  EXPECT_THAT(
      settings_for(R"({"type": "Resize", "keep_ratio": true, "size": [320, 320]},
                              {"type": "Pad", "size": [320, 320], "pad_val": {"img": [114, 114, 114]}},
                              {"type": "Normalize", "to_rgb": false, "mean": [103.5, 116, 123], "std": [57, 57.5, 58]},
                              {"type": "Pad", "size_divisor": 1})"),
      ElementsAre(Pair("anyfer.channels", "bgr"), Pair("anyfer.mean", "103.5,116,123"), Pair("anyfer.pad", "corner"),
                  Pair("anyfer.pad-value", "114"), Pair("anyfer.std", "57,57.5,58"), Pair("imgsz", "[320, 320]")));
  EXPECT_THAT(settings_for(R"({"type": "Resize", "keep_ratio": false, "size": [1333, 800]})"),
              ElementsAre(Pair("anyfer.channels", "bgr"), Pair("anyfer.mean", "0,0,0"), Pair("anyfer.pad", "stretch"),
                          Pair("anyfer.std", "1,1,1")));
  EXPECT_THAT(settings_for(R"({"type": "LetterResize", "scale": [640, 640], "pad_val": {"img": 7}})"),
              IsSupersetOf({Pair("anyfer.pad", "center"), Pair("anyfer.pad-value", "7"), Pair("imgsz", "[640, 640]")}));
  EXPECT_THAT(settings_for(R"({"type": "Normalize", "to_rgb": true, "mean": [10, 20, 30], "std": [1, 1, 1]},
                              {"type": "Pad", "size_divisor": 32})"),
              IsSupersetOf({Pair("anyfer.channels", "rgb"), Pair("anyfer.pad-value", "20")}));
}

TEST_F(MmDeploy, PipelineMayScopeItsTransformsAndHaveOneChannel) {
  using ::testing::Pair;
  EXPECT_THAT(settings_for(R"({"type": "mmdet.Resize", "keep_ratio": false, "size": [640, 480]},
                              {"type": "Normalize", "to_rgb": false, "mean": [128], "std": [64]})"),
              ElementsAre(Pair("anyfer.channels", "bgr"), Pair("anyfer.mean", "128,128,128"),
                          Pair("anyfer.pad", "stretch"), Pair("anyfer.std", "64,64,64")));
}

TEST_F(MmDeploy, PipelineFollowsADetectorThatWasRenamedOrConverted) {
  const auto is_read = [&] { return settings_for(R"({"type": "Resize"})").contains("anyfer.pad"); };
  scratch_.write("deploy.json", R"({"task": "Detector", "models": [{"net": "model.xml"}]})");
  EXPECT_TRUE(is_read());
  scratch_.write("deploy.json", R"({"task": "Detector", "models": [{"net": "end2end.onnx"}]})");
  EXPECT_FALSE(is_read());
  network_.layers.push_back({"last", "Identity", network_.layers[0].version, {network_.outputs[0].name}, {"dets"}});
  network_.outputs[0].name = "dets";
  encode(network_, model_ = {});
  EXPECT_TRUE(is_read());
  scratch_.write("end2end.onnx", "the model that the pipeline is for");
  EXPECT_FALSE(is_read());
}

TEST_F(MmDeploy, PipelineIsReadOnlyForTheDetectorThatItDescribes) {
  const std::string broken = R"({"type": "Normalize", "mean": [1]})";
  EXPECT_THAT(error_of([&] { settings_for(broken); }), HasSubstr("pipeline.json is not as MMDeploy writes it"));
  for (const char* other : {R"({"task": "Detector", "models": [{"net": "other.onnx"}]})",
                            R"({"task": "Segmentor", "models": [{"net": "model.onnx"}]})", "[1]", "no JSON"}) {
    scratch_.write("deploy.json", other);
    EXPECT_THAT(settings_for(broken), ::testing::IsEmpty()) << other;
  }
}

}  // namespace
}  // namespace anyfer::testing
