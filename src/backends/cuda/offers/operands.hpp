#pragma once

// A step's operands in the form that kernels take.

#include "backends/cuda/memory.hpp"
#include "backends/cuda/params/images.hpp"
#include "backends/cuda/params/indexing.hpp"
#include "backends/cuda/params/matrices.hpp"
#include "backends/operands.hpp"

namespace anyfer::cuda {

/// Whether an image is f16 with its channels in whole, aligned vectors.
bool has_channel_vectors(const Operand& image);
/// The same for f16 or bytes, in runs of as many channels.
bool has_channel_runs(const Operand& image);

/// A view whose last axis is whole, aligned vectors of `length` elements, counted in those.
View in_vectors(View view, int length);

/// The last axis of the shape becomes the loop's axis 0.
Loop loop_over(const Shape& shape);
Strided strided(DType dtype, const View& view);
LaneOperand lanes_of(const Operand& operand, int axis);

/// The last two axes are the rows and the columns.
Matrices matrices_of(const Operand& operand);
Image image_of(const Operand& operand);
Sliding sliding_of(const Window& y, const Window& x);
/// For a Conv or a Pool.
Epilogue epilogue_of(const Step& step);

/// Sets the addresses of a Strided or an Image that is the step's output.
template <class Output>
void bind_output(Output& output, const Bindings& bindings) {
  output.data = pointer_to(bindings.output);
  output.overflow = static_cast<uint32_t*>(pointer_to(bindings.overflow));
}

/// Sets the addresses of a Conv's or a Pool's operands.
void bind_images(Image& input, Epilogue& epilogue, const Bindings& bindings);

/// The residual of a region's part, if it has one that is a single piece of the region's inputs.
std::optional<Piece> outer_residual(const Step& part);
/// Of an image that is a piece of a region's inputs.
Address address_of(const Piece& piece, const Image& image, const Bindings& bindings);

/// The address of a buffer of weights, or null for none.
template <class T>
const T* weights_in(const std::shared_ptr<Buffer>& buffer) {
  return buffer ? static_cast<const T*>(pointer_to({buffer.get()})) : nullptr;
}

}  // namespace anyfer::cuda
