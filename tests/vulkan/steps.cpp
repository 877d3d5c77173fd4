#include "steps.hpp"

#include "backends/vulkan/self_test_cases.hpp"
#include "passes/natural_views.hpp"

namespace anyfer::vulkan {

Step conv_step(Precision precision, Shape input, int64_t outputs, int64_t window, int64_t stride, int64_t groups) {
  const Window slide{window, stride, 1, (window - 1) / 2, (window - 1) / 2};
  const Conv conv{Tensor({DType::f32, {outputs, input[1] / groups, window, window}}),
                  Tensor({DType::f32, {outputs}}),
                  slide,
                  slide,
                  groups,
                  {Activation::Kind::silu}};
  const DType dtype = precision == Precision::f16 ? DType::f16 : DType::f32;
  const Shape output{input[0], outputs, slide.output_length(input[2]), slide.output_length(input[3])};
  return {conv, {{dtype, channels_last(input)}}, {dtype, channels_last(output)}, precision};
}

Step in_bytes(Step step) {
  Conv& conv = std::get<Conv>(step.op);
  conv.integer = IntegerConv{.weight_scales = conv.bias, .output = Quantisation{}};
  step.inputs[0].dtype = step.output.dtype = DType::u8;
  return step;
}

std::vector<Step> varied_steps() {
  std::vector<Step> steps;
  for (const TestCase& test : self_test_cases()) steps.push_back(test.step);
  for (const Precision precision : {Precision::f32, Precision::f16}) {
    steps.insert(
        steps.end(),
        {conv_step(precision, {1, 3, 224, 224}, 64, 7, 2), conv_step(precision, {1, 3, 224, 224}, 768, 16, 16),
         conv_step(precision, {1, 64, 56, 56}, 256, 1), conv_step(precision, {1, 512, 7, 7}, 512, 3),
         conv_step(precision, {1, 1024, 14, 14}, 2048, 1, 2), conv_step(precision, {1, 4096, 1, 1}, 1000, 1),
         conv_step(precision, {64, 64, 320, 320}, 128, 3), conv_step(precision, {1, 96, 56, 56}, 96, 7, 1, 96),
         conv_step(precision, {1, 256, 28, 28}, 256, 3, 1, 32), conv_step(precision, {1, 19, 33, 33}, 37, 5, 3),
         conv_step(precision, {1, 32, 64, 64}, 32, 31), conv_step(precision, {1, 1, 1, 1}, 1, 1)});
  }
  for (const int64_t channels : {3, 24, 19, 512})
    steps.push_back(in_bytes(conv_step(Precision::f16, {1, channels, 28, 28}, 72, 3)));
  return steps;
}

}  // namespace anyfer::vulkan
