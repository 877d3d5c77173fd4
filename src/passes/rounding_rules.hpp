#pragma once

// The rules of fuse_epilogues that move roundings into integer convolutions.

#include "passes/rewrite.hpp"

namespace anyfer {

/// quantise(conv(bytes)) -> a conv that writes bytes
Value fuse_quantise(const Value& value, const Uses& uses);

/// dequantise(a conv that writes bytes) -> a conv that rounds and writes floats, into which more can then be fused
Value fuse_dequantise(const Value& value, const Uses& uses);

/// c * rounded(sigmoid(c)), where c = conv(bytes) and the first c may be rounded too -> a conv with SiLU
Value fuse_rounded_gate(const Value& value, const Uses& uses);

}  // namespace anyfer
