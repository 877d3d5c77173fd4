#pragma once

#include "passes/rewrite.hpp"

namespace anyfer {

/// mean(x) -> mean(the means of pieces of x), and so for a norm, where a layer's few long lanes would leave most of a
/// device idle.
Value split_mean(const Value& value, const Uses& uses);

/// mean(conv(x)) -> conv(mean(x)) over the pixels, for a 1x1 convolution that adds channels and has no activation. In
/// SE-ResNet the wide image then has one reader, the gate, which a kernel can join to the convolution.
Value take_mean_early(const Value& value, const Uses& uses);

/// conv(conv(x, v), w) -> conv(x, w v), for images of one pixel, where the inner result is the widest.
Value compose_layers(const Value& value, const Uses& uses);

}  // namespace anyfer
