// Scales are powers of two, so that floats are exact too, and every byte must equal the reference's, ties included.

#include <random>

#include "harness.hpp"
#include "passes/optimise.hpp"
#include "runtime/devices.hpp"
#include "support/chains.hpp"

namespace anyfer::testing {
namespace {

using Kind = Activation::Kind;

constexpr Quantisation kUnsigned{1.0F / 32, 101}, kSigned{1.0F / 16, -7, DType::i8};

class IntegerKernels : public KernelTest {
 protected:
  /// Many threads cut the work in other places than one does.
  std::vector<std::shared_ptr<Device>> devices() const override {
    static const std::vector cpus{open_device("cpu", 1).device, open_device("cpu", 7).device};
    std::vector<std::shared_ptr<Device>> found;
    for (const std::shared_ptr<Device>& device : KernelTest::devices()) {
      if (device->info().id == "cpu") {
        found.insert(found.end(), cpus.begin(), cpus.end());
      } else {
        found.push_back(device);
      }
    }
    return found;
  }

  bool admits(const Candidate& candidate) const override {
    return std::ranges::none_of(inexact,
                                [&](const char* word) { return candidate.name.find(word) != std::string::npos; });
  }

  /// Words in the names of the kernels that a test leaves out. Vulkan's packed ones round their partial sums to f16.
  std::vector<const char*> inexact{"packed_bytes"};

  Tensor integers(const TensorType& type, int low, int high) {
    std::vector<int64_t> values(type.count());
    for (int64_t& value : values) value = std::uniform_int_distribution(low, high)(random_);
    return Tensor::from_ints(type.shape, values).converted(type.dtype);
  }

  /// Random bytes, channels-last with `margin` other channels on each side; or planes, if there are few.
  Value bytes(const Shape& shape, const Quantisation& from, int64_t margin = 0) {
    const auto filled = [&](Shape all) {
      return input(integers({from.dtype, std::move(all)}, from.lowest(), from.highest()));
    };
    if (shape[1] <= 4 && margin == 0) return filled(shape);
    return slice(transpose(filled({shape[0], shape[2], shape[3], shape[1] + 2 * margin}), {0, 3, 1, 2}), 1, margin,
                 shape[1]);
  }

  Value real(const Shape& shape, const Quantisation& from, int64_t margin = 0) {
    return dequantise(bytes(shape, from, margin), from);
  }

  /// Its weights are the bytes less `zero_point`, times `scale`.
  Conv byte_conv(int64_t inputs, int64_t outputs, Window y, Window x, int64_t groups = 1, int zero_point = 128,
                 float scale = 1.0F / 1024) {
    const Shape shape{outputs, inputs / groups, y.size, x.size};
    const auto scaled = [&](const Tensor& steps) { return *(constant(steps) * scalar(scale)).constant(); };
    Tensor steps = integers({DType::f32, shape}, -zero_point, UINT8_MAX - zero_point);
    // A power of two as the scale is found again only if some weight of each filter is odd and another the extreme.
    for (int64_t depth = steps.count() / outputs, first = 0; first < steps.count(); first += depth) {
      steps.values<float>()[first + depth - 1] = zero_point > 0 ? -1 : 1;
      steps.values<float>()[first] = zero_point >= 128 ? -zero_point : UINT8_MAX - zero_point;
    }
    return {scaled(steps), scaled(integers({DType::f32, {outputs}}, -500, 500)), y, x, groups};
  }

  /// Also checks that no convolution is left in floats.
  void check(const std::vector<Value>& outputs) {
    Graph graph;
    for (const Value& output : outputs) graph.outputs.push_back({"y", output});
    for (const Value& value : sorted_values(optimise(graph))) {
      EXPECT_TRUE(!value.as<Conv>() || value.as<Conv>()->integer);
    }
    expect_matches_reference(outputs);
  }

  /// As whole sums, and as bytes in the middle of a wider image.
  void check(const Shape& shape, const Conv& conv, const Quantisation& from = kUnsigned, int64_t margin = 0) {
    SCOPED_TRACE(to_string(shape) + " with " + to_string(conv.weights.shape()));
    const Value x = real(shape, from, margin);
    const Value sums = cast(make_node(conv, {x}) * scalar(1024 / from.scale), DType::i32);
    const Value inner = quantise(make_node(conv, {x}), from);
    const Value beside = bytes({shape[0], 5, inner.shape()[2], inner.shape()[3]}, from);
    check({sums, transpose(concat({beside, inner, beside}, 1), {0, 2, 3, 1})});
  }

 private:
  std::mt19937 random_{1};
};

TEST_F(IntegerKernels, Windows) {
  check({1, 16, 21, 19}, byte_conv(16, 16, padded(3), padded(3)));
  check({2, 24, 9, 11}, byte_conv(24, 80, padded(3), padded(3)), kSigned, 8);
  check({1, 13, 14, 10}, byte_conv(13, 131, padded(3, 2), padded(3, 2)), kUnsigned, 3);
  check({1, 8, 12, 13}, byte_conv(8, 33, padded(3, 1, 2), padded(5, 1, 3)), kSigned);
  check({1, 8, 20, 24}, byte_conv(8, 64, padded(3, 2, 7), padded(3)));
  check({2, 20, 13, 9}, byte_conv(20, 24, padded(1, 2), padded(1, 2)));
  check({1, 6, 3, 2}, byte_conv(6, 7, {2, 1, 1, 4, 0}, {3, 2, 1, 0, 5}));
}

TEST_F(IntegerKernels, Pixelwise) {
  check({1, 64, 7, 7}, byte_conv(64, 200, {}, {}));
  check({3, 32, 5, 4}, byte_conv(32, 48, {}, {}), kUnsigned, 4);
  check({1, 30, 1, 1}, byte_conv(30, 10, {}, {}), kSigned);
  check({1, 8, 45, 77}, byte_conv(8, 5, {}, {}));
}

TEST_F(IntegerKernels, QuantisingByAScaleAndAZeroPointThatAreInputs) {
  for (const float zero : {0.0F, 101.0F, 255.0F, 2.5F, -3.0F, 300.0F}) {
    // Half of these are ties, and some lie past each end of a byte's range.
    const Value x = input(*(constant(integers({DType::f32, {7, 331}}, -700, 700)) * scalar(1.0F / 16)).constant());
    const Value steps = pointwise(ScalarOp::round, {x / input(Tensor::from_floats({}, {0.125F}))});
    const Value floored = pointwise(ScalarOp::max, {steps + input(Tensor::from_floats({}, {zero})), scalar(0)});
    expect_matches_reference({cast(pointwise(ScalarOp::min, {floored, scalar(255)}), DType::u8)});
  }
}

TEST_F(IntegerKernels, WeightsOfSevenBits) {
  // Two neighbouring weights of 64 times bytes of 255 fit in 16 bits, and two of 65 do not.
  for (const int largest : {64, 65}) {
    const auto narrowed = [&](Conv conv) {
      Tensor steps = integers(conv.weights.type(), -largest, largest);
      const int64_t depth = steps.count() / conv.output_channels();
      for (int64_t filter = 0; filter < conv.output_channels(); ++filter) {
        std::fill_n(&steps.values<float>()[filter * depth], depth / 2, filter % 2 == 0 ? largest : -largest);
        steps.values<float>()[(filter + 1) * depth - 1] = 1;
      }
      conv.weights = *(constant(steps) * scalar(1.0F / 1024)).constant();
      return conv;
    };
    check({1, 64, 33, 31}, narrowed(byte_conv(64, 40, {}, {})));
    check({2, 13, 9, 11}, narrowed(byte_conv(13, 21, padded(3), padded(3))), kSigned, 3);
    check({1, 3, 9, 40}, narrowed(byte_conv(3, 16, padded(3, 2), padded(3, 2))));
  }
}

TEST_F(IntegerKernels, FirstLayersAndLongRows) {
  check({1, 3, 9, 150}, byte_conv(3, 16, padded(3, 2), padded(3, 2)));
  check({2, 3, 17, 70}, byte_conv(3, 20, padded(7, 2), padded(7, 2)), kSigned);
  check({1, 3, 8, 9}, byte_conv(3, 8, padded(3), padded(3)), kUnsigned, 1);
  check({1, 1, 3, 3300}, byte_conv(1, 4, padded(3), padded(5)));
}

TEST_F(IntegerKernels, GroupsAndDepthwise) {
  check({1, 18, 8, 9}, byte_conv(18, 27, padded(3), padded(3), 3));
  check({1, 5, 8, 9}, byte_conv(5, 10, padded(3), padded(3), 5), kSigned);
  check({2, 32, 11, 13}, byte_conv(32, 32, padded(3), padded(3), 32));
  check({1, 147, 9, 8}, byte_conv(147, 147, padded(5, 2), padded(5, 2), 147), kSigned, 2);
  check({1, 72, 12, 31}, byte_conv(72, 72, padded(3, 2), padded(3, 2), 72), kSigned, 8);
  check({1, 19, 7, 9}, byte_conv(19, 19, padded(3, 1, 2), padded(3, 2, 2), 19));
}

TEST_F(IntegerKernels, WeightsWithAZeroPoint) {
  check({1, 3, 15, 16}, byte_conv(3, 32, padded(3, 2), padded(3, 2), 1, 151));
  check({1, 36, 8, 9}, byte_conv(36, 150, {}, {}, 1, 30));
  check({1, 14, 6, 7}, byte_conv(14, 140, padded(3), padded(3), 2, 255), kSigned);
  check({1, 24, 7, 7}, byte_conv(24, 24, padded(3), padded(3), 24, 0));
}

TEST_F(IntegerKernels, NegatedFiltersAndLongStrides) {
  const Value x = real({1, 16, 3, 4}, kUnsigned);
  const Conv conv = byte_conv(16, 8, {}, {});
  Conv negated = conv;
  negated.weights = *(constant(conv.weights) * scalar(-1)).constant();
  check({quantise(make_node(conv, {x}) * scalar(-1), kUnsigned), quantise(make_node(negated, {x}), kUnsigned)});
  check({1, 8, 1, 4200}, byte_conv(8, 8, {}, {2, 2050}));
}

TEST_F(IntegerKernels, TheLargestProductsDoNotSaturate) {
  constexpr int64_t kDepth = 512;
  // These sum in f32, which holds whole numbers only up to 2^24.
  inexact.insert(inexact.end(), {"tiled_bytes", "broadcast_bytes", "matrix_bytes", "conv_plain"});
  for (const float weight : {127.0F, -128.0F, 255.0F}) {
    std::vector weights(16 * kDepth, weight);
    for (int64_t first = 0; first < std::ssize(weights); first += kDepth) weights[first] = 1;
    const Conv conv{Tensor::from_floats({16, kDepth, 1, 1}, weights), Tensor({DType::f32, {16}})};
    const Value x = dequantise(input(integers({DType::u8, {1, kDepth, 2, 3}}, 255, 255)), {});
    check({cast(make_node(conv, {x}), DType::i32)});
  }
}

TEST_F(IntegerKernels, EachRoundingOfTheEpilogue) {
  const Shape shape{1, 21, 6, 7};
  const auto rounded = [](const Value& x, const Quantisation& to) { return dequantise(quantise(x, to), to); };
  const auto sums = [&] { return make_node(byte_conv(21, 21, padded(3), padded(3)), {real(shape, kUnsigned)}); };
  const Activation relu6{Kind::clamp, 0, 6}, leaky{Kind::leaky_relu, 0.125F};
  check(
      {quantise(activate(sums(), relu6), kSigned), quantise(activate(sums(), {Kind::clamp, -0.7F, 1.3F}), kUnsigned)});
  check({quantise(activate(rounded(sums(), kSigned) + real(shape, kUnsigned, 2), relu6), kUnsigned)});
  check({quantise(rounded(activate(rounded(sums(), kUnsigned), leaky), kSigned) + real(shape, kSigned), kUnsigned)});
  check({quantise(rounded(sums(), kSigned) + rounded(sums(), kUnsigned), kSigned), rounded(sums(), kSigned)});
  check({quantise(sums() + real(shape, kSigned) * scalar(0.25F), kUnsigned)});
}

TEST_F(IntegerKernels, SmoothActivationsAreWithinAStep) {
  // Read with this scale, one step is within the harness's tolerance in f32, and two are not.
  const auto to_a_step = [](const Value& x) { return dequantise(quantise(x, kUnsigned), {4e-5F}); };
  const auto sums = [&] { return make_node(byte_conv(8, 19, padded(3), padded(3)), {real({1, 8, 6, 7}, kUnsigned)}); };
  for (const Kind kind : {Kind::silu, Kind::sigmoid, Kind::gelu, Kind::hard_swish}) {
    check({activate(sums(), {kind}), to_a_step(activate(sums(), {kind})),
           to_a_step(activate(sums(), {kind}) + real({1, 19, 6, 7}, kSigned))});
  }
  constexpr Quantisation kGate{1.0F / 256};
  const Value x = dequantise(quantise(sums(), kSigned), kSigned);
  check({to_a_step(x * dequantise(quantise(pointwise(ScalarOp::sigmoid, {x}), kGate), kGate))});
  const Value exact = sums(), gate = dequantise(quantise(pointwise(ScalarOp::sigmoid, {exact}), kGate), kGate);
  check({to_a_step(gate * dequantise(quantise(exact, kSigned), kSigned))});
}

TEST_F(IntegerKernels, PackedSumsAreAsNearAsThoseOfFloats) {
  inexact.clear();
  const auto sums = [&](const Shape& shape, Window window, const Quantisation& from) {
    return make_node(byte_conv(shape[1], 24, window, window, 1, 128, 1.0F / 8192), {real(shape, from)});
  };
  check({sums({1, 32, 9, 7}, padded(3), kUnsigned), sums({1, 3, 9, 20}, padded(3, 2), kSigned),
         sums({1, 72, 5, 6}, {}, kSigned)});
}

TEST_F(IntegerKernels, MaxPools) {
  for (const Quantisation& from : {kUnsigned, kSigned}) {
    const auto pooled = [&](const Shape& shape, Window window, int64_t margin) {
      return quantise(make_node(Pool{Pool::Kind::max, window, window}, {real(shape, from, margin)}), from);
    };
    check({pooled({2, 70, 9, 8}, padded(3, 2), 0), pooled({1, 7, 6, 7}, padded(5), 3),
           pooled({1, 3, 5, 5}, {2, 2, 1, 0, 1}, 0)});
  }
}

TEST_F(IntegerKernels, CastsBetweenFloatsAndBytes) {
  const Value x = input(
      Tensor::from_floats({12}, {0.9F, -0.9F, 255, 256, -129, 300.5F, 3e9F, -3e9F, 1e30F, -1e30F, INFINITY, NAN}));
  check({cast(x, DType::u8), cast(x, DType::i8), quantise(x, kSigned), quantise(x, kUnsigned),
         quantise(transpose(input({37, 41}, DType::f32, 9), {1, 0}), kSigned),
         quantise(real({1, 3, 20, 21}, kUnsigned), kSigned), quantise(real({1, 9, 5, 7}, kSigned, 1), kUnsigned)});
}

/// Layers as they lie inside a network: in whole vectors, which GPUs' fast kernels need.
class InnerIntegerLayers : public IntegerKernels {
 protected:
  static Value rounded(const Value& x, const Quantisation& to = kUnsigned) { return dequantise(quantise(x, to), to); }
  static Value stored(const Value& x, const Quantisation& to = kUnsigned) {
    return transpose(quantise(x, to), {0, 2, 3, 1});
  }

  Value conv(const Value& x, int64_t outputs, Window window = {}, int64_t groups = 1, int zero_point = 128) {
    return make_node(byte_conv(x.shape()[1], outputs, window, window, groups, zero_point, 1.0F / 2048), {x});
  }
};

TEST_F(InnerIntegerLayers, OfEveryWidth) {
  for (const int64_t outputs : {16, 48, 80, 96, 144, 192, 256})
    check({stored(conv(real({2, 32, 9, 10}, kUnsigned), outputs, padded(3)))});
  check({stored(conv(real({3, 272, 7, 9}, kUnsigned, 16), 264)), stored(conv(real({1, 64, 7, 9}, kUnsigned), 208))});
}

TEST_F(InnerIntegerLayers, WithAnyWindowAndPadding) {
  check({stored(conv(real({1, 16, 35, 18}, kUnsigned), 32, padded(3, 2)), kSigned),
         stored(conv(real({2, 24, 2, 3}, kUnsigned), 40, padded(5))),
         stored(conv(real({1, 64, 9, 9}, {1.0F / 32}), 64, padded(3, 1, 4))),
         stored(conv(real({1, 48, 9, 9}, kUnsigned), 16, {3, 2, 2, 5, 1})),
         stored(conv(real({1, 64, 8, 9}, kUnsigned), 64, padded(3), 8)),
         stored(conv(real({1, 80, 9, 8}, kUnsigned), 32, padded(3), 1, 30)),
         stored(conv(real({1, 160, 5, 8}, kUnsigned), 32, {}, 1, 200))});
}

/// Each kind of epilogue, on a convolution of so many channels and groups.
class InnerIntegerEpilogues : public InnerIntegerLayers, public ::testing::WithParamInterface<std::pair<int, int>> {
 protected:
  static constexpr Quantisation kEven{1.0F / 16, 20}, kFromZero{1.0F / 32};
  static constexpr Activation kRelu{Kind::clamp, 0, INFINITY};

  Value other(const Quantisation& from, int64_t margin = 0) { return real({1, GetParam().first, 5, 7}, from, margin); }
  Value sums() { return conv(other(kUnsigned), GetParam().first, padded(3), GetParam().second); }
};

TEST_P(InnerIntegerEpilogues, WithResiduals) {
  check({stored(activate(rounded(sums(), kSigned) + other(kUnsigned, 8), kRelu), kFromZero),
         stored(rounded(sums(), kEven) + other(kEven)), stored(sums() + other(kUnsigned), kEven),
         stored(activate(sums() + other(kEven), kRelu)),
         stored(rounded(activate(sums(), {Kind::leaky_relu, 0.125F})) + other(kSigned))});
}

TEST_P(InnerIntegerEpilogues, AfterRoundedSums) {
  const auto leaky = [&](const Quantisation& to) { return activate(rounded(sums(), to), {Kind::leaky_relu, 0.125F}); };
  check({stored(leaky(kEven)), stored(leaky(kUnsigned), kSigned),
         stored(rounded(leaky(kSigned), kEven) + other(kUnsigned)),
         make_node(Pool{Pool::Kind::max, {2}, {2}}, {leaky(kUnsigned)})});
}

TEST_P(InnerIntegerEpilogues, WithSiluOrFloats) {
  const auto silu = [&] { return activate(sums(), {Kind::silu}); };
  const auto to_a_step = [](const Value& x, const Quantisation& to) { return dequantise(stored(x, to), {4e-5F}); };
  const auto in_halves = [](const Value& x) { return make_node(Pool{Pool::Kind::max, {2}, {2}}, {x}); };
  check({to_a_step(silu(), kEven), to_a_step(silu() + other(kEven), kUnsigned), in_halves(silu()), in_halves(sums()),
         in_halves(activate(sums(), {Kind::sigmoid}) + activate(sums(), {Kind::sigmoid}))});
}

TEST_P(InnerIntegerEpilogues, ClampedToFloats) {
  const auto in_halves = [](const Value& x) { return make_node(Pool{Pool::Kind::mean, {2}, {2}}, {x}); };
  check({in_halves(activate(sums(), {Kind::clamp, -1, 2})), in_halves(activate(sums() + other(kSigned, 8), kRelu)),
         in_halves(rounded(activate(rounded(sums(), kEven) + other(kUnsigned), kRelu), kFromZero)),
         in_halves(sums() + other(kEven))});
}

INSTANTIATE_TEST_SUITE_P(, InnerIntegerEpilogues,
                         ::testing::Values(std::pair{48, 1}, std::pair{128, 1}, std::pair{24, 24}));

TEST_F(InnerIntegerLayers, Depthwise) {
  for (const Window window : {padded(3), padded(3, 2), padded(5), padded(5, 2), padded(7), padded(3, 1, 2)})
    check({stored(conv(real({2, 40, 11, 9}, kUnsigned), 40, window, 40, 60))});
}

TEST_F(InnerIntegerLayers, Chains) {
  const Activation relu{Kind::clamp, 0, INFINITY};
  for (const int64_t between : {24, 64, 80, 128}) {
    const Value first = rounded(activate(conv(real({2, 32, 10, 9}, kUnsigned), between, padded(3)), relu), {1.0F / 32});
    const Value second = conv(first, 144);
    check({between == 64 ? stored(rounded(second, kSigned)) : stored(second + real(second.shape(), kUnsigned))});
  }
  const Value odd = rounded(conv(real({1, 16, 6, 7}, kUnsigned), 21));
  check({stored(conv(rounded(conv(odd, 21, padded(3), 21)), 16, padded(3)))});

  std::vector pools{real({2, 32, 9, 10}, kUnsigned)};
  while (pools.size() < 4) pools.push_back(make_node(Pool{Pool::Kind::max, padded(5), padded(5)}, {pools.back()}));
  check(
      {stored(conv(concat({rounded(conv(pools[0], 32)), pools[1], pools[2], pools[3]}, 1), 16)),
       stored(make_node(Pool{Pool::Kind::max, padded(3, 2), padded(3, 2)}, {real({2, 32, 9, 10}, kSigned)}), kSigned)});
}

TEST_F(InnerIntegerLayers, HeadsAndProjections) {
  const auto level = [&](int64_t side, int64_t outputs, bool rounds) {
    const Value logits = conv(rounded(conv(real({2, 32, side, side + 1}, kUnsigned), 64, padded(3))), outputs);
    return rounds ? reshape(rounded(logits, kSigned), logits.shape()) : logits;
  };
  check(decoded({level(9, 64, false), level(4, 64, true)}, {level(9, 80, true), level(4, 80, false)}));

  // These two have the same units.
  const Value shortcut = make_node(byte_conv(48, 64, padded(1, 2), padded(1, 2), 1, 128, 1.0F / 4096),
                                   {real({2, 48, 9, 12}, {1.0F / 16, 101})});
  check({stored(conv(real({2, 16, 5, 6}, kUnsigned), 64) + shortcut)});
}

TEST_F(InnerIntegerLayers, FirstLayersThatRoundTheirInput) {
  const auto picture = [&](const Shape& shape) { return rounded(input(shape, DType::f32, 5)); };
  check({stored(conv(picture({2, 3, 19, 72}), 16, padded(3, 2))),
         stored(conv(picture({1, 3, 17, 21}), 64, padded(7, 2))),
         stored(conv(real({1, 3, 9, 40}, kSigned), 48, padded(3), 1, 151), kSigned),
         stored(rounded(conv(picture({1, 3, 5, 36}), 64, padded(3)), kSigned)),
         stored(activate(conv(picture({1, 3, 9, 36}), 48, padded(3)), {Kind::leaky_relu, 0.125F}))});
}

TEST_F(InnerIntegerLayers, ArithmeticBetweenBytes) {
  const Shape shape{2, 16, 5, 8};
  check({stored(real(shape, kUnsigned) + real(shape, kSigned)),
         stored(real(shape, kSigned) * real({2, 16, 1, 1}, kUnsigned), kSigned),
         quantise(input(shape, DType::f32, 5), kUnsigned), stored(input(shape, DType::f32, 5)), real(shape, kSigned),
         stored(real(shape, kSigned, 16))});
}

}  // namespace
}  // namespace anyfer::testing
