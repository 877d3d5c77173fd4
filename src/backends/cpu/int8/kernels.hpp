#pragma once

#include "backends/cpu/int8/routines.hpp"
#include "backends/cpu/kernels/kernels.hpp"

namespace anyfer::cpu {

// Each is empty if it cannot run the step.
std::optional<Offer> offer_integer_conv(const Step& step, const Target& target, const IntegerRoutines& routines);
std::optional<Offer> offer_quantise(const Step& step, const Target& target, const IntegerRoutines& routines);
std::optional<Offer> offer_dynamic_quantise(const Step& step, const Target& target, const IntegerRoutines& routines);
std::optional<Offer> offer_byte_table(const Step& step, const Target& target, const IntegerRoutines& routines);
std::optional<Offer> offer_byte_pool(const Step& step, const Target& target, const IntegerRoutines& routines);

}  // namespace anyfer::cpu
