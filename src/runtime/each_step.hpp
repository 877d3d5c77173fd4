#pragma once

#include "backends/device.hpp"
#include "core/error.hpp"

namespace anyfer {

/// As in_context, with the step's layer, whose name is formatted only for an error.
template <class Work>
decltype(auto) in_layer_of(const Step& step, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("layer \"{}\": {}", step.layer, error.what());
  }
}

/// Calls `work` with the index of each step. A GPU weighs thousands of tilings for a convolution, which is most of what
/// a new shape costs there, so several threads share the steps.
void for_each_step(const Device& device, std::span<const Step> steps, const std::function<void(size_t)>& work);

}  // namespace anyfer
