#pragma once

#include <variant>

#include "graph/primitives/attention.hpp"
#include "graph/primitives/gather.hpp"
#include "graph/primitives/lanes.hpp"
#include "graph/primitives/letterbox.hpp"
#include "graph/primitives/loadable.hpp"
#include "graph/primitives/matmul.hpp"
#include "graph/primitives/nms.hpp"
#include "graph/primitives/pointwise.hpp"
#include "graph/primitives/quantisation.hpp"
#include "graph/primitives/sampling.hpp"
#include "graph/primitives/scatter.hpp"
#include "graph/primitives/sources.hpp"
#include "graph/primitives/top_k.hpp"
#include "graph/primitives/views.hpp"
#include "graph/primitives/windows.hpp"

namespace anyfer {

/// All that a graph can compute. Each has static shapes, axes counted from the front, and one output.
using Primitive = std::variant<Input, Constant, Reshape, Transpose, Slice, Broadcast, Concat,  //
                               Pointwise, Conv, Pool, MatMul, Reduce, Softmax, Expectation, Normalise, Gather, Scatter,
                               TopK, Letterbox, BestClass, Nms, Attention, Interpolate, GridSample, Loadable, Quantise,
                               Dequantise, Moments>;

std::string_view name_of(const Primitive& op);
/// Whether it is a Reshape, Transpose, Slice or Broadcast.
bool is_view(const Primitive& op);
/// The view of a view primitive's output, given that of its input. Empty where strides cannot express it.
std::optional<View> view_through(const Primitive& op, const View& input);
/// The primitive's plain reference, with floats of any width in and out.
Tensor run_reference(const Primitive& op, std::vector<Tensor> inputs, const TensorType& output);

}  // namespace anyfer
