#pragma once

// What the convolutions' cost models share.

#include <cmath>

namespace anyfer::cuda {

/// The time of things that overlap: a little more than the longest.
inline double overlapped(double a, double b, double c = 0) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b + c * c * c * c));
}

}  // namespace anyfer::cuda
