#include "backends/cuda/offers/operands.hpp"

#include "backends/cuda/offers/conv/integers.hpp"

namespace anyfer::cuda {
namespace {

Pixel pixel_of(int64_t image, int64_t y, int64_t x) {
  return {static_cast<int>(image), static_cast<int>(y), static_cast<int>(x)};
}

}  // namespace

bool has_channel_vectors(const Operand& image) {
  return image.dtype == DType::f16 && has_runs(image.view, 1, kVectorHalves);
}

bool has_channel_runs(const Operand& image) {
  return (image.dtype == DType::f16 || is_byte(image.dtype)) && has_runs(image.view, 1, kVectorHalves);
}

View in_vectors(View view, int length) {
  for (int64_t& stride : view.strides) stride /= length;
  view.shape.back() /= length;
  view.strides.back() = 1;
  return view;
}

Loop loop_over(const Shape& shape) {
  Loop loop{static_cast<int>(shape.size()), static_cast<int>(element_count(shape))};
  for (int axis = 0; axis < loop.rank; ++axis) loop.lengths[axis] = Divisor::of(shape[loop.rank - 1 - axis]);
  return loop;
}

Strided strided(DType dtype, const View& view) {
  Strided operand{.dtype = dtype};
  const size_t rank = view.shape.size();
  for (size_t axis = 0; axis < rank; ++axis) operand.strides[axis] = stride_of(view, rank - 1 - axis);
  return operand;
}

LaneOperand lanes_of(const Operand& operand, int axis) {
  const View& view = operand.view;
  return {strided(operand.dtype, without_axis(view, axis)), static_cast<int>(view.shape[axis]),
          static_cast<int>(view.strides[axis])};
}

Matrices matrices_of(const Operand& operand) {
  const View& view = operand.view;
  const int columns = static_cast<int>(view.shape.size()) - 1, rows = columns - 1;
  return {strided(operand.dtype, without_axis(without_axis(view, columns), rows)),
          stride_of(view, rows),
          stride_of(view, columns),
          static_cast<int>(view.shape[rows]),
          static_cast<int>(view.shape[columns]),
          operand.dtype == DType::f16 && has_runs(view, columns, kVectorHalves),
          operand.dtype == DType::f16 && has_runs(view, columns, 2)};
}

Image image_of(const Operand& operand) {
  const View& view = operand.view;
  return {nullptr,
          pixel_of(view.shape[0], view.shape[2], view.shape[3]),
          {stride_of(view, 0), stride_of(view, 2), stride_of(view, 3)},
          stride_of(view, 1),
          operand.dtype};
}

Sliding sliding_of(const Window& y, const Window& x) {
  return {Box::of(pixel_of(1, y.size, x.size)), pixel_of(1, y.stride, x.stride), pixel_of(1, y.dilation, x.dilation),
          pixel_of(0, -y.pad_begin, -x.pad_begin)};
}

Epilogue epilogue_of(const Step& step) {
  Epilogue epilogue{.output = image_of(step.output), .is_vectorised = has_channel_runs(step.output)};
  if (const auto* conv = step.as<Conv>()) {
    epilogue.activation = activation_of(*conv);
    epilogue.residual_kind = conv->residual;
  }
  if (epilogue.residual_kind != Residual::none) {
    epilogue.residual = image_of(step.inputs[1]);
    epilogue.is_vectorised &= has_channel_runs(step.inputs[1]);
  }
  return epilogue;
}

void bind_images(Image& input, Epilogue& epilogue, const Bindings& bindings) {
  input.data = pointer_to(bindings.inputs[0]);
  bind_output(epilogue.output, bindings);
  if (bindings.inputs.size() > 1) epilogue.residual.data = pointer_to(bindings.inputs[1]);
}

std::optional<Piece> outer_residual(const Step& part) {
  if (part.pieces.size() < 2 || part.pieces[1].size() != 1 || !part.pieces[1][0].is_input) return {};
  return part.pieces[1][0];
}

Address address_of(const Piece& piece, const Image& image, const Bindings& bindings) {
  const Address whole = bindings.inputs[piece.index];
  return {whole.buffer, whole.offset + piece.first_channel * size_of(image.dtype)};
}

}  // namespace anyfer::cuda
