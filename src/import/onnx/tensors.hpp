#pragma once

#include <onnx/schema.pb.h>

#include "core/tensor.hpp"
#include "import/onnx/model.hpp"

namespace anyfer::onnx {

/// Decodes a tensor from any of its encodings. External data must lie inside `folder`. bfloat16 is widened to f32.
Tensor read_tensor(const schema::Tensor& tensor, const DataFolder& folder);
Tensor read_tensor(const schema::SparseTensor& tensor, const DataFolder& folder);

}  // namespace anyfer::onnx
