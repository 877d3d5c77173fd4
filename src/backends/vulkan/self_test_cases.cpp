#include "backends/vulkan/self_test_cases.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include "core/framing.hpp"

namespace anyfer::vulkan {
namespace {

class CaseMaker {
 public:
  Tensor random(DType dtype, Shape shape, float low = -1, float high = 1) {
    Tensor floats({DType::f32, std::move(shape)});
    std::ranges::generate(floats.values<float>(), [&] { return low + (generator_() >> 8) * 0x1p-24F * (high - low); });
    return floats.converted(dtype);
  }

  /// The images of a Conv or a Pool are channels-last. Floats are stored as the first input's are.
  template <class Op>
  void add(const Op& op, const std::vector<Tensor>& inputs) {
    const auto operand_of = [](const TensorType& type) {
      const bool is_image = std::is_same_v<Op, Conv> || std::is_same_v<Op, Pool>;
      return Operand{type.dtype, is_image ? View::dense(type.shape, {0, 2, 3, 1}) : View::row_major(type.shape)};
    };
    Step step{.op = op, .precision = inputs[0].dtype() == DType::f16 ? Precision::f16 : Precision::f32};
    std::vector<TensorType> types;
    for (const Tensor& input : inputs) {
      step.inputs.push_back(operand_of(input.type()));
      types.push_back({is_float(input.dtype()) ? DType::f32 : input.dtype(), input.shape()});
    }
    step.output = operand_of(op.infer(types));
    if (step.precision == Precision::f16 && is_float(step.output.dtype)) step.output.dtype = DType::f16;
    cases.push_back({step, inputs});
  }

  /// With a residual, and as many inputs as outputs.
  void add_conv(DType dtype, int64_t channels, Window window, int64_t groups = 1) {
    const float scale = 2 / std::sqrt(static_cast<float>(channels) / groups * window.size * window.size);
    const Conv conv{random(DType::f32, {channels, channels / groups, window.size, window.size}, -scale, scale),
                    random(DType::f32, {channels}),
                    window,
                    window,
                    groups,
                    {Activation::Kind::silu},
                    Residual::after_activation};
    add(conv, {random(dtype, {1, channels, 13, 11}),
               random(dtype, {1, channels, window.output_length(13), window.output_length(11)})});
  }

  /// The same in bytes, with weights that need a shift. It is under f16, where the most families are on offer.
  void add_integer_conv(int64_t channels, Window window, int64_t groups = 1) {
    const Shape shape{1, channels, 7, 9}, filters{channels, channels / groups, window.size, window.size};
    const Quantisation bytes{0.04F, 110};
    const float scale = 1 / (150 * std::sqrt(static_cast<float>(channels) / groups * window.size * window.size));
    Conv conv{random(DType::i32, filters, -140, 115).converted(DType::f32),
              random(DType::f32, {channels}),
              window,
              window,
              groups,
              {Activation::Kind::silu},
              Residual::after_activation,
              IntegerConv{.input = bytes,
                          .weight_scales = random(DType::f32, {channels}, scale, scale),
                          .residual = bytes,
                          .output = bytes}};
    for (float& weight : conv.weights.values<float>()) weight *= scale;
    add(conv, {random(DType::u8, shape, 0, 256), random(DType::u8, shape, 0, 256)});
    cases.back().step.precision = Precision::f16;
  }

  std::vector<TestCase> cases;

 private:
  std::mt19937 generator_{1};
};

}  // namespace

std::vector<TestCase> self_test_cases() {
  using enum DType;
  CaseMaker make;
  const Window three{3, 1, 1, 1, 1}, halving{3, 2, 1, 1, 1};
  make.add_conv(f32, 24, three);
  make.add_conv(f16, 64, three);
  make.add_conv(f16, 3, halving);
  make.add_conv(f16, 16, three, 16);
  make.add(Pool{Pool::Kind::max, halving, halving}, {make.random(f16, {1, 16, 9, 9})});
  make.add_integer_conv(32, three);
  make.add_integer_conv(16, three, 16);
  make.add(Quantise{{0.01F, 90}}, {make.random(f32, {5, 40})});

  make.add(MatMul{}, {make.random(f16, {2, 19, 35}), make.random(f16, {2, 35, 70})});
  make.add(Attention{0.5},
           {make.random(f16, {2, 19, 16}), make.random(f16, {2, 70, 16}), make.random(f16, {2, 70, 24})});
  make.add(Pointwise{{{ScalarOp::div, f32, f32, {0, 1}}, {ScalarOp::sigmoid, f32, f32, {2}}}},
           {make.random(f32, {5, 40}), make.random(f32, {5, 40}, 1, 2)});
  make.add(Pointwise{{{ScalarOp::mul, i64, i64, {0, 1}},
                      {ScalarOp::bit_xor, i64, i64, {2, 0}},
                      {ScalarOp::div, i64, i64, {3, 1}}}},
           {make.random(i64, {7, 9}, -99, 99), make.random(i64, {7, 9}, 1, 9)});
  make.add(Softmax{1}, {make.random(f16, {9, 200}, -5, 5)});

  make.add(Gather{0}, {make.random(f32, {7, 5}), make.random(i64, {9, 5}, -7, 7)});
  make.add(Scatter{0, ScalarOp::add},
           {make.random(f32, {7, 2}), make.random(i64, {9, 2}, -7, 7), make.random(f32, {9, 2})});
  make.add(TopK{1, 20}, {make.random(f32, {2, 300})});

  const Interpolate::Filter filter{make.random(i64, {9, 2}, 0, 5), make.random(f32, {9, 2})};
  make.add(Interpolate{0, filter, filter}, {make.random(f16, {5, 5, 16})});
  make.add(GridSample{{2, 1}}, {make.random(f32, {2, 7, 3, 2}), make.random(f32, {2, 7, 3}),
                                make.random(f32, {2, 5, 6, 8}), make.random(f32, {2, 3, 2, 8})});

  const Framing framing{41, 23, 30, 17, 0, 1};
  make.add(Letterbox{.height = 20, .width = 30, .pad_value = 114},
           {make.random(u8, {41 * 23 * 3}, 0, 256),
            Tensor::from_bytes({i32, {Framing::kFields}}, std::as_bytes(std::span(&framing, 1)))});
  make.add(BestClass{0.25}, {make.random(f32, {150, 11}), make.random(f32, {150}, 0, 1)});
  make.add(Nms{{0, 0.3}, 40, BoxForm::centre_and_size},
           {make.random(f32, {200, 4}, 10, 40), make.random(f32, {200}), make.random(f32, {200}, 0, 2)});
  return std::move(make.cases);
}

Step timed_step(Precision precision) {
  constexpr int64_t kChannels = 64, kSide = 96;
  const Window three{3, 1, 1, 1, 1};
  const Operand image{precision == Precision::f16 ? DType::f16 : DType::f32,
                      View::dense({1, kChannels, kSide, kSide}, {0, 2, 3, 1})};
  const Conv conv{Tensor({DType::f32, {kChannels, kChannels, 3, 3}}), Tensor({DType::f32, {kChannels}}), three, three};
  return {conv, {image}, image, precision};
}

}  // namespace anyfer::vulkan
