#pragma once

#include "import/companions.hpp"
#include "import/openvino/node.hpp"

namespace anyfer::openvino {

/// The type that holds elements of an IR type, by its name in an attribute (f32) or on a port (FP32), in lower case.
/// Narrower numbers than ours get the next wider type.
DType element_type_named(std::string_view name);

/// The .bin file. It is read when the first constant is.
class Weights {
 public:
  explicit Weights(const Companions& companions) : companions_(companions) {}

  /// The value of a Const node.
  Tensor read(const Node& node);

 private:
  const Companions& companions_;
  std::optional<std::string> bytes_;
  size_t read_bytes_ = 0;
};

}  // namespace anyfer::openvino
