#pragma once

#include "core/tensor.hpp"
#include "tensorflow/schema.pb.h"

namespace anyfer::tensorflow {

/// The type that holds elements of TensorFlow's DataType `code`. Fails on one that we lack.
DType element_type_of(int code);

Shape shape_of(const schema::Shape& shape);
Tensor tensor_from_bytes(int type_code, const schema::Shape& shape, std::string_view bytes);
Tensor read_tensor(const schema::Tensor& tensor);

}  // namespace anyfer::tensorflow
