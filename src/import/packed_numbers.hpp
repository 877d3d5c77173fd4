#pragma once

#include <string_view>

#include "core/tensor.hpp"

namespace anyfer {

/// A tensor from elements of `bits` each. Those narrower than the type are bfloat16 for f32, and for bytes they are
/// nibbles or bits, the lowest first. Fails unless there are just enough bytes.
Tensor unpack_numbers(const TensorType& type, int bits, std::string_view bytes);

}  // namespace anyfer
