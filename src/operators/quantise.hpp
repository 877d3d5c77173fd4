#pragma once

// Dynamic quantisation: to unsigned bytes, over the range of a whole tensor and zero.

#include "graph/graph.hpp"

namespace anyfer {

/// All three are floats: the bytes, and two scalars.
struct DynamicBytes {
  Value bytes, scale, zero_point;

  Value centred() const;
};

DynamicBytes quantise_by_range(const Value& x);

/// The product of bytes, less a zero point that only a run tells, with a constant matrix of whole numbers whose columns
/// span a byte's range with zero. As sum((x - z) w) = sum(x w) - z sum(w), it is an integer convolution.
/// Empty where the weights are so large that this would be inexact.
Value product_of_bytes(const Value& x, const Value& zero_point, const Value& weights);

/// x as f32. Where x was cast from floats that hold its integers, those: a dynamically quantised model then needs no
/// integer arithmetic, which no device vectorises. Floats beyond 32 bits, whose cast ONNX leaves open, stay as they
/// are.
Value as_floats(const Value& x);

}  // namespace anyfer
