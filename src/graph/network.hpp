#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor.hpp"

namespace anyfer {

struct Network;

using Attribute = std::variant<int64_t, float, std::string, Tensor, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, std::shared_ptr<const Network>>;

/// One operator of a network. Its meaning is that of the ONNX operator `type` in operator set `version`.
struct Layer {
  std::string name;
  std::string type;  ///< "Conv"; outside the standard domain, "domain.Type".
  int version = 0;
  std::vector<std::string> inputs;  ///< An empty name stands for an optional input that is left out.
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

/// A named input or output.
struct Port {
  std::string name;
  TensorType type;
};

/// A model as an importer leaves it: tied to no file format, device or input shape. No two of its tensors have
/// the same name, in its subgraphs either.
struct Network {
  std::vector<Port> inputs;   ///< Dimensions may be kUnknownDim.
  std::vector<Port> outputs;  ///< Shapes are only what the file declares; specialising finds the true ones.
  std::map<std::string, Tensor> constants;
  std::vector<Layer> layers;  ///< Each comes after the layers that it reads.
  std::map<std::string, std::string> metadata;
};

}  // namespace anyfer
