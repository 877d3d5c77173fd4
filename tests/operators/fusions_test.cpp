// ONNX Runtime's own operators against the standard layers that its tools make them from. tests/python/clients compares
// each with ONNX Runtime itself.

#include <gmock/gmock.h>

#include <cmath>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "import/support/onnx_file.hpp"
#include "operators/specialise.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

class Fusions : public ::testing::Test {
 protected:
  /// Numbers of both signs that are no two alike.
  static Tensor varied(const Shape& shape, float size = 1) {
    Tensor values({DType::f32, shape});
    for (int64_t i = 0; i < values.count(); ++i)
      values.values<float>()[i] = size * std::sin(1.7F * (i + values.count()));
    return values;
  }

  /// The tensor "y", of the input "x" and the constants.
  Tensor result(std::vector<Layer> layers) const {
    const Network network{{{"x", x_.type()}}, {floats("y")}, constants_, std::move(layers)};
    return run_reference(specialise(network, {x_.shape()}), {x_})[0];
  }
  void expect_alike(Layer fused, std::vector<Layer> apart, double tolerance = 1e-5) const {
    fused.type = "com.microsoft." + fused.type;
    EXPECT_TRUE(tensors_near(result({fused}), result(std::move(apart)), tolerance)) << fused.type;
  }

  Tensor x_ = varied({2, 3, 4});
  std::map<std::string, Tensor> constants_{
      {"bias", varied({4})}, {"other", varied({2, 3, 4}, 2)}, {"half", Tensor::from_floats({}, {0.5})}};
};

TEST_F(Fusions, OfProducts) {
  constants_["filter"] = varied({3, 3, 1});
  expect_alike(layer("FusedConv", {"x", "filter", "", "other"}, {"y"},
                     {{"activation", "LeakyRelu"}, {"activation_params", std::vector{0.3F}}}),
               {layer("Conv", {"x", "filter"}, {"a"}), layer("Add", {"a", "other"}, {"b"}),
                layer("LeakyRelu", {"b"}, {"y"}, {{"alpha", 0.3F}})});
  expect_alike(
      layer("FusedMatMul", {"x", "other"}, {"y"}, {{"transB", int64_t{1}}, {"alpha", 0.5F}}),
      {layer("Einsum", {"x", "other"}, {"a"}, {{"equation", "bik,bjk->bij"}}), layer("Mul", {"a", "half"}, {"y"})});
  EXPECT_THAT(
      error_of([&] { result({layer("com.microsoft.FusedConv", {"x", "filter"}, {"y"}, {{"activation", "Loop"}})}); }),
      ::testing::HasSubstr("the activation \"Loop\" is not supported"));
}

TEST_F(Fusions, OfActivationsAndNormalisations) {
  expect_alike(layer("QuickGelu", {"x"}, {"y"}, {{"alpha", 0.5F}}),
               {layer("Mul", {"x", "half"}, {"a"}), layer("Sigmoid", {"a"}, {"b"}), layer("Mul", {"x", "b"}, {"y"})});
  expect_alike(layer("BiasGelu", {"x", "bias"}, {"y"}),
               {layer("Add", {"x", "bias"}, {"a"}), layer("Gelu", {"a"}, {"y"})});
  expect_alike(layer("SkipLayerNormalization", {"x", "other", "bias", "", "bias"}, {"y"}, {{"epsilon", 1e-5F}}),
               {layer("Sum", {"x", "other", "bias"}, {"a"}), layer("LayerNormalization", {"a", "bias"}, {"y"})});
}

TEST_F(Fusions, OfAttentionMaskTheKeysPastALength) {
  constants_["lengths"] = int_tensor({2, 2}).converted(DType::i32);
  constants_["first_two"] = int_tensor({0, 1});
  expect_alike(
      layer("MultiHeadAttention", {"x", "other", "other", "", "lengths"}, {"y"}, {{"num_heads", int64_t{2}}}),
      {layer("Gather", {"other", "first_two"}, {"a"}, {{"axis", int64_t{1}}}),
       layer("Attention", {"x", "a", "a"}, {"y"}, {{"q_num_heads", int64_t{2}}, {"kv_num_heads", int64_t{2}}})});
}

TEST_F(Fusions, OfQuantisedWeights) {
  constants_["bytes"] = varied({4, 5}, 100).converted(DType::i8);
  expect_alike(layer("DynamicQuantizeMatMul", {"x", "bytes", "half"}, {"y"}),
               {layer("DynamicQuantizeLinear", {"x"}, {"a", "scale", "zero"}),
                layer("DequantizeLinear", {"a", "scale", "zero"}, {"b"}),
                layer("DequantizeLinear", {"bytes", "half"}, {"c"}), layer("MatMul", {"b", "c"}, {"y"})});
  constants_["nibbles"] = Tensor::from_ints({1, 1, 2}, {0xA1, 0x8F}).converted(DType::u8);
  constants_["column"] = Tensor::from_floats({4, 1}, {-3.5, 1, 3.5, 0});
  expect_alike(layer("MatMulNBits", {"x", "nibbles", "half"}, {"y"},
                     {{"K", int64_t{4}}, {"N", int64_t{1}}, {"block_size", int64_t{4}}}),
               {layer("MatMul", {"x", "column"}, {"y"})});
}

TEST_F(Fusions, OfADynamicZeroPointLeaveAProductOfBytesWithExactSums) {
  constants_["bytes"] = (constant(varied({4, 5}, 127)) + scalar(128)).constant()->converted(DType::u8);
  constants_["zeros"] = int_tensor({0, 255, 128, 7, 200}).converted(DType::u8);
  const Layer rounding = layer("DynamicQuantizeLinear", {"x"}, {"a", "scale", "zero"});
  const std::vector product{rounding, layer("MatMulInteger", {"a", "bytes", "zero", "zeros"}, {"b"}),
                            layer("Cast", {"b"}, {"y"}, {{"to", int64_t{1}}})};
  constants_["one"] = Tensor::from_floats({}, {1});
  constants_["ones"] = Tensor::from_floats({5}, {1, 1, 1, 1, 1});
  const Tensor expected =
      result({rounding, layer("DequantizeLinear", {"a", "one", "zero"}, {"b"}),
              layer("DequantizeLinear", {"bytes", "ones", "zeros"}, {"c"}), layer("MatMul", {"b", "c"}, {"y"})});
  EXPECT_EQ(result(product).to_floats(), expected.to_floats());
  const Graph graph = specialise({{{"x", x_.type()}}, {floats("y")}, constants_, product}, {x_.shape()});
  EXPECT_TRUE(std::ranges::any_of(sorted_values(graph),
                                  [](const Value& value) { return value.as<Conv>() && value.as<Conv>()->integer; }));
}

TEST_F(Fusions, OfADynamicProductStayExactWhereTheUncentredSumsAreHuge) {
  constexpr int64_t kDepth = 2047;
  const auto filled = [](const Shape& shape, int64_t byte) {
    return Tensor::from_ints(shape, Ints(element_count(shape), byte)).converted(DType::u8);
  };
  const std::vector inputs{filled({1, kDepth}, 201), filled({}, 200)};
  const Network network{{{"a", inputs[0].type()}, {"zero", inputs[1].type()}},
                        {{"y", {DType::i32, {1, 1}}}},
                        {{"b", filled({kDepth, 1}, 127)}},
                        {layer("MatMulInteger", {"a", "b", "zero"}, {"y"})}};
  EXPECT_EQ(run_reference(specialise(network, {{1, kDepth}, {}}), inputs)[0].values<int32_t>()[0], 127 * kDepth);
}

TEST_F(Fusions, OfAQuantisedSoftmaxFollowTheirOperatorSet) {
  constants_["step"] = Tensor::from_floats({}, {1.F / 256});
  constants_["zero"] = Tensor({DType::u8, {}});
  constants_["middle"] = Tensor::from_ints({}, {128}).converted(DType::u8);
  constants_["rows"] = int_tensor({2, 12});
  const Layer bytes = layer("QuantizeLinear", {"x", "half", "middle"}, {"a"});
  const Layer floats = layer("DequantizeLinear", {"b", "step", "zero"}, {"y"});
  const Layer fused = layer("com.microsoft.QLinearSoftmax", {"a", "half", "middle", "step", "zero"}, {"b"},
                            {{"axis", int64_t{1}}, {"opset", int64_t{11}}});
  const Tensor apart =
      result({bytes, layer("DequantizeLinear", {"a", "half", "middle"}, {"c"}), layer("Reshape", {"c", "rows"}, {"d"}),
              layer("Softmax", {"d"}, {"e"}), layer("QuantizeLinear", {"e", "step", "zero"}, {"b"}), floats});
  EXPECT_EQ(result({bytes, fused, floats}).to_floats(), apart.to_floats());
}

TEST_F(Fusions, LaidOutForOneProcessorAreRefusedWithAdvice) {
  EXPECT_THAT(error_of([&] { result({layer("com.microsoft.nchwc.ReorderInput", {"x"}, {"y"})}); }),
              ::testing::HasSubstr("ORT_ENABLE_EXTENDED"));
}

}  // namespace
}  // namespace anyfer::testing
