#include "backends/cpu/kernels/images.hpp"

#include "backends/cpu/memory.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cpu {

ImageLayout::ImageLayout(const Operand& operand)
    : batch(operand.shape()[0]),
      channels(operand.shape()[1]),
      height(operand.shape()[2]),
      width(operand.shape()[3]),
      image_stride(operand.view.strides[0]),
      channel_stride(operand.view.strides[1]),
      y_stride(operand.view.strides[2]),
      x_stride(operand.view.strides[3]) {
  // The stride of an axis of length 1 is free, so it is chosen to space the pixels evenly.
  if (width == 1) x_stride = height == 1 ? image_stride : y_stride;
  if (height == 1) y_stride = width * x_stride;
  if (batch == 1) image_stride = height * y_stride;
}

int64_t ImageLayout::even_pixels() const {
  if (y_stride != width * x_stride) return width;
  return image_stride == height * y_stride ? pixels() : height * width;
}

Span inner_outputs(const Window& window, int64_t input_length) {
  const int64_t last_start = input_length + window.pad_begin - window.extent();
  return {ceil_div(window.pad_begin, window.stride), last_start < 0 ? 0 : last_start / window.stride + 1};
}

ConvOutput::ConvOutput(const Step& step, WeightStore& weights)
    : output_(step.output),
      residual_(step.inputs.size() > 1 ? step.inputs[1] : step.output),
      even_pixels_(std::min(output_.even_pixels(), residual_.even_pixels())) {
  const Conv& conv = *step.as<Conv>();
  bias_ = weights.packed(conv.bias, "padded bias", [&] {
    Tensor padded({DType::f32, {conv.bias.count() + kMaxLanes}});
    std::ranges::copy(conv.bias.values<float>(), padded.values<float>().begin());
    return padded;
  });
  epilogue_ = {floats_in(bias_), conv.activation, conv.residual, step.precision == Precision::bf16};
}

}  // namespace anyfer::cpu
