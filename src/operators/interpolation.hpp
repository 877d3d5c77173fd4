#pragma once

#include <cmath>

namespace anyfer {

/// Keys' cubic convolution kernel with parameter `a`, as polynomials in the distance d from the sample, highest power
/// first. From a distance of 2 on, the weight is 0.
struct CubicKernel {
  float a;
  float near[4] = {a + 2, -(a + 3), 0, 1};    ///< For d up to 1.
  float far[4] = {a, -5 * a, 8 * a, -4 * a};  ///< For d from 1 to 2.

  double operator()(double distance) const {
    const double d = std::abs(distance);
    const float* c = d <= 1 ? near : far;
    return d >= 2 ? 0 : ((c[0] * d + c[1]) * d + c[2]) * d + c[3];
  }
};

}  // namespace anyfer
