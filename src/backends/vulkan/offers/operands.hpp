#pragma once

// A step's operands in the form that shaders take.

#include "backends/vulkan/params/params.hpp"

namespace anyfer::vulkan {

/// The last axis of the shape becomes the loop's axis 0.
Loop loop_over(const Shape& shape);
Strided strided(DType dtype, const View& view);
/// For a loop over all other axes.
Strided lanes_of(const Operand& operand, int axis);

/// The last two axes are the rows and the columns. A list is one column.
Matrix matrix_of(const Operand& operand);
Image image_of(const Operand& operand, int64_t groups = 1);
/// For a Conv or a Pool. A depthwise Conv counts as one group.
Sliding sliding_of(const Step& step);

/// A copy with zeros after the end of each axis, up to `shape`.
Tensor padded(const Tensor& tensor, const Shape& shape);

}  // namespace anyfer::vulkan
