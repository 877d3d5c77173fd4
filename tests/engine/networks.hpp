#pragma once

#include "runtime/model.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {

/// x [N, 8, H, W] -> "first" (Conv) -> "gate" and "silu" -> "second" (Conv) -> "relu[0]" -> y. The first layer's
/// weights are `gain` times as large as usual, and the second's that much smaller.
inline Network two_convolutions(float gain = 1) {
  const Shape open{kUnknownDim, 8, kUnknownDim, kUnknownDim};
  const std::map<std::string, Attribute> padded{{"pads", std::vector<int64_t>{1, 1, 1, 1}}};
  return {.inputs = {{"x", {DType::f32, open}}},
          .outputs = {{"y", {DType::f32, open}}},
          .constants = {{"w1", random_tensor({DType::f32, {8, 8, 3, 3}}, 1, 0.3F * gain)},
                        {"w2", random_tensor({DType::f32, {8, 8, 1, 1}}, 2, 0.5F / gain)}},
          .layers = {{"first", "Conv", 17, {"x", "w1"}, {"a"}, padded},
                     {"gate", "Sigmoid", 17, {"a"}, {"b"}},
                     {"silu", "Mul", 17, {"a", "b"}, {"c"}},
                     {"second", "Conv", 17, {"c", "w2"}, {"d"}},
                     {"relu[0]", "Relu", 17, {"d"}, {"y"}}}};
}

inline Model model_of(const Network& network) { return {"test.afe", encode_engine(network, {}, {})}; }

inline PlanOptions with_side(int64_t side) { return {.shapes = {{"x", {1, 8, side, side}}}}; }

}  // namespace anyfer::testing
