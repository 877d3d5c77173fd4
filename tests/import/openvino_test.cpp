// The files around an IR model, and what is refused. tools/formats compares the operations with OpenVINO.

#include <gmock/gmock.h>

#include <numeric>

#include <algorithm>
#include <random>

#include "core/error.hpp"
#include "import/import.hpp"
#include "operators/specialise.hpp"
#include "runtime/devices.hpp"
#include "runtime/runner.hpp"
#include "support/corpus.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr std::string_view kModel = R"(<?xml version="1.0"?>
<net name="small" version="11">
<layers>
<layer id="3" name="result" type="Result"><input><port id="0"/></input></layer>
<layer id="2" name="sum" type="Add" version="opset1"><input><port id="0"/><port id="1"/></input>
  <output><port id="2" precision="FP16" names="y,b\,c"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="0" name="x" type="Parameter"><data element_type="f16" shape="?,2"/>
  <output><port id="0" precision="FP16"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="1" name="w" type="Const"><data element_type="f16" shape="2" offset="4" size="4"/>
  <output><port id="0" precision="FP16"><dim>2</dim></port></output></layer>
</layers>
<edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
<edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="2" to-layer="3" to-port="0"/>
</edges>
<rt_info><model_info><labels value="cat big_dog"/><scale_values value="255"/><reverse_input_channels value="YES"/>
<resize_type value="fit_to_window_letterbox"/><pad_value value="114"/></model_info></rt_info>
</net>
)";

/// The running sums of its input.
constexpr std::string_view kLoop = R"(<net name="small" version="10"><layers>
<layer id="0" name="x" type="Parameter"><output><port id="0"><dim>6</dim></port></output></layer>
<layer id="1" name="first" type="Parameter"><output><port id="0"><dim>1</dim></port></output></layer>
<layer id="2" name="loop" type="TensorIterator"><input><port id="0"/><port id="1"/></input>
  <output><port id="2"><dim>1</dim></port><port id="3"><dim>6</dim></port></output>
  <port_map><input external_port_id="0" internal_layer_id="10" axis="0" stride="1"/>
    <input external_port_id="1" internal_layer_id="11"/>
    <output external_port_id="3" internal_layer_id="13" axis="0"/></port_map>
  <back_edges><edge from-layer="13" to-layer="11"/></back_edges>
  <body><layers>
    <layer id="10" name="part" type="Parameter"><output><port id="0"/></output></layer>
    <layer id="11" name="state" type="Parameter"><output><port id="0"/></output></layer>
    <layer id="12" name="sum" type="Add"><input><port id="0"/><port id="1"/></input><output><port id="2"/></output></layer>
    <layer id="13" name="next" type="Result"><input><port id="0"/></input></layer>
  </layers><edges>
    <edge from-layer="10" from-port="0" to-layer="12" to-port="0"/>
    <edge from-layer="11" from-port="0" to-layer="12" to-port="1"/>
    <edge from-layer="12" from-port="2" to-layer="13" to-port="0"/>
  </edges></body></layer>
<layer id="3" name="result" type="Result"><input><port id="0"/></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="2" to-port="0"/>
<edge from-layer="1" from-port="0" to-layer="2" to-port="1"/>
<edge from-layer="2" from-port="3" to-layer="3" to-port="0"/>
</edges></net>
)";

/// Negates x if the second constant is true, as many times as the first says, and lists the steps.
constexpr std::string_view kBranchInLoop = R"(<net name="small" version="11"><layers>
<layer id="0" name="x" type="Parameter"><output><port id="0"><dim>2</dim></port></output></layer>
<layer id="1" name="count" type="Const"><data element_type="i32" shape="" offset="0" size="4"/>
  <output><port id="0" precision="I32"/></output></layer>
<layer id="2" name="yes" type="Const"><data element_type="boolean" shape="" offset="4" size="1"/>
  <output><port id="0" precision="BOOL"/></output></layer>
<layer id="3" name="loop" type="Loop"><input><port id="0"/><port id="1"/><port id="2"/></input>
  <output><port id="3"><dim>-1</dim></port></output>
  <port_map><input external_port_id="1" internal_layer_id="10"/><input external_port_id="2" internal_layer_id="11"/>
    <output external_port_id="3" internal_layer_id="13" axis="0"/></port_map>
  <back_edges><edge from-layer="13" to-layer="11"/></back_edges>
  <body><layers>
    <layer id="10" name="negates" type="Parameter"><output><port id="0"/></output></layer>
    <layer id="11" name="state" type="Parameter"><output><port id="0"/></output></layer>
    <layer id="12" name="branch" type="If"><input><port id="0"/><port id="1"/></input><output><port id="2"/></output>
      <then_port_map><input external_port_id="1" internal_layer_id="0"/>
        <output external_port_id="0" internal_layer_id="2"/></then_port_map>
      <else_port_map><input external_port_id="1" internal_layer_id="0"/>
        <output external_port_id="0" internal_layer_id="1"/></else_port_map>
      <then_body><layers>
        <layer id="0" name="a" type="Parameter"><output><port id="0"/></output></layer>
        <layer id="1" name="b" type="Negative"><input><port id="0"/></input><output><port id="1"/></output></layer>
        <layer id="2" name="c" type="Result"><input><port id="0"/></input></layer>
      </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
        <edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></then_body>
      <else_body><layers>
        <layer id="0" name="d" type="Parameter"><output><port id="0"/></output></layer>
        <layer id="1" name="e" type="Result"><input><port id="0"/></input></layer>
      </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></else_body></layer>
    <layer id="13" name="next" type="Result"><input><port id="0"/></input></layer>
  </layers><edges>
    <edge from-layer="10" from-port="0" to-layer="12" to-port="0"/>
    <edge from-layer="11" from-port="0" to-layer="12" to-port="1"/>
    <edge from-layer="12" from-port="2" to-layer="13" to-port="0"/>
  </edges></body></layer>
<layer id="4" name="result" type="Result"><input><port id="0"/></input></layer>
</layers><edges>
<edge from-layer="1" from-port="0" to-layer="3" to-port="0"/>
<edge from-layer="2" from-port="0" to-layer="3" to-port="1"/>
<edge from-layer="0" from-port="0" to-layer="3" to-port="2"/>
<edge from-layer="3" from-port="3" to-layer="4" to-port="0"/>
</edges></net>
)";

class OpenVino : public ::testing::Test {
 protected:
  OpenVino() { scratch_.write("model.bin", std::string_view("skip\x00\x3c\x00\xc0", 8)); }

  Network read(std::string_view from = "small", std::string_view to = "small") {
    std::string xml(model_);
    return import_network(scratch_.write("model.xml", xml.replace(xml.find(from), from.size(), to)));
  }
  std::string refusal(std::string_view from = "small", std::string_view to = "small") {
    return error_of([&] { read(from, to); });
  }

  Scratch scratch_;
  std::string model_{kModel};
};

TEST_F(OpenVino, ReadsPortsAndWeightsInAnyOrderOfLayers) {
  const Network network = read();
  EXPECT_EQ(network.inputs.at(0).type, (TensorType{DType::f16, {kUnknownDim, 2}}));
  EXPECT_EQ(network.outputs.at(0).name, "b,c");
  EXPECT_EQ(network.constants.begin()->second.to_floats(), (std::vector<float>{1, -2}));
  EXPECT_EQ(import_network(scratch_.path("")).layers.size(), network.layers.size()) << "by its folder";
}

TEST_F(OpenVino, Version10TakesAndGivesF32) {
  const Network network = read("\"11\"", "\"10\"");
  EXPECT_EQ(network.inputs.at(0).type.dtype, DType::f32);
  EXPECT_EQ(network.outputs.at(0).type.dtype, DType::f32);
}

TEST_F(OpenVino, AnInputsShapeIsItsAttributeAndNotItsPort) {
  for (const auto& [written, shape] : {std::pair{"5, 2", Shape{5, 2}}, {"1..8,2", {kUnknownDim, 2}}, {"", {}}}) {
    EXPECT_EQ(read("?,2", written).inputs.at(0).type.shape, shape) << written;
  }
  EXPECT_THAT(refusal("?,2", "..."), HasSubstr("rank is open"));
}

TEST_F(OpenVino, AFileOfNamesAloneLeavesTheOtherSettingsOfRtInfo) {
  scratch_.write("metadata.yaml", "names: [ant, bee]");
  const auto metadata = read().metadata;
  EXPECT_THAT(metadata, AllOf(Contains(Pair("names", "['ant', 'bee']")), Contains(Pair("anyfer.std", "255"))));
  EXPECT_FALSE(metadata.contains("anyfer.labels"));
}

TEST_F(OpenVino, TakesTheFileAsEditorsSaveIt) {
  std::string windows = "\xef\xbb\xbf", wide = "\xff\xfe";
  for (const char c : kModel) {
    windows += c == '\n' ? "\r\n" : std::string{c};
    wide += {c, '\0'};
  }
  for (const std::string& xml : {windows, wide})
    EXPECT_EQ(import_network(scratch_.write("model.XML", xml)).outputs.size(), 1);
}

TEST_F(OpenVino, SettingsComeFromRtInfoUnlessThereIsUltralyticsMetadataYaml) {
  EXPECT_THAT(read().metadata,
              AllOf(Contains(Pair("anyfer.labels", "cat\nbig_dog")), Contains(Pair("anyfer.std", "255")),
                    Contains(Pair("anyfer.channels", "rgb")), Contains(Pair("anyfer.pad", "center"))));
  scratch_.write("metadata.yaml",
                 "\xef\xbb\xbftask: pose\r\nkpt_shape:\r\n- 17\r\n- 3\r\nargs: {nms: true}\r\nnames:\r\n  0: it's\r\n  "
                 "1: '7'\r\n");
  EXPECT_EQ(read().metadata, (std::map<std::string, std::string>{{"task", "pose"},
                                                                 {"kpt_shape", "[17, 3]"},
                                                                 {"args", "{'nms': True}"},
                                                                 {"names", R"({0: 'it\'s', 1: '7'})"}}));
  scratch_.write("metadata.yaml", "names: [a");
  EXPECT_THAT(refusal(), HasSubstr("metadata.yaml: line 1"));
}

TEST_F(OpenVino, NamesAShortOrMissingBin) {
  for (const char* contents : {"", "skip123"}) {
    scratch_.write("model.bin", contents);
    EXPECT_THAT(refusal(), AllOf(HasSubstr("model.bin has"), HasSubstr("cut short")));
  }
  EXPECT_THAT(error_of([&] { import_network(scratch_.write("other.xml", kModel)); }),
              HasSubstr("other.bin is missing"));
  EXPECT_THAT(error_of([] { import_from_memory(std::as_bytes(std::span(kModel))); }), HasSubstr("from its path"));
}

TEST_F(OpenVino, SaysWhatIsWrong) {
  EXPECT_THAT(refusal("\"11\"", "\"7\""), AllOf(HasSubstr("version 7"), HasSubstr("ovc")));
  EXPECT_THAT(refusal("\"Add\"", "\"RNNCell\""), HasSubstr("unsupported operator: RNNCell"));
  EXPECT_THAT(refusal("from-layer=\"1\" from-port=\"0\"", "from-layer=\"2\" from-port=\"2\""), HasSubstr("cycle"));
  EXPECT_THAT(refusal("from-layer=\"1\"", "from-layer=\"9\""), HasSubstr("input 2 of node \"sum\" is not connected"));
  EXPECT_THAT(refusal("offset=\"4\"", "offset=\"four\""), HasSubstr("node \"w\" (Const): the attribute offset"));
  EXPECT_THAT(refusal("</net>", ""), HasSubstr("truncated"));
  EXPECT_THAT(error_of([&] { import_network(scratch_.write("model.xml", kModel), Cut{.outputs = {"y"}}); }),
              HasSubstr("only TensorFlow"));
}

TEST_F(OpenVino, ReadsAnIteratorOfAnyLengthAndNumbersItsOutputs) {
  model_ = kLoop;
  model_.replace(model_.find("<dim>6"), 6, "<dim>-1");
  const Network network = read();
  EXPECT_EQ(network.outputs.at(0).name, "loop.1");
  const Tensor first = Tensor::from_floats({1}, {10});
  EXPECT_THAT(
      run_reference(specialise(network, {{3}, {1}}), {Tensor::from_floats({3}, {1, 2, 4}), first})[0].to_floats(),
      ::testing::ElementsAre(11, 13, 17));

  constexpr int64_t kLong = 5000;
  Model model("sums", network);
  Runner runner(model, open_device("cpu", 1).device, {.shapes = {{"x", {kLong}}}});
  runner.run({Tensor::from_floats({kLong}, std::vector(kLong, 1.F)), first});
  std::vector<float> sums(kLong);
  std::iota(sums.begin(), sums.end(), 11);
  EXPECT_EQ(runner.output(0).to_floats(), sums);
}

TEST_F(OpenVino, RunsABranchInALoop) {
  model_ = kBranchInLoop;
  scratch_.write("model.bin", std::string_view("\3\0\0\0\1", 5));
  EXPECT_THAT(run_reference(specialise(read(), {{2}}), {Tensor::from_floats({2}, {1, -2})})[0].to_floats(),
              ::testing::ElementsAre(-1, 2, 1, -2, -1, 2));
  EXPECT_THAT(refusal("layer_id=\"11\"", "layer_id=\"11\" axis=\"0\""), HasSubstr("sliced are not supported"));
  EXPECT_THAT(refusal("\"Negative\"", "\"RNNCell\""), HasSubstr("unsupported operator: RNNCell"));
}

TEST_F(OpenVino, SaysWhatIsWrongWithALoop) {
  model_ = kLoop;
  EXPECT_THAT(refusal("\"Add\"", "\"RNNCell\""), HasSubstr("unsupported operator: RNNCell"));
  EXPECT_THAT(refusal("stride=\"1\"", "stride=\"0\""), HasSubstr("stride = 0"));
  EXPECT_THAT(refusal("stride=\"1\"", "part_size=\"0\""), HasSubstr("part_size = 0"));
  EXPECT_THAT(refusal("stride=\"1\"", "stride=\"4\" part_size=\"4\""), HasSubstr("does not divide"));
  EXPECT_THAT(refusal("axis=\"0\"", ""), HasSubstr("no input has an axis"));
  EXPECT_THAT(refusal("layer_id=\"11\"", "layer_id=\"12\""), HasSubstr("to-layer = 11"));
  EXPECT_THAT(refusal("layer_id=\"10\"", "layer_id=\"12\""), HasSubstr("gives it no input"));
  EXPECT_THAT(refusal("from-layer=\"13\"", "from-layer=\"12\""), HasSubstr("from-layer = 12"));
  EXPECT_THAT(refusal("port_id=\"3\"", "port_id=\"7\""), HasSubstr("external_port_id = 7"));
  model_.insert(model_.find("internal_layer_id=\"11\""), "axis=\"0\" ");
  EXPECT_THAT(error_of([&] { specialise(read(), {{6}, {1}}); }), HasSubstr("of 6 and of 1 items"));
}

TEST_F(OpenVino, RefusesTheCorpussVersion4) {
  SKIP_WITHOUT_CORPUS();
  EXPECT_THAT(error_of([] { import_network(corpus_path("models/openvino/face-detection-adas-binary-0001.xml")); }),
              HasSubstr("version 4"));
}

TEST_F(OpenVino, DamageGivesOneLineOrAModel) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    std::string damaged(std::array{kModel, kLoop, kBranchInLoop}[round % 3]);
    damaged[random() % damaged.size()] = "019-,\"< a\n"[random() % 10];
    EXPECT_EQ(error_of([&] { import_network(scratch_.write("model.xml", damaged)); }).find('\n'), std::string::npos);
  }
}

}  // namespace
}  // namespace anyfer::testing
