#include "backends/vulkan/offers/operands.hpp"

namespace anyfer::vulkan {
namespace {

void set_strides(int (&strides)[kMaxRank], const View& view, size_t rank) {
  for (size_t axis = 0; axis < rank; ++axis) strides[axis] = stride_of(view, rank - 1 - axis);
}

Slide slide_of(const Window& window, int64_t inputs, int64_t outputs) {
  return {static_cast<int>(inputs),        static_cast<int>(outputs),         static_cast<int>(window.size),
          static_cast<int>(window.stride), static_cast<int>(window.dilation), static_cast<int>(-window.pad_begin)};
}

Rounding rounding_of(const std::optional<Quantisation>& to) {
  if (!to) return {};
  return {to->scale, 1 / to->scale, static_cast<float>(to->zero_point),
          static_cast<float>(to->lowest() - to->zero_point)};
}

}  // namespace

Loop loop_over(const Shape& shape) {
  Loop loop{static_cast<int>(shape.size()), static_cast<int>(element_count(shape))};
  for (int axis = 0; axis < loop.rank; ++axis) loop.lengths[axis] = shape[loop.rank - 1 - axis];
  return loop;
}

Strided strided(DType dtype, const View& view) {
  Strided operand{static_cast<int>(dtype)};
  set_strides(operand.strides, view, view.shape.size());
  return operand;
}

Strided lanes_of(const Operand& operand, int axis) {
  Strided lanes = strided(operand.dtype, without_axis(operand.view, axis));
  lanes.step = stride_of(operand.view, axis);
  return lanes;
}

Matrix matrix_of(const Operand& operand) {
  View view = operand.view;
  if (view.shape.size() == 1) view = {{view.shape[0], 1}, {view.strides[0], 0}};
  const size_t rows = view.shape.size() - 2, columns = rows + 1;
  Matrix matrix{static_cast<int>(operand.dtype), static_cast<int>(view.shape[rows]),
                static_cast<int>(view.shape[columns]), stride_of(view, rows), stride_of(view, columns)};
  set_strides(matrix.batch_strides, view, rows);
  return matrix;
}

Image image_of(const Operand& operand, int64_t groups) {
  const View& view = operand.view;
  return {static_cast<int>(operand.dtype),
          stride_of(view, 0),
          stride_of(view, 2),
          stride_of(view, 3),
          stride_of(view, 1),
          has_runs(view, 1, kRun) && view.shape[1] / groups % kRun == 0};
}

Sliding sliding_of(const Step& step) {
  const auto* conv = step.as<Conv>();
  const auto* pool = step.as<Pool>();
  const Shape &from = step.inputs[0].shape(), &to = step.output.shape();
  const int groups = conv && !conv->is_depthwise() ? conv->groups : 1;
  Sliding sliding{.source = image_of(step.inputs[0], groups),
                  .target = image_of(step.output, groups),
                  .y = slide_of(conv ? conv->y : pool->y, from[2], to[2]),
                  .x = slide_of(conv ? conv->x : pool->x, from[3], to[3]),
                  .images = static_cast<int>(to[0]),
                  .groups = groups,
                  .group_inputs = static_cast<int>(from[1] / groups),
                  .group_outputs = static_cast<int>(to[1] / groups)};
  if (pool) {
    sliding.pooling = pool->kind == Pool::Kind::max ? 1 : 2;
    return sliding;
  }
  sliding.activation = static_cast<int>(conv->activation.kind);
  sliding.alpha = conv->activation.alpha;
  sliding.beta = conv->activation.beta;
  sliding.residual_kind = static_cast<int>(conv->residual);
  if (conv->residual != Residual::none) sliding.residual = image_of(step.inputs[1], groups);
  if (const std::optional<IntegerConv>& integer = conv->integer) {
    sliding.roundings = {rounding_of(integer->input), rounding_of(integer->residual), rounding_of(integer->sums),
                         rounding_of(integer->gate),  rounding_of(integer->gated),    rounding_of(integer->activated),
                         rounding_of(integer->output)};
  }
  return sliding;
}

Tensor padded(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() == shape) return tensor;
  Tensor larger({tensor.dtype(), shape});
  write_view(larger, {tensor.shape(), row_major_strides(shape)}, tensor);
  return larger;
}

}  // namespace anyfer::vulkan
