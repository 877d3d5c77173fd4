#pragma once

// The rules that are about transformers.

#include "passes/rewrite.hpp"

namespace anyfer {

/// matmul(softmax(matmul(q, k^T) * scale + biases), v), or its transpose -> attention(q, k, v, the biases' sum)
Value recognise_attention(const Value& value, const Uses& uses);

/// sum(concat(grid_sample(image, points) for each image) * weights, over the points) -> one grid_sample
Value recognise_deformable_attention(const Value& value, const Uses& uses);

/// attention(conv(x), conv(x), conv(x)) -> the same on slices of one conv(x), once each has its bias
Value join_projections(const Value& value, const Uses& uses);

/// conv(x) over large patches of few channels that do not overlap -> a 1x1 conv of x with each patch as one pixel
Value flatten_patches(const Value& value, const Uses& uses);

}  // namespace anyfer
