#pragma once

// The rules of fuse_epilogues for models that shuffle their pixels, or their tokens into windows and back. A token is a
// row along the last axis. Steps that work on each row alone can change places with a shuffle, and so absorb it.

#include "passes/rewrite.hpp"

namespace anyfer {

/// roll(roll(x)), with the transposes around it -> one gather of rows
Value gather_rolled_rows(const Value& value, const Uses& uses);

/// shuffle(normalise(x)) -> normalise(shuffle(x)), which reads the rows where they are
Value normalise_shuffled_rows(const Value& value, const Uses& uses);

/// shuffle(conv(y)) + x -> conv(shuffle(y)) + x, for a 1x1 convolution, which can then take x as it lies
Value shuffle_before_projection(const Value& value, const Uses& uses);

/// Two transposes with a reshape between them that needs a copy, as where MobileViT unfolds patches -> one transpose of
/// more axes
Value compose_transposes(const Value& value, const Uses& uses);

/// depth_to_space(conv(x)), as in a transposed convolution -> the same with the filters of each output pixel side by
/// side, so that the copy moves whole rows
Value order_filters_by_pixel(const Value& value, const Uses& uses);

}  // namespace anyfer
