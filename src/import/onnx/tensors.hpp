#pragma once

#include <onnx/schema.pb.h>

#include <string>

#include "core/tensor.hpp"

namespace anyfer::onnx {

/// Decodes a tensor from any of its encodings. External data must lie inside `folder`. bfloat16 is widened to f32.
Tensor read_tensor(const schema::Tensor& tensor, const std::string& folder);
Tensor read_tensor(const schema::SparseTensor& tensor, const std::string& folder);

}  // namespace anyfer::onnx
