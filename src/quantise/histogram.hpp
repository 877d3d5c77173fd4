#pragma once

#include <span>
#include <vector>

#include "graph/primitives/quantisation.hpp"

namespace anyfer {

/// Counts floats by their sign, exponent and first seven bits, so it needs no range in advance.
class Histogram {
 public:
  void add(std::span<const float> numbers);
  bool is_finite() const;

  /// The unsigned bytes that would give the least squared error, by rounding and saturation together. The latter may
  /// count more.
  Quantisation least_error() const;

 private:
  Quantisation least_error(double clipping_weight) const;

  std::vector<uint64_t> counts_ = std::vector<uint64_t>(1 << 16);
  float lowest_ = 0, highest_ = 0;
};

}  // namespace anyfer
