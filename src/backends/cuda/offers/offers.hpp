#pragma once

// The host's side of each family of kernels: which of them suit a step, how they are launched and what they would cost.

#include <cstring>

#include "backends/cuda/limits.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cuda {

struct Launch {
  std::string module, function;
  int64_t blocks = 1;
  int threads = 0;
  int shared_bytes = 0;
};

/// Gives the bytes of a kernel's one parameter, a struct from params/. It keeps the kernel's weights alive.
using Binder = std::function<std::vector<std::byte>(const Bindings&)>;

template <class Params>
std::vector<std::byte> bytes_of(const Params& params) {
  std::vector<std::byte> bytes(sizeof params);
  std::memcpy(bytes.data(), &params, sizeof params);
  return bytes;
}

struct Offer {
  Launch launch;
  std::string details;  ///< What tells it from other offers of the same function: empty, or starting with a space.
  double estimated_us = 0;
  std::function<Binder(WeightStore&)> prepare;  ///< Called while the step is alive.
};

using Offers = std::vector<Offer>;

/// Every way to run the step.
Offers offers_for(const Step& step, const Limits& limits);

}  // namespace anyfer::cuda
