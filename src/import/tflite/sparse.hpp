#pragma once

#include "core/tensor.hpp"
#include "import/tflite/flatbuffer.hpp"

namespace anyfer::tflite {

/// The whole of a pruned tensor, from its SparsityParameters and the values that are stored.
Tensor densify(const Table& sparsity, const TensorType& type, std::string_view values);

}  // namespace anyfer::tflite
