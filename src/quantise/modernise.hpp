#pragma once

#include "graph/network.hpp"

namespace anyfer {

/// The first in which DequantizeLinear takes a scale for each channel.
constexpr int kPerChannelOperatorSet = 13;

/// An equal network that computes in f32 where this one does in f16, between ports of the same types. Layers of the
/// operator sets 11 and 12 become ones of 13, and those that no output needs are dropped.
Network modernised(const Network& network);

}  // namespace anyfer
