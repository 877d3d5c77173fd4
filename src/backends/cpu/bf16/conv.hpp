#pragma once

#include "backends/cpu/bf16/routines.hpp"
#include "backends/cpu/kernels/kernels.hpp"

namespace anyfer::cpu {

/// Empty if the kernel cannot run the step.
std::optional<Offer> offer_bf16_conv(const Step& step, const Target& target, const Bf16Routines& routines);

}  // namespace anyfer::cpu
