#pragma once

// What the kernels that slide a window over an image share.

#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {

struct Position {
  int64_t image, y, x;
};

/// The view of an operand of shape [batch, channels, height, width].
struct ImageLayout {
  int64_t batch, channels, height, width;
  int64_t image_stride, channel_stride, y_stride, x_stride;

  explicit ImageLayout(const Operand& operand);

  int64_t pixels() const { return batch * height * width; }
  int64_t offset(const Position& at) const { return at.image * image_stride + at.y * y_stride + at.x * x_stride; }
  bool contains(const Position& at) const { return at.y >= 0 && at.y < height && at.x >= 0 && at.x < width; }

  /// Pixels are counted along rows, through the whole batch.
  Position position(int64_t pixel) const { return {pixel / width / height, pixel / width % height, pixel % width}; }
  void advance(Position& at) const {
    if (++at.x < width) return;
    at = at.y + 1 < height ? Position{at.image, at.y + 1, 0} : Position{at.image + 1, 0, 0};
  }
};

/// The outputs whose windows lie wholly inside an input of the given length.
Span inner_outputs(const Window& window, int64_t input_length);

/// The end of every convolution: bias, activation and residual, and the store.
class ConvOutput {
 public:
  ConvOutput(const Step& step, const Routines& simd, WeightStore& weights);

  const ImageLayout& layout() const { return output_; }

  OutputPixel pixel(const TaskMemory& memory, const Position& at) const {
    return {memory.output_floats() + output_.offset(at),
            epilogue_.residual == Residual::none ? nullptr : memory.floats(1) + residual_.offset(at)};
  }
  /// From sums[pixel][panel.width].
  void store(const float* sums, std::span<const OutputPixel> pixels, const Panel& panel) const {
    simd_.finish(sums, pixels, panel, epilogue_);
  }

 private:
  const Routines& simd_;
  ImageLayout output_, residual_;
  std::shared_ptr<Buffer> bias_;
  Epilogue epilogue_;
};

}  // namespace anyfer::cpu
