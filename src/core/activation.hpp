#pragma once

// The closed set of things that a convolution kernel does to its sums. Also compiled into GPU kernels.

#include "core/scalar.hpp"

namespace anyfer {

struct Activation {
  enum class Kind : uint8_t { none, clamp, leaky_relu, sigmoid, silu, gelu, hard_swish };
  Kind kind = Kind::none;
  float alpha = 0;  ///< clamp: the lower bound. leaky_relu: the slope below zero.
  float beta = 0;   ///< clamp: the upper bound.

  ANYFER_HOST_DEVICE float operator()(float x) const {
    // clang-format off
    switch (kind) {
      case Kind::clamp: return x < alpha ? alpha : x > beta ? beta : x;
      case Kind::leaky_relu: return x < 0 ? alpha * x : x;
      case Kind::sigmoid: return evaluate_float(ScalarOp::sigmoid, x, 0);
      case Kind::silu: return evaluate_float(ScalarOp::silu, x, 0);
      case Kind::gelu: return evaluate_float(ScalarOp::gelu, x, 0);
      case Kind::hard_swish: return evaluate_float(ScalarOp::hard_swish, x, 0);
      default: return x;
    }
    // clang-format on
  }
};

/// Where a second input is added: activation(sum + residual) as in ResNet, or activation(sum) + residual as in YOLO.
enum class Residual : uint8_t { none, before_activation, after_activation };

}  // namespace anyfer
