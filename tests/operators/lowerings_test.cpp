// What ONNX's node tests leave out. Expected values come from the operators' definitions.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "core/error.hpp"
#include "import/support/onnx_file.hpp"
#include "operators/specialise.hpp"
#include "passes/optimise.hpp"
#include "runtime/execution.hpp"
#include "support/devices.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using Ints = std::vector<int64_t>;

/// One layer, whose first input is the network's and whose others are constants.
Graph graph_of(const std::string& type, const std::vector<Tensor>& inputs, const Attributes& attributes = {},
               const std::vector<DType>& outputs = {DType::f32}) {
  Network network{.inputs = {{"in0", inputs[0].type()}}};
  Names input_names{"in0"}, output_names;
  for (size_t i = 1; i < inputs.size(); ++i) network.constants[input_names.emplace_back(text("in{}", i))] = inputs[i];
  for (const DType dtype : outputs) {
    network.outputs.push_back({output_names.emplace_back(text("out{}", network.outputs.size())), {dtype}});
  }
  network.layers = {layer(type, input_names, output_names, attributes)};
  return specialise(network, {inputs[0].shape()});
}

/// The layer's last output.
Tensor result_of(const std::string& type, const std::vector<Tensor>& inputs, const Attributes& attributes = {},
                 const std::vector<DType>& outputs = {DType::f32}) {
  return run_reference(graph_of(type, inputs, attributes, outputs), {inputs[0]}).back();
}

void expect_on_every_device(const Graph& graph, const Tensor& input, const Tensor& expected, double f16_tolerance) {
  for (const auto& device : usable_devices()) {
    for (const Precision precision : device->precisions()) {
      Execution request(std::make_shared<ExecutionPlan>(graph, std::make_shared<WeightStore>(device), precision));
      request.set_input(0, input);
      request.submit();
      const double rounded = precision == Precision::bf16 ? 8 * f16_tolerance : f16_tolerance;
      EXPECT_TRUE(tensors_near(request.output(0), expected, precision == Precision::f32 ? 1e-5 : rounded));
    }
  }
}

/// Adds each input times each tap to the output that it lands on.
Tensor transposed_by_definition(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups,
                                int64_t extra) {
  const int64_t inputs = x.shape()[1], length = x.shape()[2], group_outputs = weights.shape()[1];
  const int64_t result_length =
      (length - 1) * window.stride + window.extent() - window.pad_begin - window.pad_end + extra;
  Tensor y({DType::f32, {1, groups * group_outputs, result_length}});
  for (int64_t w = 0; w < weights.count(); ++w) {
    const int64_t input = w / window.size / group_outputs;
    const int64_t output = input / (inputs / groups) * group_outputs + w / window.size % group_outputs;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t at = window.input_index(i, w % window.size);
      if (at < 0 || at >= result_length) continue;
      y.values<float>()[output * result_length + at] +=
          x.values<float>()[input * length + i] * weights.values<float>()[w];
    }
  }
  return y;
}

TEST(Lowerings, TheAngleOfTheOriginIsZero) {
  const Tensor y = Tensor::from_floats({4}, {0, 0, 1, -2});
  const Network network{{{"y", y.type()}},
                        {{"angle", y.type()}},
                        {{"x", Tensor::from_floats({4}, {0, 3, 0, 2})}},
                        {layer("Div", {"y", "x"}, {"slope"}), layer("Atan", {"slope"}, {"angle"})}};
  expect_on_every_device(specialise(network, {y.shape()}), y, Tensor::from_floats({4}, {0, 0, 1.5707963F, -0.7853982F}),
                         2e-3);
}

TEST(Lowerings, TransposedConvolutionOfAnyGeometry) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t most) { return static_cast<int64_t>(1 + random() % most); };
  for (int round = 0; round < 100; ++round) {
    const Window window{up_to(5), up_to(4), up_to(3), up_to(3) - 1, up_to(3) - 1};
    const int64_t groups = up_to(3), extra = up_to(window.stride) - 1;
    const Tensor x = random_tensor({DType::f32, {1, groups * up_to(3), 4 + up_to(5)}}, round);
    const Tensor weights = random_tensor({DType::f32, {x.shape()[1], up_to(3), window.size}}, round + 1);
    const Attributes attributes{{"strides", Ints{window.stride}},
                                {"dilations", Ints{window.dilation}},
                                {"pads", Ints{window.pad_begin, window.pad_end}},
                                {"output_padding", Ints{extra}},
                                {"group", groups}};
    expect_on_every_device(graph_of("ConvTranspose", {x, weights}, attributes), x,
                           transposed_by_definition(x, weights, window, groups, extra), 1e-2);
  }
}

TEST(Lowerings, WideIntegersAreRankedAndSummedExactly) {
  constexpr int64_t kLarge = int64_t{1} << 60;
  const Tensor x = int_tensor({kLarge, -kLarge - 1, kLarge + 1, -kLarge, 5, kLarge});
  const std::vector outputs{DType::i64, DType::i64};
  EXPECT_THAT(result_of("TopK", {x, int_tensor({4})}, {}, outputs).to_ints(), ElementsAre(2, 0, 5, 4));
  EXPECT_THAT(result_of("TopK", {x, int_tensor({2})}, {{"largest", int64_t{0}}}, outputs).to_ints(), ElementsAre(1, 3));
  EXPECT_THAT(result_of("ArgMax", {x}, {}, {DType::i64}).to_ints(), ElementsAre(2));
  EXPECT_THAT(result_of("ReduceSum", {x}, {}, {DType::i64}).to_ints(), ElementsAre(kLarge + 5));
  EXPECT_THAT(result_of("CumSum", {x, int_tensor({0})}, {}, {DType::i64}).to_ints(),
              ElementsAre(kLarge, -1, kLarge, 0, 5, kLarge + 5));
}

TEST(Lowerings, BatchNormalisationInTrainingModeStandardisesWeights) {
  const Tensor weights = Tensor::from_floats({1, 2, 2}, {1, 3, -4, 4}), two = Tensor::from_floats({2}, {2, 2});
  const Network network{{floats("x", {1, 2, 2})},
                        {floats("y")},
                        {{"weights", weights}, {"two", two}},
                        {layer("BatchNormalization", {"weights", "two", "two", "two", "two"},
                               {"standard", "mean", "variance"}, {{"training_mode", int64_t{1}}, {"epsilon", 0.0F}}),
                         layer("Mul", {"x", "standard"}, {"y"})}};
  expect_on_every_device(specialise(network, {{1, 2, 2}}), weights, Tensor::from_floats({1, 2, 2}, {0, 12, 0, 16}),
                         1e-4);
}

TEST(Lowerings, ExtremesDoNotOverflow) {
  const Tensor x = Tensor::from_floats({2}, {-1e30F, 1e30F});
  EXPECT_THAT(result_of("Softplus", {x}).to_floats(), ElementsAre(0, 1e30F));
  EXPECT_THAT(result_of("Mish", {x}).to_floats(), ElementsAre(0, 1e30F));
  EXPECT_THAT(result_of("Elu", {x}).to_floats(), ElementsAre(-1, 1e30F));
  EXPECT_THAT(result_of("LogSoftmax", {x}).to_floats(), ElementsAre(-2e30F, 0));
  EXPECT_THAT(result_of("ReduceLogSumExp", {x}).to_floats(), ElementsAre(1e30F));
  EXPECT_NEAR(result_of("Asinh", {x}).to_floats()[1], std::asinh(1e30F), 1e-4);
}

TEST(Lowerings, IntegerProductsSurviveHalfPrecision) {
  const auto full = [](const Shape& shape) {
    return Tensor::from_ints(shape, Ints(element_count(shape), 128)).converted(DType::u8);
  };
  const Graph graph = graph_of("MatMulInteger", {full({1, 512}), full({512, 1})}, {}, {DType::i32});
  expect_on_every_device(graph, full({1, 512}), Tensor::from_ints({1, 1}, {1 << 23}).converted(DType::i32), 0);
}

TEST(Lowerings, AQuantisedRoundTripStaysInFloats) {
  const Network network{
      {floats("x", {5})},
      {floats("y")},
      {{"scale", Tensor::from_floats({}, {0.5F})}, {"zero", Tensor::from_ints({}, {3}).converted(DType::i8)}},
      {layer("QuantizeLinear", {"x", "scale", "zero"}, {"bytes"}),
       layer("DequantizeLinear", {"bytes", "scale", "zero"}, {"y"})}};
  const Graph graph = specialise(network, {{5}});
  for (const Value& value : sorted_values(optimise(graph))) EXPECT_EQ(value.dtype(), DType::f32);
  expect_on_every_device(graph, Tensor::from_floats({5}, {-99, 0.25F, 0.75F, 1.1F, 99}),
                         Tensor::from_floats({5}, {-65.5F, 0, 1, 1, 62}), 0);
}

TEST(Lowerings, SamplingKeepsItsCoordinatesInHalfPrecision) {
  Tensor stripes({DType::f32, {1, 1, 1, 2049}});
  for (int64_t i = 1; i < stripes.count(); i += 2) stripes.values<float>()[i] = 1;
  const Tensor grid = Tensor::from_floats({1, 1, 1, 2}, {2000.25F / 1024 - 1, 0});
  const Network network{{floats("grid", grid.shape())},
                        {floats("y")},
                        {{"stripes", stripes}, {"one", Tensor::from_floats({1, 1, 1, 1}, {1})}},
                        {layer("GridSample", {"stripes", "grid"}, {"sampled"}, {{"align_corners", int64_t{1}}}),
                         layer("Conv", {"sampled", "one"}, {"y"})}};
  expect_on_every_device(specialise(network, {grid.shape()}), grid, Tensor::from_floats({1, 1, 1, 1}, {0.25F}), 1e-3);
}

TEST(Lowerings, ResizeAlignsTheCornersOfARoundedLength) {
  Network network{
      {floats("x", {7})},
      {floats("y")},
      {{"scales", Tensor::from_floats({1}, {0.5F})}},
      {layer("Resize", {"x", "", "scales"}, {"y"},
             {{"mode", std::string("linear")}, {"coordinate_transformation_mode", std::string("align_corners")}})}};
  network.layers[0].version = 17;
  const Tensor x = Tensor::from_floats({7}, {0, 1, 2, 3, 4, 5, 6});
  EXPECT_THAT(run_reference(specialise(network, {{7}}), {x})[0].to_floats(), ElementsAre(0, 3, 6));
}

TEST(Lowerings, MaxUnpoolCountsIndicesInTheGivenShape) {
  Network network{{floats("x", {1, 2, 1})},
                  {floats("y")},
                  {{"indices", Tensor::from_ints({1, 2, 1}, {1, 3})}, {"shape", Tensor::from_ints({3}, {1, 2, 3})}},
                  {layer("MaxUnpool", {"x", "indices", "shape"}, {"y"}, {{"kernel_shape", std::vector<int64_t>{2}}})}};
  network.layers[0].version = 17;
  const Tensor x = Tensor::from_floats({1, 2, 1}, {7, 8});
  EXPECT_THAT(run_reference(specialise(network, {x.shape()}), {x})[0].to_floats(), ElementsAre(0, 7, 0, 8, 0, 0));
}

TEST(Lowerings, TheFirstResizeRoundsUpWhenItShrinks) {
  Network network{{floats("x", {4})},
                  {floats("y")},
                  {{"scales", Tensor::from_floats({1}, {0.6F})}},
                  {layer("Resize", {"x", "scales"}, {"y"})}};
  network.layers[0].version = 10;
  const Tensor x = Tensor::from_floats({4}, {1, 2, 3, 4});
  EXPECT_THAT(run_reference(specialise(network, {{4}}), {x})[0].to_floats(), ElementsAre(1, 3));
}

TEST(Lowerings, ScatterMayCoverOnlyACorner) {
  const std::vector inputs{Tensor::from_floats({2, 3}, {1, 2, 3, 4, 5, 6}), Tensor::from_ints({1, 2}, {1, -2}),
                           Tensor::from_floats({1, 2}, {7, 8})};
  EXPECT_THAT(result_of("ScatterElements", inputs).to_floats(), ElementsAre(1, 8, 3, 7, 5, 6));
}

TEST(Lowerings, AnEmptyBatchCanBeReshaped) {
  EXPECT_EQ(result_of("Reshape", {Tensor({DType::f32, {0, 12}}), int_tensor({0, -1, 4})}).shape(), (Shape{0, 3, 4}));
}

TEST(Lowerings, DetectionsAreNotUnrolledWithoutBound) {
  const std::vector<Tensor> inputs{Tensor({DType::f32, {256, 2, 1, 4}}), Tensor({DType::f32, {256, 2, 256}})};
  const Attributes rule{{"min_score", 0.F}, {"max_overlap", 0.5F}, {"limit", int64_t{2}}, {"class_limit", int64_t{1}}};
  Network network{.inputs = {{"boxes", inputs[0].type()}, {"scores", inputs[1].type()}}, .outputs = {{"rows", {}}}};
  network.layers = {layer("anyfer.SelectDetections", {"boxes", "scores"}, {"rows"}, rule)};
  network.layers[0].version = 1;
  EXPECT_THAT(error_of([&] { specialise(network, {inputs[0].shape(), inputs[1].shape()}); }),
              ::testing::HasSubstr("the batch times the classes"));
  network.layers[0].version = 2;
  EXPECT_THAT(error_of([&] { check_operators(network); }), ::testing::HasSubstr("from a newer release"));
}

TEST(Lowerings, EinsumBroadcastsAndChains) {
  const Tensor a = Tensor::from_floats({2, 1, 2}, {1, 2, 3, 4}), b = Tensor::from_floats({1, 2, 2}, {1, 0, 1, 1});
  const Tensor c = Tensor::from_floats({2}, {1, 10});
  EXPECT_THAT(result_of("Einsum", {a, b, c}, {{"equation", "...ij, ...jk, k -> i..."}}).to_floats(),
              ElementsAre(23, 47));
}

}  // namespace
}  // namespace anyfer::testing
