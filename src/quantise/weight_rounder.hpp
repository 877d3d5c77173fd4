#pragma once

#include <random>

#include "quantise/float_network.hpp"

namespace anyfer {

/// Rounds a product's weights one after another, each so that it makes up for the errors of those before, as far as
/// their inputs vary together. This is GPTQ's method, on blocks of neighbouring weights.
class WeightRounder {
 public:
  /// Takes so many of the product's windows, from random places in one of its inputs.
  void observe(const ProductLayer& product, const Tensor& input, int64_t windows);
  /// Ends the observing. The inputs' mean counts only if no bias will take its share of the errors back.
  void factorise(bool has_bias);

  /// Makes signed bytes of the weights of a filter in that group, which are in units of their scale.
  void round(std::span<double> filter, int64_t group) const;

 private:
  struct Block {
    int64_t first, size;  ///< Among [input channel][tap].
    std::vector<float> sums;
    /// [size][size], of which the lower half has the sums of products, and then the covariance's Cholesky factor.
    std::vector<float> matrix;
  };

  std::vector<Block> blocks_;  ///< No block has two groups.
  int64_t group_blocks_ = 0, windows_ = 0;
  std::mt19937_64 random_;  ///< Unseeded, so that the same samples give the same file.
};

}  // namespace anyfer
