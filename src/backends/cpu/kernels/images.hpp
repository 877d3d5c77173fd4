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
  /// Moves on by some pixels of one row.
  void advance(Position& at, int64_t count) const {
    at.x += count;
    if (at.x < width) return;
    at = at.y + 1 < height ? Position{at.image, at.y + 1, 0} : Position{at.image + 1, 0, 0};
  }
  /// From each multiple of this on, as many pixels are `x_stride` apart: a row, an image or the whole batch.
  int64_t even_pixels() const;

  /// The memory of `count` pixels from `at` on, to prefetch. It is empty if other channels fill most of it.
  Region region(const float* data, const Position& at, int64_t count) const {
    return {data + offset(at), channel_stride == 1 && x_stride <= 2 * channels ? count * x_stride : 0};
  }
};

/// The outputs whose windows lie wholly inside an input of the given length.
Span inner_outputs(const Window& window, int64_t input_length);

/// An odd number of cache lines, so that Winograd's points of a tile or a filter fall into different sets of the cache.
inline int64_t point_stride(int64_t floats) { return (ceil_div(floats, kCacheLineFloats) | 1) * kCacheLineFloats; }

/// Where a convolution's sums go, and what happens to them on the way.
class ConvOutput {
 public:
  ConvOutput(const Step& step, WeightStore& weights);

  const ImageLayout& layout() const { return output_; }
  const Epilogue& epilogue() const { return epilogue_; }
  /// A rectangle of one row may go on through this many pixels; see ImageLayout.
  int64_t even_pixels() const { return even_pixels_; }

  OutputPixels pixels(const TaskMemory& memory, const Position& corner, int64_t rows, int64_t columns) const {
    const float* residual = epilogue_.residual == Residual::none ? memory.output_floats() : memory.floats(1);
    return {{memory.output_floats() + output_.offset(corner), output_.y_stride, output_.x_stride},
            {residual + residual_.offset(corner), residual_.y_stride, residual_.x_stride},
            rows,
            columns};
  }

 private:
  ImageLayout output_, residual_;  ///< Without a residual, the output stands in for it.
  int64_t even_pixels_;
  std::shared_ptr<Buffer> bias_;
  Epilogue epilogue_;
};

}  // namespace anyfer::cpu
