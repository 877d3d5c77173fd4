#pragma once

// The rules of recognise_patterns that are about normalisations.

#include "passes/rewrite.hpp"

namespace anyfer {

/// d / sqrt(mean(d * d) + epsilon), where d = x - mean(x) -> normalise(x)
Value layer_normalisation(const Value& value, const Uses& uses);

/// normalise(an image's groups of channels), as in GroupNorm and InstanceNorm -> (image - mean) * factor, with moments
/// that are taken first for pieces of each channel. The image stays channels-last, every step has work for a whole GPU,
/// and the last joins the elementwise ones after it.
Value normalise_groups(const Value& value, const Uses& uses);

/// sqrt(sum(x * x)) -> norm(x), which never stores the squares
Value euclidean_norm(const Value& value, const Uses& uses);

}  // namespace anyfer
